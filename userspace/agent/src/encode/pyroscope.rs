// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request of `push.v1.PusherService`.

use std::collections::BTreeMap;

use prost::Message;
use runwind_profile::{Batch, Context};

use super::{Requests, Take};
use crate::resource::{Resource, SERVICE};

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    profiles: Vec<RawProfile>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// It is not compressed by itself, since the whole request is.
#[derive(Message)]
struct RawProfile {
    #[prost(bytes, tag = "1")]
    pprof: Vec<u8>,
}

pub(super) struct PushRequests<'a> {
    context: Context<'a>,
    id_labels: bool,
    /// The request that is being filled, its size and its count of samples.
    request: PushRequest,
    bytes: usize,
    samples: u64,
}

impl<'a> PushRequests<'a> {
    pub(super) fn new(context: Context<'a>, id_labels: bool) -> Self {
        Self { context, id_labels, request: PushRequest::default(), bytes: 0, samples: 0 }
    }
}

impl Requests for PushRequests<'_> {
    fn add(&mut self, batch: &Batch, resource: &Resource, take: Take) {
        batch.as_pprof(self.context, self.id_labels, &mut |pprof, samples| {
            let series =
                Series { labels: labels(batch, resource), profiles: vec![RawProfile { pprof }] };
            if self.bytes + series.encoded_len() > Batch::MOST_BYTES {
                self.flush(take);
            }
            (self.bytes, self.samples) =
                (self.bytes + series.encoded_len(), self.samples + samples);
            self.request.series.push(series);
        });
    }

    fn flush(&mut self, take: Take) {
        let full = std::mem::replace(self, Self::new(self.context, self.id_labels));
        if !full.request.series.is_empty() {
            take(full.request.encode_to_vec(), full.samples);
        }
    }
}

fn labels(batch: &Batch, resource: &Resource) -> Vec<Label> {
    let mut labels =
        BTreeMap::from_iter(resource.iter().map(|(name, value)| (label_name(name), &**value)));
    labels.insert(label_name(SERVICE), &resource[SERVICE]);
    labels.insert("__name__".into(), if batch.off_cpu { "off_cpu" } else { "process_cpu" });
    labels.into_iter().map(|(name, value)| Label { name, value: value.into() }).collect()
}

/// Prometheus's rule: letters, digits and underscores, and no digit first.
fn label_name(name: &str) -> String {
    let allowed = |(place, character): (usize, char)| {
        character.is_ascii_alphabetic() || (place > 0 && character.is_ascii_digit())
    };
    name.char_indices().map(|placed| if allowed(placed) { placed.1 } else { '_' }).collect()
}
