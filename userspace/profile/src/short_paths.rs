// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shortest ends of paths that tell the files of interpreted functions apart.

use std::iter::zip;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::{language_name, printable};
use crate::{Frame, FrameKind, NameId, Place, Tables};

/// Python's packages all have files with these names, so only the folder says anything.
const NAMED_BY_FOLDER: [&[u8]; 2] = [b"__init__.py", b"__main__.py"];

/// By the whole path.
pub(crate) struct ShortPaths(FxHashMap<NameId, String>);

/// A file, and how many of its folders tell it from the others.
struct Shortening<'a> {
    file: NameId,
    parts_from_end: Vec<&'a [u8]>,
    folders: usize,
}

impl Shortening<'_> {
    fn with_folders(&self, folders: usize) -> (NameId, String) {
        let kept = Vec::from_iter(self.parts_from_end.iter().take(folders + 1).rev().copied());
        (self.file, printable(&kept.join(&b'/')))
    }
}

fn shortenings(tables: &Tables) -> Vec<Shortening<'_>> {
    let calls =
        tables.frames.iter().filter(|frame| matches!(frame.kind, FrameKind::Interpreted(_)));
    let files = calls.flat_map(|frame| tables.places(frame)).filter_map(|place| place.file);
    let parts_from_end = |file| Vec::from_iter(tables.name(file).rsplit(|&byte| byte == b'/'));
    let mut paths = Vec::from_iter(
        FxHashSet::from_iter(files).into_iter().map(|file| (parts_from_end(file), file)),
    );
    // The path that shares the longest end with another is then next to it.
    paths.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));

    let shortened = paths.iter().enumerate().map(|(index, (parts, file))| {
        let shared_with = |other: usize| {
            let (others, _) = paths.get(other)?;
            Some(zip(parts, others).take_while(|(own, other)| own == other).count())
        };
        let shared = shared_with(index.wrapping_sub(1)).max(shared_with(index + 1));
        let folders = shared.unwrap_or(0).max(NAMED_BY_FOLDER.contains(&parts[0]).into());
        Shortening { file: *file, parts_from_end: parts.clone(), folders }
    });
    shortened.collect()
}

impl ShortPaths {
    pub(crate) fn new(tables: &Tables) -> Self {
        Self(shortenings(tables).iter().map(|path| path.with_folders(path.folders)).collect())
    }

    /// All files of one name get as many folders as any of them needs, in either of the `tables`.
    pub(crate) fn agreeing(tables: [&Tables; 2]) -> [Self; 2] {
        let (both, mut most) = (tables.map(shortenings), FxHashMap::<&[u8], usize>::default());
        for path in both.iter().flatten() {
            let folders = most.entry(path.parts_from_end[0]).or_default();
            *folders = path.folders.max(*folders);
        }
        let shorten = |path: &Shortening| path.with_folders(most[path.parts_from_end[0]]);
        both.each_ref().map(|paths| Self(paths.iter().map(shorten).collect()))
    }

    /// What follows the name of an interpreted function: `app.py`, `app.py:12`, or for one that is
    /// built in, its language. `None` for other frames.
    pub(crate) fn origin(&self, frame: &Frame, place: &Place, with_line: bool) -> Option<String> {
        let FrameKind::Interpreted(language) = frame.kind else { return None };
        let Some(file) = place.file.and_then(|file| self.0.get(&file)) else {
            return Some(language_name(language).to_owned());
        };
        let line = place.known_line().filter(|_| with_line);
        Some(line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}
