// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbered entries of one table of a recording, some of which damage may have taken.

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

/// Lost entries take no memory, however many a file claims.
pub(super) struct Defined<T> {
    known: Vec<T>,
    /// For each gap, in order: the index in `known` of the entry after it, and that entry's number.
    gaps: Vec<(usize, u64)>,
    /// With the lost ones.
    count: u64,
}

impl<T> Default for Defined<T> {
    fn default() -> Self {
        Self { known: Vec::new(), gaps: Vec::new(), count: 0 }
    }
}

impl<T: Copy> Defined<T> {
    pub(super) fn push(&mut self, value: T) {
        self.known.push(value);
        self.count += 1;
    }

    /// Takes the entries up to number `count` as lost. `None` if there are more already.
    pub(super) fn skip_to(&mut self, count: u64) -> Option<()> {
        if count < self.count || count > u32::MAX.into() {
            return None;
        }
        if count > self.count {
            self.gaps.push((self.known.len(), count + 1));
            self.count = count;
        }
        Some(())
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
        let gaps_before = self.gaps.partition_point(|&(_, first)| first <= number);
        let (start, first) = self.gaps[..gaps_before].last().copied().unwrap_or((0, 1));
        let end = self.gaps.get(gaps_before).map_or(self.known.len(), |&(end, _)| end);
        match self.known[start..end].get((number - first) as usize) {
            Some(&value) => Some(Entry::Known(value)),
            None => Some(Entry::Lost),
        }
    }
}
