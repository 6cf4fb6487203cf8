// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The two fields that end the Frame record of an interpreted call or a mark.

use crate::interpreted::{number_in, numbered, LANGUAGES, OMISSIONS};
use crate::FrameKind;

/// The language and the reason. Other frames go without.
#[inline]
pub(super) fn fields(kind: FrameKind) -> Option<[u64; 2]> {
    let (language, reason) = match kind {
        FrameKind::Interpreted(language) => (language, None),
        FrameKind::Omission(language, reason) => (language, reason),
        _ => return None,
    };
    Some([number_in(&LANGUAGES, language), number_in(&OMISSIONS, reason)])
}

/// `kind` with what its [`fields`] say, which `next` reads.
pub(super) fn with_fields(kind: FrameKind, mut next: impl FnMut() -> u64) -> FrameKind {
    match kind {
        FrameKind::Interpreted(_) => FrameKind::Interpreted(numbered(&LANGUAGES, next())),
        FrameKind::Omission(..) => {
            FrameKind::Omission(numbered(&LANGUAGES, next()), numbered(&OMISSIONS, next()))
        }
        other => other,
    }
}
