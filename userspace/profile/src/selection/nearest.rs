// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The name that a user most likely meant.

/// A name that contains `wanted` comes first, since people leave out a namespace or a probe's site.
pub(super) fn nearest<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let distance = |name: &'a String| {
        let lower = name.to_lowercase();
        let last_part = lower.rsplit([':', '.']).next().unwrap_or_default();
        let edits = [&lower, last_part].map(|part| strsim::osa_distance(&wanted, part));
        (!lower.contains(&wanted), edits[0].min(edits[1]), edits[0], name)
    };
    names.into_iter().map(distance).min().map(|(.., name)| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_a_part_and_a_slip_in_a_method_are_recognised() {
        let names = ["main", "parse", "libc:malloc:entry", "db::Table::insert"].map(String::from);
        for (wanted, meant) in [("prase", 1), ("MAIN", 0), ("malloc", 2), ("isnert", 3)] {
            assert_eq!(nearest(wanted, &names), Some(&*names[meant]));
        }
        assert_eq!(nearest("main", &[]), None);
    }
}
