// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A back end, and one attempt to give it a request.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure, Context, Result};
use flate2::read::GzDecoder;
use prost::Message;
use runwind_profile::text::printable;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Request};
use ureq::Agent;

use super::headers::Headers;
use super::tls;
use super::url::Url;
use crate::encode::Status;
use crate::{Environment, Protocol};

const HEADERS_VARIABLE: &str = "RUNWIND_HEADERS";
/// OpenTelemetry's default.
const TIMEOUT: Duration = Duration::from_secs(10);
/// OTLP forbids trying again after any other status.
const RETRYABLE: [u16; 4] = [429, 502, 503, 504];
const MOST_ANSWER_BYTES: u64 = 64 << 10;
/// How many characters of a server's explanation are logged.
const LONGEST_REMARK: usize = 300;
/// A shorter word of a header is no secret, and would be found everywhere.
const SHORTEST_SECRET: usize = 4;

/// The files that the agent and its server know each other by.
#[derive(Default)]
pub struct Credentials {
    /// Lines of `NAME: VALUE`.
    pub headers: Option<PathBuf>,
    /// The certificates to trust in place of the machine's, in PEM.
    pub authorities: Option<PathBuf>,
    /// The agent's own chain, in PEM.
    pub certificate: Option<PathBuf>,
    /// The key of that.
    pub key: Option<PathBuf>,
}

/// Where profiles are sent, and how.
pub struct Server {
    protocol: Protocol,
    url: Url,
    headers: Headers,
    compresses: bool,
    client: Agent,
}

/// What came of a request. Each text is safe to log.
pub(super) enum Outcome {
    Taken { rejected_profiles: u64, remark: String },
    Postponed { cause: String, retry_after: Option<Duration> },
    Refused { cause: String },
}

impl Server {
    /// Checks all settings, and connects to nothing. For OTLP, what is not given here comes from
    /// the `OTEL_EXPORTER_OTLP_*` variables.
    pub fn new(
        protocol: Protocol,
        url: Option<&str>,
        given: Credentials,
        environment: Environment,
    ) -> Result<Self> {
        let variable = |name: String| Some((name.clone(), environment(&name)?));
        let otel = |name: &str| {
            let own = variable(format!("OTEL_EXPORTER_OTLP_PROFILES_{name}"));
            let found = own.or_else(|| variable(format!("OTEL_EXPORTER_OTLP_{name}")));
            found.filter(|_| protocol == Protocol::Otlp)
        };
        let url = match (url, otel("ENDPOINT")) {
            (Some(url), _) => {
                Url::parse(url, protocol.path()).context(format!("--{}", protocol.name()))?
            }
            // The variable for profiles alone has the whole URL.
            (None, Some((name, url))) if name.contains("PROFILES") => {
                Url::parse(&url, "").context(name)?
            }
            (None, Some((name, url))) => Url::parse(&url, protocol.path()).context(name)?,
            (None, None) => bail!("give --otlp a URL, or set OTEL_EXPORTER_OTLP_ENDPOINT"),
        };
        if let Some((name, value)) = otel("PROTOCOL") {
            ensure!(value == "http/protobuf", "{name}: the agent speaks only http/protobuf");
        }
        let compresses = match otel("COMPRESSION") {
            Some((_, value)) if value == "none" => false,
            Some((name, value)) if value != "gzip" => bail!("{name}: expected gzip or none"),
            _ => true,
        };
        let timeout = otel("TIMEOUT").map_or(Ok(TIMEOUT), |(name, value)| {
            let milliseconds = value.parse::<u32>().ok().map(u64::from);
            milliseconds.map(Duration::from_millis).context(name + ": expected milliseconds")
        })?;
        let file = |name| otel(name).map(|(_, path)| PathBuf::from(path));
        let has_tls_option = given.authorities.is_some() || given.certificate.is_some();
        ensure!(
            url.has_tls() || !has_tls_option,
            "certificates need a URL that starts with https://"
        );
        let credentials = Credentials {
            authorities: given.authorities.or_else(|| file("CERTIFICATE")),
            certificate: given.certificate.or_else(|| file("CLIENT_CERTIFICATE")),
            key: given.key.or_else(|| file("CLIENT_KEY")),
            ..given
        };
        let client = client(&url, &credentials, timeout)?;
        let lists = otel("HEADERS").into_iter().chain(variable(HEADERS_VARIABLE.into()));
        let headers = Headers::new(lists, credentials.headers)?;
        headers.current()?;
        Ok(Self { protocol, url, headers, compresses, client })
    }

