// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A row of fields, whose bytes sort as its numbers do.

/// Smaller numbers take one byte.
const TWO_BYTES: u8 = 0x80;
/// A first byte from here on says how many more there are.
const COUNTED: u8 = 0xf0;
const FIRST_COUNTED: u64 = ((COUNTED - TWO_BYTES) as u64) << 8;

/// Fields are added at the back, and taken from the front. Taking one that is not there panics.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    bytes: Vec<u8>,
    taken: usize,
}

impl From<Vec<u8>> for Record {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, taken: 0 }
    }
}

/// The fields that have not been taken.
impl AsRef<[u8]> for Record {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }
}

impl Record {
    pub(crate) fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        Self::from(Vec::with_capacity(64)).with(numbers)
    }

    pub(crate) fn with(mut self, numbers: impl IntoIterator<Item = u64>) -> Self {
        for number in numbers {
            if number < TWO_BYTES.into() {
                self.bytes.push(number as u8);
            } else if number < FIRST_COUNTED {
                self.bytes.extend([TWO_BYTES + (number >> 8) as u8, number as u8]);
            } else {
                let significant = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
                self.bytes.push(COUNTED + significant.len() as u8);
                self.bytes.extend_from_slice(significant);
            }
        }
        self
    }

    /// A list sorts before those that start with it.
    pub(crate) fn with_list(self, items: impl IntoIterator<Item = usize>) -> Self {
        self.with(items.into_iter().map(|item| item as u64 + 1)).with([0])
    }

    pub(crate) fn with_bytes(self, bytes: &[u8]) -> Self {
        self.with([bytes.len() as u64]).with_fields(bytes)
    }

    /// Adds the fields of another record.
    pub(crate) fn with_fields(mut self, fields: impl AsRef<[u8]>) -> Self {
        self.bytes.extend_from_slice(fields.as_ref());
        self
    }

    #[inline]
    pub(crate) fn number(&mut self) -> u64 {
        match self.take(1)[0] {
            first @ ..TWO_BYTES => first.into(),
            first @ ..COUNTED => u16::from_be_bytes([first - TWO_BYTES, self.take(1)[0]]).into(),
            first => {
                let significant = self.take((first - COUNTED).into());
                significant.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
            }
        }
    }

    pub(crate) fn numbers<const N: usize>(&mut self) -> [u64; N] {
        std::array::from_fn(|_| self.number())
    }

    pub(crate) fn list(&mut self) -> Vec<usize> {
        let mut items = Vec::with_capacity(self.as_ref().len());
        while let Some(item) = self.number().checked_sub(1) {
            items.push(item as usize);
        }
        items
    }

    pub(crate) fn bytes(&mut self) -> &[u8] {
        let length = self.number() as usize;
        self.take(length)
    }

    pub(crate) fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[inline]
    fn take(&mut self, count: usize) -> &[u8] {
        self.taken += count;
        &self.bytes[self.taken - count..self.taken]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_and_sort_by_value() {
        let edges = (0..64).map(|bit| 1 << bit).chain([FIRST_COUNTED, u64::MAX]);
        let numbers = Vec::from_iter(edges.flat_map(|edge: u64| [edge - 1, edge]));
        for &left in &numbers {
            assert_eq!(Record::of([left, 7]).numbers(), [left, 7]);
            for &right in &numbers {
                assert_eq!(Record::of([left, 7]).cmp(&Record::of([right, 7])), left.cmp(&right));
            }
        }
    }
}
