// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `-o` and `--format` ask for.

use std::io::{stdout, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use runwind_profile::{is_standard_output, text, Extension, Format};

use crate::terminal::say;

/// Under these extensions, a command whose usual format is text writes that.
const TEXT_EXTENSIONS: [&str; 3] = ["txt", "text", "log"];

pub fn format_parser() -> impl TypedValueParser<Value = Format> {
    let names = PossibleValuesParser::new(Format::ALL.map(|(name, _)| name));
    names.map(|name| Format::named(&name).expect("it is one of the possible values"))
}

pub struct Destination {
    pub path: PathBuf,
    pub format: Format,
}

impl Destination {
    /// `asked` is the value of `--format`, and `usual` is for a name that says nothing.
    pub fn choose(path: &Path, asked: Option<Format>, usual: Option<Format>) -> Result<Self> {
        let format = match (asked, Extension::of(path), usual) {
            (Some(format), ..) | (None, Extension::Known(format), _) => format,
            (None, Extension::None, Some(usual)) => usual,
            (None, Extension::Unknown(extension), Some(Format::Text))
                if TEXT_EXTENSIONS.contains(&extension.as_str()) =>
            {
                Format::Text
            }
            (None, Extension::Unknown(_), Some(usual)) if is_placeholder(path) => usual,
            _ => bail!(
                "cannot tell the format of {}; end it in one of {}, or give --format",
                text::path(path),
                extensions(usual).join(", ")
            ),
        };
        ensure!(
            !(format.is_binary() && is_standard_output(path) && stdout().is_terminal()),
            "that format is binary; name a file for it with -o"
        );
        if asked.is_none() && is_named_for_perf(path) {
            let name = text::path(path);
            say!("runwind: warning: perf cannot read {name} unless you give --format perf.data");
        }
        Ok(Self { path: path.to_owned(), format })
    }
}

/// `perf.data` and `x.perf.data` end in `.data`, and so are recordings.
fn is_named_for_perf(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"perf.data" || name.ends_with(b".perf.data")
}

/// A FIFO, a device, or an empty file such as mktemp's `tmp.k3Jx9QbT2w`: its name means nothing.
fn is_placeholder(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| status.len() == 0)
}

fn extensions(usual: Option<Format>) -> Vec<String> {
    let mut extensions = Vec::new();
    for (name, format) in Format::ALL {
        if format.has_extension() {
            extensions.push(format!(".{name}"));
        } else if usual == Some(format) {
            extensions.extend(TEXT_EXTENSIONS.map(|extension| format!(".{extension}")));
        }
    }
    extensions
}
