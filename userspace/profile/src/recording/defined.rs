// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbered entries of one table of a recording, some of which damage may have taken.

use crate::ids::Id;

/// What a number in a record stands for.
#[derive(Clone, Copy)]
pub(super) enum Entry<T> {
    /// The number 0.
    Nothing,
    Known(T),
    /// Its definition was in a damaged part.
    Lost,
}

impl<T> Entry<T> {
    pub(super) fn known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Nothing | Self::Lost => None,
        }
    }
}

/// Consecutive numbers that stand for consecutive ids.
struct Run<T> {
    number: u64,
    id: T,
    length: u32,
}

/// Most tables are a single run. Lost entries take no memory, however many a file claims.
pub(super) struct Defined<T> {
    runs: Vec<Run<T>>,
    /// With the lost ones.
    pub(super) count: u64,
}

impl<T> Default for Defined<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), count: 0 }
    }
}

impl<T: Id> Defined<T> {
    pub(super) fn push(&mut self, id: T) {
        self.count += 1;
        match self.runs.last_mut() {
            Some(run)
                if run.number + u64::from(run.length) == self.count
                    && run.id.after(run.length) == id =>
            {
                run.length += 1;
            }
            _ => self.runs.push(Run { number: self.count, id, length: 1 }),
        }
    }

    /// Takes the entries up to number `count` as lost. `None` if there are more already.
    pub(super) fn skip_to(&mut self, count: u64) -> Option<()> {
        // The limit leaves room for all that a file can go on to define.
        self.count = Some(count).filter(|count| (self.count..u64::MAX / 2).contains(count))?;
        Some(())
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    /// Takes all entries so far as lost.
    pub(super) fn forget(&mut self) {
        self.runs.clear();
    }

    pub(super) fn push_lost(&mut self) -> Option<()> {
        self.skip_to(self.count + 1)
    }

    /// `None` for a number that is yet to be defined.
    pub(super) fn get(&self, number: u64) -> Option<Entry<T>> {
        if number == 0 {
            return Some(Entry::Nothing);
        }
        if number > self.count {
            return None;
        }
        match self.runs[..self.runs.partition_point(|run| run.number <= number)].last() {
            Some(run) if number - run.number < run.length.into() => {
                Some(Entry::Known(run.id.after((number - run.number) as u32)))
            }
            _ => Some(Entry::Lost),
        }
    }
}
