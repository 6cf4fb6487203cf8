// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tables that are stored by column.

use std::fmt::Display;
use std::io::{self, Write};

/// A member of a thread's object, being written.
pub(super) struct Table<'a, T, W> {
    rows: &'a [T],
    out: &'a mut W,
}

impl<'a, T, W: Write> Table<'a, T, W> {
    pub(super) fn begin(out: &'a mut W, name: &str, rows: &'a [T]) -> io::Result<Self> {
        write!(out, r#","{name}":{{"length":{}"#, rows.len())?;
        Ok(Self { rows, out })
    }

    pub(super) fn column<V: Display>(
        self,
        name: &str,
        mut value: impl FnMut(&T) -> V,
    ) -> io::Result<Self> {
        write!(self.out, r#","{name}":["#)?;
        for (position, row) in self.rows.iter().enumerate() {
            write!(self.out, "{}{}", if position > 0 { "," } else { "" }, value(row))?;
        }
        self.out.write_all(b"]")?;
        Ok(self)
    }

    pub(super) fn constant(self, names: &[&str], value: &str) -> io::Result<Self> {
        names.iter().try_fold(self, |table, name| table.column(name, |_| value))
    }

    pub(super) fn end(self) -> io::Result<()> {
        self.end_with("")
    }

    pub(super) fn end_with(self, members: &str) -> io::Result<()> {
        write!(self.out, "{members}}}")
    }
}
