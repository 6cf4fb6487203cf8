// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Regular expressions for the names of functions.

use std::str::FromStr;

use regex::Regex;

use super::quoted;
use crate::text::{pointing_at, printable};

/// It matches anywhere in a name, unless it is anchored.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub(super) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

/// The error is safe to print. It points at the mistake, and offers a valid expression.
impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| {
            let (problem, span) = match regex_syntax::parse(text) {
                Err(regex_syntax::Error::Parse(error)) => (error.kind().to_string(), *error.span()),
                Err(regex_syntax::Error::Translate(error)) => {
                    (error.kind().to_string(), *error.span())
                }
                _ => return printable(error.to_string().as_bytes()),
            };
            let place = pointing_at(text, span.start.offset);
            format!("{problem}\n{place}\n  the nearest valid expression is {}", quoted(&mend(text)))
        })
    }
}

/// A wrong expression is mostly a glob, or a name with brackets of its own.
fn mend(text: &str) -> String {
    let literal = regex::escape(text);
    if text.starts_with('*') {
        literal.replace(r"\*", ".*")
    } else {
        literal
    }
}
