// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How an output that adds samples up orders and groups its sums.

/// What the terminal report and folded stacks do with the samples that they are given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrangement {
    /// Without one, a table goes by [`Order::Own`], and folded stacks by their text.
    pub order: Option<Order>,
    /// What a [`Grouper`](crate::Grouper) has done to the samples.
    pub grouping: Option<Grouping>,
    /// All stacks end in one function, and its callers are wanted.
    pub shows_callers: bool,
}

impl Arrangement {
    /// The heading of a table's first sum.
    pub(crate) fn own_title(self) -> &'static str {
        if self.shows_callers {
            "direct"
        } else {
            "self"
        }
    }

    /// The heading of a table's functions.
    pub(crate) fn function_title(self) -> &'static str {
        if self.shows_callers {
            "caller"
        } else {
            "function"
        }
    }
}

/// Which sum puts a row first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The weight of the samples that end in it.
    #[default]
    Own,
    /// The weight of the samples that pass through it.
    Total,
}

impl Order {
    /// Every order.
    pub const ALL: [Self; 2] = [Self::Own, Self::Total];

    /// The name on the command line, and of the column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Own => "self",
            Self::Total => "total",
        }
    }

    /// The sum that decides, and then the one that breaks a tie.
    pub fn key<T>(self, own: T, total: T) -> (T, T) {
        match self {
            Self::Own => (own, total),
            Self::Total => (total, own),
        }
    }
}

/// What samples are added up by, other than by function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Threads that share a name are kept apart.
    Thread,
    /// The functions of a program, a library, the kernel or a language count as one.
    Object,
}

impl Grouping {
    /// Every grouping.
    pub const ALL: [Self; 2] = [Self::Thread, Self::Object];

    /// The name on the command line, and of the column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Object => "object",
        }
    }
}
