// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request of `push.v1.PusherService`.

use std::collections::BTreeMap;

use prost::Message;
use runwind_profile::Piece;

use crate::resource::{Resource, SERVICE};

#[derive(Message)]
pub(super) struct PushRequest {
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

pub(super) fn request(pieces: &[Piece], resources: &[Resource]) -> PushRequest {
    let series = |piece: &Piece| {
        let resource = &resources[piece.group];
        let mut labels =
            BTreeMap::from_iter(resource.iter().map(|(name, value)| (label_name(name), &**value)));
        labels.insert(label_name(SERVICE), &resource[SERVICE]);
        labels.insert("__name__".into(), if piece.off_cpu { "off_cpu" } else { "process_cpu" });
        let labels = labels.into_iter().map(|(name, value)| Label { name, value: value.into() });
        let profiles = vec![RawProfile { pprof: piece.profile.encode_to_vec() }];
        Series { labels: labels.collect(), profiles }
    };
    PushRequest { series: pieces.iter().map(series).collect() }
}

/// Prometheus's rule: letters, digits and underscores, and no digit first.
fn label_name(name: &str) -> String {
    let allowed = |(place, character): (usize, char)| {
        character.is_ascii_alphabetic() || (place > 0 && character.is_ascii_digit())
    };
    name.char_indices().map(|placed| if allowed(placed) { placed.1 } else { '_' }).collect()
}
