// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whom the agent trusts, and how it proves who it is.

use std::path::Path;
use std::sync::Arc;

use anyhow::{bail, ensure, Context, Result};
use runwind_profile::text;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::Credentials;

pub(super) fn configuration(credentials: &Credentials) -> Result<TlsConfig> {
    #[allow(deprecated, reason = "the provider with post-quantum keys builds a large C library")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots = match &credentials.authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    ensure!(!roots.is_empty(), "this machine trusts no certificates; name some with --ca-file");
    let client = match (&credentials.certificate, &credentials.key) {
        (None, None) => None,
        (Some(certificate), Some(key)) => {
            let (chain, pem) = (certificates(certificate)?, read(key)?);
            let [certificate, key] = [certificate, key].map(|path| text::path(path));
            // The parser's own errors may quote the file.
            let parsed =
                PrivateKeyDer::from_pem_slice(&pem).ok().zip(PrivateKey::from_pem(&pem).ok());
            let (checked, used) = parsed.with_context(|| format!("{key} has no key in PEM"))?;
            // ureq would find this out at the first request, and panic.
            CertifiedKey::from_der(chain.clone(), checked, &provider)
                .with_context(|| format!("{key} cannot be the key of {certificate}"))?;
            Some(ClientCert::new_with_certs(&for_ureq(&chain), used))
        }
        _ => bail!("a client certificate and its key must be given together"),
    };
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&for_ureq(&roots)))
        .client_cert(client)
        .build())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", text::path(path)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let found = parsed.ok().filter(|certificates| !certificates.is_empty());
    found.with_context(|| format!("{} has no certificate in PEM", text::path(path)))
}

fn for_ureq(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