    /// Its host and port.
    pub fn name(&self) -> &str {
        self.url.name()
    }

    /// Whether requests cross a network without TLS.
    pub fn is_in_the_clear(&self) -> bool {
        !self.url.has_tls() && !self.url.is_loopback()
    }

    pub(crate) fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// `body` is compressed with gzip.
    pub(super) fn send(&self, body: &[u8]) -> Outcome {
        let postponed = |cause| Outcome::Postponed { cause, retry_after: None };
        let headers = match self.headers.current() {
            Ok(headers) => headers,
            Err(error) => return postponed(format!("{error:#}")),
        };
        let mut plain = Vec::new();
        if !self.compresses && GzDecoder::new(body).read_to_end(&mut plain).is_err() {
            return Outcome::Refused { cause: "the request was damaged on disk".into() };
        }
        let mut request = Request::new(if self.compresses { body } else { &plain[..] });
        *request.method_mut() = ureq::http::Method::POST;
        *request.uri_mut() = self.url.0.clone();
        *request.headers_mut() = headers.clone();
        let content_type = HeaderValue::from_static(self.protocol.content_type());
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        if self.compresses {
            request.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let safe = |text: &str| self.without_secrets(text, &headers);
        let (head, body) = match self.client.run(request) {
            Ok(response) => response.into_parts(),
            Err(error) => return postponed(safe(&error.to_string())),
        };
        // The status decides, however much of the rest arrives.
        let mut answer = Vec::new();
        let _ = body.into_reader().take(MOST_ANSWER_BYTES).read_to_end(&mut answer);
        if head.status.is_success() {
            let partial = self.protocol.partial_success(&answer);
            let rejected_profiles = partial.rejected_profiles.try_into().unwrap_or(0);
            return Outcome::Taken { rejected_profiles, remark: safe(&partial.error_message) };
        }
        let remark = safe(&explanation(&head.headers, &answer));
        let separator = if remark.is_empty() { "" } else { ": " };
        let cause = format!("{}{separator}{remark}", head.status);
        if !RETRYABLE.contains(&head.status.as_u16()) {
            return Outcome::Refused { cause };
        }
        Outcome::Postponed { cause, retry_after: retry_after(&head.headers) }
    }

    /// A server may quote the token that it refuses.
    fn without_secrets(&self, text: &str, headers: &HeaderMap) -> String {
        let values =
            Vec::from_iter(headers.values().map(|one| String::from_utf8_lossy(one.as_bytes())));
        let words =
            values.iter().flat_map(|value| value.split_whitespace()).chain(self.url.secrets());
        let mut secrets = Vec::from_iter(words.filter(|word| word.len() >= SHORTEST_SECRET));
        // One may be a part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let text =
            secrets.iter().fold(text.trim().to_owned(), |text, secret| text.replace(secret, "***"));
        printable(text.as_bytes()).chars().take(LONGEST_REMARK).collect()
    }
}

/// It follows no redirect, which would take the headers to another host.
fn client(url: &Url, credentials: &Credentials, timeout: Duration) -> Result<Agent> {
    let mut builder = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(timeout).filter(|timeout| !timeout.is_zero()))
        .user_agent(concat!("runwind/", env!("CARGO_PKG_VERSION")));
    if url.has_tls() {
        builder = builder.tls_config(tls::configuration(credentials)?);
    }
    if url.is_loopback() {
        builder = builder.proxy(None);
    }
    Ok(builder.build().new_agent())
}

fn explanation(headers: &HeaderMap, answer: &[u8]) -> String {
    let is_status =
        headers.get(CONTENT_TYPE).is_some_and(|kind| kind == Protocol::Otlp.content_type());
    match Status::decode(answer) {
        Ok(status) if is_status => status.message,
        _ => String::from_utf8_lossy(answer).into_owned(),
    }
}

/// The header has seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
