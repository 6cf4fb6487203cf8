// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides whether a file has the code that was recorded.

use std::path::Path;
use std::time::SystemTime;

use runwind_elf::Elf;

use super::AnnotationError;
use crate::object_file::{self, recorded_path};
use crate::{text, Layout, ObjectKey, Tables};

/// The file of `object`, which is `given` or else at its recorded path, and where it was found.
/// Without one, a warning says why. A `given` file that does not fit is an error.
pub(super) fn open<'a>(
    tables: &'a Tables,
    object: ObjectKey,
    given: Option<&'a Path>,
    recorded_at: Option<SystemTime>,
    warnings: &mut Vec<String>,
) -> Result<Option<(Elf, &'a Path)>, AnnotationError> {
    let path = given.unwrap_or(recorded_path(tables, object));
    let name = text::path(path);
    let opened = object_file::open(tables, object, path).map_err(|cause| cause.to_string());
    let checked = opened.and_then(|elf| {
        if object.build_id.is_some() {
            return Ok(elf);
        }
        if tables.layout(object).is_some_and(|layout| *layout != Layout::of(&elf)) {
            return Err("it is from another build: its segments differ".to_owned());
        }
        // A copy that the user names is new in any case.
        if given.is_none() && recorded_at.is_some() && elf.modified() > recorded_at {
            return Err("it has no build ID, and was written after the recording began".to_owned());
        }
        warnings.push(format!("{name} has no build ID, so it may not be what was recorded"));
        Ok(elf)
    });
    match checked {
        Ok(elf) => return Ok(Some((elf, path))),
        Err(cause) if given.is_some() => return Err(AnnotationError::WrongBinary { name, cause }),
        Err(cause) => warnings.push(format!(
            "no instructions from {name}: {cause}; name the recorded file with --binary"
        )),
    }
    Ok(None)
}
