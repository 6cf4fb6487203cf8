// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the file of a recorded object again.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runwind_elf::Elf;
use runwind_symbols::rooted;

use crate::text::hexadecimal;
use crate::{ObjectKey, Tables};

/// Why a file cannot stand for an object.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("{0}")]
    Malformed(runwind_elf::Error),
    #[error("it is from another build: its build ID is {found}, and the recording has {recorded}")]
    OtherBuild { found: String, recorded: String },
}

/// The path that the profiled process knew the object by.
pub(crate) fn recorded_path(tables: &Tables, object: ObjectKey) -> &Path {
    Path::new(OsStr::from_bytes(tables.name(object.path)))
}

/// A path from a recording may lead to a FIFO or a device by now.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let file = rooted::open_file(Path::new("/"), &fs::canonicalize(path)?);
    file.ok_or_else(|| io::Error::other("it is not a regular file that can be read"))
}

/// The file at `path`, if it has the object's build ID or both have none.
pub(crate) fn open(tables: &Tables, object: ObjectKey, path: &Path) -> Result<Elf, Unusable> {
    let file = open_regular(path).map_err(Unusable::Unreadable)?;
    let elf = Elf::open(file).map_err(Unusable::Malformed)?;
    let recorded = object.build_id.map(|id| tables.name(id));
    if elf.build_id() != recorded {
        let text = |id: Option<&[u8]>| id.map_or("none".to_owned(), hexadecimal);
        return Err(Unusable::OtherBuild { found: text(elf.build_id()), recorded: text(recorded) });
    }
    Ok(elf)
}
