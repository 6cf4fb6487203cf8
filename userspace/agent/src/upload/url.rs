// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where requests go. No message has a URL's path or query, which may hold a token.

use std::net::IpAddr;

use anyhow::{ensure, Context, Result};
use ureq::http::Uri;

pub(super) struct Url(pub(super) Uri);

impl Url {
    /// Adds `path` to that of `text`, unless it ends so already.
    pub(super) fn parse(text: &str, path: &str) -> Result<Self> {
        const EXPECTED: &str = "expected a URL that starts with http:// or https://";
        let given: Uri = text.parse().ok().context(EXPECTED)?;
        let scheme = given.scheme_str().filter(|scheme| ["http", "https"].contains(scheme));
        let (scheme, authority) = scheme.zip(given.authority()).context(EXPECTED)?;
        ensure!(
            !authority.as_str().contains('@'),
            "a URL must not have a user or password, which any user could see; use --headers-file"
        );
        let has_valid_port = authority.port().is_some() || authority.as_str() == authority.host();
        ensure!(!authority.host().is_empty() && has_valid_port, "the URL's host or port is wrong");
        let base = given.path().trim_end_matches('/');
        let path = if path.is_empty() {
            given.path().into()
        } else {
            base.trim_end_matches(path).to_owned() + path
        };
        let query = given.query().map_or(String::new(), |query| format!("?{query}"));
        Ok(Self(format!("{scheme}://{authority}{path}{query}").parse().ok().context(EXPECTED)?))
    }

    pub(super) fn has_tls(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// The host and the port.
    pub(super) fn name(&self) -> &str {
        self.0.authority().map_or("", |authority| authority.as_str())
    }

    /// The values in its query.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.query().unwrap_or_default().split('&').filter_map(|item| item.rsplit('=').next())
    }
}
