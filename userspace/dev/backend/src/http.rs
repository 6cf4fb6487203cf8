// SPDX-License-Identifier: GPL-2.0 OR MIT

//! As much of HTTP/1.1 as one client needs, with or without TLS.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{bail, ensure, Context, Result};
use opentelemetry_proto::tonic::collector::profiles::v1development::{
    ExportProfilesPartialSuccess, ExportProfilesServiceResponse,
};
use prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

/// A server's side of TLS.
#[derive(Clone)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// From files in PEM. With `client_authority`, it wants a certificate that this has signed.
    pub fn new(certificate: &Path, key: &Path, client_authority: Option<&Path>) -> Result<Self> {
        #[allow(deprecated, reason = "it is the provider that the agent links")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder = builder.with_safe_default_protocol_versions()?;
        let builder = if let Some(path) = client_authority {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(path)?)?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            builder.with_client_cert_verifier(verifier.build()?)
        } else {
            builder.with_no_client_auth()
        };
        let chain = vec![CertificateDer::from_pem_file(certificate)?];
        Ok(Self(builder.with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?.into()))
    }
}

/// What the server answers.
#[derive(Clone)]
pub struct Reply {
    pub(crate) status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    /// The status of a request that is never answered.
    pub const SILENCE: u16 = 0;

    /// With a body of text.
    pub fn new(status: u16, text: &str) -> Self {
        Self { status, headers: String::new(), body: text.into() }
    }

    /// OTLP's answer when it has taken only a part.
    pub fn partial_success(rejected_profiles: i64, message: &str) -> Self {
        let part =
            ExportProfilesPartialSuccess { rejected_profiles, error_message: message.into() };
        let body = ExportProfilesServiceResponse { partial_success: Some(part) }.encode_to_vec();
        Self { body, ..Self::new(200, "").with_header("Content-Type", "application/x-protobuf") }
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

pub(crate) struct Request {
    pub(crate) target: String,
    pub(crate) headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Request {
    fn read(input: &mut impl BufRead) -> Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(input.read_until(b'\n', &mut head)? > 0, "the client has gone");
        }
        let mut room = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut room);
        parsed.parse(&head)?;
        ensure!(parsed.method == Some("POST"));
        let headers = BTreeMap::from_iter(parsed.headers.iter().map(|header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        }));
        let mut body = vec![0; headers.get("content-length").context("no length")?.parse()?];
        input.read_exact(&mut body)?;
        Ok(Self { target: parsed.path.context("no path")?.into(), headers, body })
    }

    pub(crate) fn plain_body(&self) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        match self.headers.get("content-encoding").map(String::as_str) {
            None => plain.clone_from(&self.body),
            Some("gzip") => {
                _ = flate2::read::GzDecoder::new(&*self.body).read_to_end(&mut plain)?
            }
            Some(other) => bail!("the encoding is {other}"),
        }
        Ok(plain)
    }
}

type Handler<'a> = &'a dyn Fn(Request) -> Reply;

/// Returns when the client goes, or fails.
pub(crate) fn serve(stream: TcpStream, tls: Option<Tls>, handler: Handler) -> Result<()> {
    match tls {
        Some(Tls(config)) => {
            talk(StreamOwned::new(ServerConnection::new(config)?, stream), handler)
        }
        None => talk(stream, handler),
    }
}

fn talk(stream: impl Read + Write, handler: Handler) -> Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let Reply { status, headers, body } = handler(Request::read(&mut stream)?);
        if status != Reply::SILENCE {
            let length = body.len();
            let head = format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\n\r\n");
            stream.get_mut().write_all(&[head.into_bytes(), body].concat())?;
            stream.get_mut().flush()?;
        }
    }
}
