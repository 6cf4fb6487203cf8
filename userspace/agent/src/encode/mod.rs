// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The protocols of back ends.

mod otlp;
mod otlp_messages;
mod pyroscope;

use prost::Message;
use runwind_profile::Piece;

pub(crate) use otlp_messages::{PartialSuccess, Status};

use crate::resource::Resource;

/// How profiles are put into a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// OpenTelemetry's profiles, as of version 1.10 of its messages.
    Otlp,
    /// Pyroscope's push API, with a pprof profile in each series.
    Pyroscope,
}

impl Protocol {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Otlp => "otlp",
            Self::Pyroscope => "pyroscope",
        }
    }

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Otlp => "/v1development/profiles",
            Self::Pyroscope => "/push.v1.PusherService/Push",
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Otlp => "application/x-protobuf",
            Self::Pyroscope => "application/proto",
        }
    }

    /// The body, before compression. Each piece's group is an index into `resources`.
    pub(crate) fn request(self, pieces: &[Piece], resources: &[Resource]) -> Vec<u8> {
        match self {
            Self::Otlp => otlp::request(pieces, resources).encode_to_vec(),
            Self::Pyroscope => pyroscope::request(pieces, resources).encode_to_vec(),
        }
    }

    /// What the answer to a request that was taken says of parts that were not.
    pub(crate) fn partial_success(self, answer: &[u8]) -> PartialSuccess {
        let response = otlp_messages::Response::decode(answer).ok().filter(|_| self == Self::Otlp);
        response.and_then(|response| response.partial_success).unwrap_or_default()
    }
}
