// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The protocols of back ends.

mod otlp_answers;
mod pyroscope;

use prost::Message;
use runwind_profile::{Batch, Context, OtlpRequests};

pub(crate) use otlp_answers::{PartialSuccess, Status};

use crate::resource::Resource;
use pyroscope::PushRequests;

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

    /// With `id_labels`, PIDs and TIDs come as text too.
    pub(crate) fn requests<'a>(
        self,
        context: Context<'a>,
        id_labels: bool,
    ) -> Box<dyn Requests + 'a> {
        match self {
            Self::Otlp => Box::new(OtlpRequests::new(context, id_labels)),
            Self::Pyroscope => Box::new(PushRequests::new(context, id_labels)),
        }
    }

    /// What the answer to a request that was taken says of parts that were not.
    pub(crate) fn partial_success(self, answer: &[u8]) -> PartialSuccess {
        let response = otlp_answers::Response::decode(answer).ok().filter(|_| self == Self::Otlp);
        response.and_then(|response| response.partial_success).unwrap_or_default()
    }
}

/// Takes the body of a request, before compression, and its count of samples.
pub(crate) type Take<'a> = &'a mut dyn FnMut(Vec<u8>, u64);

/// Packs batches into requests of about [`Batch::MOST_BYTES`].
pub(crate) trait Requests {
    fn add(&mut self, batch: &Batch, resource: &Resource, take: Take);
    /// Passes on the request that is being filled, unless it is empty.
    fn flush(&mut self, take: Take);
}

impl Requests for OtlpRequests<'_> {
    fn add(&mut self, batch: &Batch, resource: &Resource, take: Take) {
        OtlpRequests::add(self, batch, resource, take);
    }

    fn flush(&mut self, take: Take) {
        OtlpRequests::flush(self, take);
    }
}
