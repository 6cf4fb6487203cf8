// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names that a user most likely meant.

use crate::text::printable;

/// The likeliest is first. Names that contain `wanted` lead, since people leave out a namespace, a
/// template's arguments or a probe's site. Of the others, only those with the fewest edits count.
pub fn nearest<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = &'a str> {
    let wanted = wanted.to_lowercase();
    let mut ranked = Vec::from_iter(names.into_iter().map(|name| {
        let lower = name.to_lowercase();
        let unqualified = lower.rsplit([':', '.', '#']).next().unwrap_or_default();
        let [whole, last] = [&lower, unqualified].map(|part| strsim::osa_distance(&wanted, part));
        (!lower.contains(&wanted), whole.min(last), whole, name.as_str())
    }));
    ranked.sort_unstable();
    ranked.dedup();
    let fewest = ranked.first().map_or(0, |&(_, edits, ..)| edits);
    let close = ranked.into_iter().filter(move |&(lacks, edits, ..)| !lacks || edits <= fewest);
    close.map(|(.., name)| name)
}

/// `; the nearest is NAME`, to end an error with, or nothing if there are no `names`.
pub fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a String>) -> String {
    let name = nearest(wanted, names).next().map(|name| printable(name.as_bytes()));
    name.map_or(String::new(), |name| format!("; the nearest is {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_a_part_and_a_slip_in_a_method_are_recognised() {
        let names = ["main", "parse", "libc:malloc:entry", "db::Table::insert"].map(String::from);
        for (wanted, meant) in [("prase", 1), ("MAIN", 0), ("malloc", 2), ("isnert", 3)] {
            assert_eq!(nearest(wanted, &names).next(), Some(&*names[meant]));
        }
        assert_eq!(nearest("main", &[]).next(), None);
    }
}
