// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Options that take one of a few words.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// clap lists the words in the help, and suggests the nearest for a wrong one.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name)).map(move |word| {
        all.into_iter()
            .find(|&value| name(value) == word)
            .expect("it is one of the possible values")
    })
}
