// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a server of OTLP answers.

#[derive(prost::Message)]
pub(super) struct Response {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(prost::Message)]
pub(crate) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected_profiles: i64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

/// `google.rpc.Status`, which explains a failure.
#[derive(prost::Message)]
pub(crate) struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
}
