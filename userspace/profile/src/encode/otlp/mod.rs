// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The export requests of OpenTelemetry's profiles, as of version 1.10 of its messages.

mod dictionary;
mod messages;
mod table;

use std::collections::BTreeMap;

use super::split::{Batch, Row};
use crate::Context;
use dictionary::Dictionary;
use messages::{self as otlp, field};

/// pprof's labels that OpenTelemetry has a name for.
const LABEL_NAMES: [(&str, &str); 3] =
    [("thread", "thread.name"), ("pid", "process.pid"), ("tid", "thread.id")];
/// About what a sample takes, besides its entries in the dictionary.
const SAMPLE_BYTES: usize = 32;

/// Packs batches into requests.
pub struct OtlpRequests<'a> {
    context: Context<'a>,
    numbers_as_text: bool,
    /// These three are of the request that is being filled.
    dictionary: Dictionary<'a>,
    encoded: Vec<u8>,
    samples: u64,
}

impl<'a> OtlpRequests<'a> {
    /// With `numbers_as_text`, each numeric attribute of a sample comes as text too.
    pub fn new(context: Context<'a>, numbers_as_text: bool) -> Self {
        let dictionary = Dictionary::new(context.tables);
        Self { context, numbers_as_text, dictionary, encoded: Vec::new(), samples: 0 }
    }

    /// Adds the samples of `resource`. `take` gets each request that is full, and its count of samples.
    pub fn add(
        &mut self,
        batch: &Batch,
        resource: &BTreeMap<String, String>,
        take: &mut dyn FnMut(Vec<u8>, u64),
    ) {
        let mut rows = batch.rows.iter().peekable();
        while rows.peek().is_some() {
            let mut samples = Vec::with_capacity(rows.len());
            while let Some(row) = rows.next_if(|_| !self.is_full(samples.len())) {
                samples.push(self.sample(batch, row));
            }
            self.add_profile(batch, samples, resource);
            if rows.peek().is_some() || self.is_full(0) {
                self.flush(take);
            }
        }
    }

    /// Gives `take` the request that is being filled, unless it is empty.
    pub fn flush(&mut self, take: &mut dyn FnMut(Vec<u8>, u64)) {
        if !self.encoded.is_empty() {
            let Self { dictionary, mut encoded, samples, .. } =
                std::mem::replace(self, Self::new(self.context, self.numbers_as_text));
            dictionary.finish(&mut encoded);
            take(encoded, samples);
        }
    }

    fn is_full(&self, samples: usize) -> bool {
        self.encoded.len() + self.dictionary.size() + samples * SAMPLE_BYTES >= Batch::MOST_BYTES
    }

    fn sample(&mut self, batch: &Batch, row: &Row) -> otlp::Sample {
        let Context { tables, metadata } = self.context;
        let labels =
            row.details.labels(tables, metadata.description.quantity, &[], self.numbers_as_text);
        let attributes = labels.into_iter().map(|label| {
            let known = LABEL_NAMES.iter().find(|(ours, _)| *ours == label.name);
            self.dictionary.attribute(known.map_or(&label.name, |(_, theirs)| theirs), label.value)
        });
        let attributes = attributes.collect();
        let period = batch.period(metadata);
        let periods = batch.nanoseconds(metadata, row).saturating_add(period / 2) / period.max(1);
        self.samples += row.samples();
        let stack = self.dictionary.stack(&row.frames, row.details.end);
        otlp::Sample { stack, attributes, values: vec![periods] }
    }

    fn add_profile(
        &mut self,
        batch: &Batch,
        samples: Vec<otlp::Sample>,
        resource: &BTreeMap<String, String>,
    ) {
        let (time, duration) = Batch::span(self.context.metadata);
        let mut profile = otlp::Profile {
            samples,
            time_unix_nano: time,
            duration_nano: duration,
            id: fastrand::u128(1..).to_be_bytes().into(),
            ..otlp::Profile::default()
        };
        // Back ends know the two kinds by these types, and waits only if they have no period.
        if batch.off_cpu {
            profile.sample_type = Some(self.value_type("off_cpu", "nanoseconds"));
        } else {
            profile.sample_type = Some(self.value_type("samples", "count"));
            profile.period_type = Some(self.value_type("cpu", "nanoseconds"));
            profile.period = batch.period(self.context.metadata);
        }
        let attributes = resource.iter().map(|(key, value)| otlp::KeyValue {
            key: key.clone(),
            value: Some(otlp::AnyValue { text: Some(value.clone()), number: None }),
        });
        let (name, version) = ("runwind".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(otlp::Scope { name, version });
        let of_resource = otlp::ResourceProfiles {
            resource: Some(otlp::Resource { attributes: attributes.collect() }),
            scope_profiles: vec![otlp::ScopeProfiles { scope, profiles: vec![profile] }],
        };
        prost::encoding::message::encode(field::RESOURCE_PROFILES, &of_resource, &mut self.encoded);
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> otlp::ValueType {
        otlp::ValueType { kind: self.dictionary.string(kind), unit: self.dictionary.string(unit) }
    }
}
