// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A batch of a whole machine's samples, as profiles that are small enough for a server to take.

use prost::Message;

use super::proto::Profile;
use super::{signed, Builder};
use crate::encode::split::{Batch, Row};
use crate::Context;

impl Batch {
    /// Gives `take` each encoded profile, and its count of samples. None is larger than
    /// [`MOST_BYTES`](Self::MOST_BYTES), unless it has a single stack. With `numbers_as_text`, each
    /// numeric label comes as text too, as in a pprof file.
    pub fn as_pprof(
        &self,
        context: Context,
        numbers_as_text: bool,
        take: &mut dyn FnMut(Vec<u8>, u64),
    ) {
        let mut parts = vec![&self.rows[..]];
        while let Some(rows) = parts.pop() {
            let encoded = self.profile(context, numbers_as_text, rows).encode_to_vec();
            if rows.len() == 1 || encoded.len() <= Self::MOST_BYTES {
                take(encoded, rows.iter().map(Row::samples).sum());
            } else {
                parts.extend(rows.chunks(rows.len().div_ceil(2)).rev());
            }
        }
    }

    /// Each sample has one value, in nanoseconds.
    fn profile(&self, context: Context, numbers_as_text: bool, rows: &[Row]) -> Profile {
        let Context { tables, metadata } = context;
        let mut builder = Builder::new(tables, &metadata.description);
        builder.numbers_as_text = numbers_as_text;
        let (kind, (time, duration)) =
            (if self.off_cpu { "off_cpu" } else { "cpu" }, Self::span(metadata));
        let mut profile = Profile {
            sample_type: vec![builder.value_type(kind, "nanoseconds")],
            period_type: Some(builder.value_type(kind, "nanoseconds")),
            period: self.period(metadata),
            time_nanos: signed(time),
            duration_nanos: signed(duration),
            ..Profile::default()
        };
        for row in rows {
            let (value, quantity) =
                (vec![self.nanoseconds(metadata, row)], metadata.description.quantity);
            profile.sample.push(builder.sample(&row.frames, &row.details, quantity, value));
        }
        builder.add_tables(&mut profile);
        profile
    }
}
