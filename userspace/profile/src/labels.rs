// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names that outputs show for a frame.

use crate::short_paths::ShortPaths;
use crate::text::{place_name, source_line};
use crate::{Detail, Frame, FrameKind, Place, Tables};

/// What folded stacks add to the name of a kernel function, and of an inlined one.
pub(crate) const KERNEL_SUFFIX: &str = "_[k]";
pub(crate) const INLINED_SUFFIX: &str = "_[i]";
/// What a table adds to the name of an inlined function.
pub(crate) const INLINED_NOTE: &str = " (inlined)";

/// What a frame shows. Frames with equal labels count as one.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label {
    pub(crate) name: String,
    /// Set where frames of different objects are kept apart.
    pub(crate) object: Option<String>,
    pub(crate) is_inlined: bool,
    pub(crate) role: Role,
}

/// What sets a label's colour, where its name does not.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    #[default]
    Other,
    Interpreted,
    Omission,
}

impl Role {
    fn of(frame: &Frame) -> Self {
        match frame.kind {
            FrameKind::Interpreted(_) => Self::Interpreted,
            FrameKind::Omission(..) => Self::Omission,
            _ => Self::Other,
        }
    }
}

/// Makes the labels of the frames of one set of tables.
pub(crate) struct Labeller {
    detail: Detail,
    short_paths: ShortPaths,
}

impl Labeller {
    pub(crate) fn new(tables: &Tables, detail: Detail) -> Self {
        Self { detail, short_paths: ShortPaths::new(tables) }
    }

    /// One for each of `tables`, which give a file that both have the same name.
    pub(crate) fn agreeing(tables: [&Tables; 2], detail: Detail) -> [Self; 2] {
        ShortPaths::agreeing(tables).map(|short_paths| Self { detail, short_paths })
    }

    /// The places that the frame shows, innermost first, with their labels. A hidden frame has none.
    pub(crate) fn labels<'a>(
        &'a self,
        tables: &'a Tables,
        frame: &'a Frame,
    ) -> impl Iterator<Item = (Place, Label)> + 'a {
        let Self { detail, short_paths } = self;
        let shown =
            tables.places(frame).filter(|place| detail.shows_frame(frame) && detail.shows(place));
        shown.map(move |place| {
            let mut name = place_name(tables, frame, &place);
            let line = || source_line(tables, &place).filter(|_| detail.lines);
            let origin = short_paths.origin(frame, &place, detail.lines);
            // A frame that stands for a whole language is named after it already.
            let origin = origin.filter(|origin| place.file.is_some() || *origin != name);
            if let Some(origin) = origin.or_else(line) {
                name += &format!(" ({origin})");
            }
            let (is_inlined, role) = (place.is_inlined(), Role::of(frame));
            (place, Label { name, object: None, is_inlined, role })
        })
    }
}
