// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A piece of an interpreter's code, and the line at each position in it.

use runwind_symbols::SourceFunction;

/// What a frame's position stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Line {
    /// From 1, or 0 if it has none.
    Number(u32),
    /// The interpreter's own backtraces leave such a frame out: it has not begun, or is a shim.
    Hidden,
    /// It is not in the code, so the frame is half made.
    Outside,
    /// It is in the [`InlinedCall`] with this index.
    Inlined(u32),
}

/// A line of a function that a compiler has put into its caller.
pub(crate) struct InlinedCall<F = SourceFunction> {
    pub(crate) function: F,
    pub(crate) line: u32,
    /// Where the call is. Any index in it is lower than this one's.
    pub(crate) caller: Line,
}

/// The lines of some code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Lines {
    /// Each position is its line.
    #[default]
    Positions,
    /// It is built into the interpreter, and has none. The interpreter's own backtraces may leave out
    /// the built-in code that it calls.
    BuiltIn { hides_callees: bool },
    /// Each line holds from its position to the next one's. The last has no end.
    Table(Vec<(u32, Line)>),
}

impl Lines {
    /// The table of `rows`, whose positions do not decrease. Of those with one position, the last holds.
    pub(crate) fn table(rows: impl IntoIterator<Item = (u32, Line)>) -> Self {
        let rows = rows.into_iter();
        let mut table = Vec::<(u32, Line)>::with_capacity(rows.size_hint().0);
        for (start, line) in rows {
            table.pop_if(|last| last.0 >= start);
            if table.last().is_none_or(|last| last.1 != line) {
                table.push((start, line));
            }
        }
        table.shrink_to_fit();
        Self::Table(table)
    }

    /// The same table, but for the single positions of `exceptions`.
    pub(crate) fn with_exceptions(self, exceptions: Vec<(u32, Line)>) -> Self {
        let Self::Table(rows) = &self else { return self };
        let after = exceptions.iter().filter_map(|(position, _)| position.checked_add(1));
        let mut rows = Vec::from_iter(
            after.map(|next| (next, self.at(next.into()))).chain(rows.iter().copied()),
        );
        rows.extend(exceptions);
        rows.sort_by_key(|&(position, _)| position);
        Self::table(rows)
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Table(rows) => size_of_val(rows.as_slice()),
            _ => 0,
        }
    }

    pub(crate) fn at(&self, position: u64) -> Line {
        match (self, u32::try_from(position)) {
            (Self::BuiltIn { .. }, _) => Line::Number(0),
            (_, Err(_)) => Line::Outside,
            (Self::Positions, Ok(position)) => Line::Number(position),
            (Self::Table(rows), Ok(position)) => {
                let before = &rows[..rows.partition_point(|row| row.0 <= position)];
                before.last().map_or(Line::Outside, |row| row.1)
            }
        }
    }
}

/// What the values of a definition say.
pub(crate) struct Definition {
    pub(crate) function: SourceFunction,
    pub(crate) lines: Lines,
    /// It is subtracted from a frame's position first.
    pub(crate) origin: u64,
    pub(crate) inlined: Vec<InlinedCall>,
}

impl Definition {
    /// Code into which nothing is inlined.
    pub(crate) fn new(function: SourceFunction, lines: Lines, origin: u64) -> Self {
        Self { function, lines, origin, inlined: Vec::new() }
    }
}
