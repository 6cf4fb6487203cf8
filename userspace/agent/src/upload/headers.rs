// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The headers that the user adds to each request. Any of them may be a secret.

use std::path::PathBuf;

use anyhow::{Context, Result};
use runwind_profile::text;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::resource::pairs;

pub(super) struct Headers {
    fixed: HeaderMap,
    file: Option<PathBuf>,
}

impl Headers {
    /// Each of the `variables` is a name and a list. Later ones win, and the file over all.
    pub(super) fn new(
        variables: impl IntoIterator<Item = (String, String)>,
        file: Option<PathBuf>,
    ) -> Result<Self> {
        let mut fixed = HeaderMap::new();
        for (variable, list) in variables {
            for (number, (name, value)) in (1..).zip(pairs(&list).context(variable.clone())?) {
                let (name, value) = header(name.as_bytes(), &value)
                    .with_context(|| format!("{variable}: item {number} cannot be a header"))?;
                fixed.insert(name, value);
            }
        }
        Ok(Self { fixed, file })
    }

    /// The file is read each time, so that a token can be replaced while the agent runs.
    pub(super) fn current(&self) -> Result<HeaderMap> {
        let mut headers = self.fixed.clone();
        let Some(path) = &self.file else { return Ok(headers) };
        let file = text::path(path);
        let content = std::fs::read(path).with_context(|| format!("cannot read {file}"))?;
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
        let lines = (1..).zip(content.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && line[0] != b'#') {
            let colon = line.iter().position(|&byte| byte == b':');
            let (name, value) = colon
                .and_then(|colon| header(&line[..colon], line[colon + 1..].trim_ascii()))
                .with_context(|| format!("line {number} of {file} is not NAME: VALUE"))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

fn header(name: &[u8], value: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::from_bytes(name).ok()?, value))
}
