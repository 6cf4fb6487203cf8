// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which samples of a recording count.
//!
//! Names may be revised at the very end of a recording, so it is read twice. A [`Survey`] of the
//! first reading shows whether the [criteria](Criterion) name anything that is not there. A
//! [`Selector`] then passes or leaves out each sample of the second.

mod left_out;
mod pattern;
mod selector;
mod survey;
mod time_range;
mod unknown;

use std::fmt;

pub use left_out::LeftOut;
pub use pattern::Pattern;
pub use selector::Selector;
pub use survey::Survey;
pub use time_range::{Moment, TimeRange};
pub use unknown::{unknown_names, Unknown};

use crate::labels::{Labeller, INLINED_NOTE, INLINED_SUFFIX, KERNEL_SUFFIX};
use crate::text::{place_name, printable};
use crate::{Description, EventId, Frame, Place, State, Tables};

/// A condition on samples. One with a list takes any of its values.
#[derive(Clone, Debug)]
pub enum Criterion {
    /// The sample is of this process.
    Pid(Vec<u32>),
    /// The sample is of this thread.
    Tid(Vec<u32>),
    /// The thread had this name.
    Comm(Vec<String>),
    /// This event or probe took the sample.
    Event(Vec<String>),
    /// The thread was in this state.
    State(Vec<State>),
    /// The sample was taken in this time. Only that part of a wait counts.
    Time(TimeRange),
    /// A function on the stack matches.
    Focus(Vec<Pattern>),
    /// No function on the stack matches.
    Ignore(Vec<Pattern>),
    /// This function is on the stack, which is cut so that it ends there.
    Callers(String),
}

impl Criterion {
    /// The option that asks for it.
    pub fn option(&self) -> &'static str {
        match self {
            Self::Pid(_) => "--pid",
            Self::Tid(_) => "--tid",
            Self::Comm(_) => "--comm",
            Self::Event(_) => "--event",
            Self::State(_) => "--state",
            Self::Time(_) => "--time",
            Self::Focus(_) => "--focus",
            Self::Ignore(_) => "--ignore",
            Self::Callers(_) => "--callers",
        }
    }
}

/// The options that ask for it, safe to print.
impl fmt::Display for Criterion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<String> = match self {
            Self::Pid(ids) | Self::Tid(ids) => ids.iter().map(u32::to_string).collect(),
            Self::Comm(names) | Self::Event(names) => {
                names.iter().map(|name| quoted(name)).collect()
            }
            Self::State(states) => states.iter().map(|state| state.name().to_owned()).collect(),
            Self::Time(range) => vec![range.to_string()],
            Self::Focus(patterns) | Self::Ignore(patterns) => {
                patterns.iter().map(|pattern| quoted(pattern.as_str())).collect()
            }
            Self::Callers(function) => vec![quoted(function)],
        };
        let options = values.iter().map(|value| format!("{} {value}", self.option()));
        out.write_str(&Vec::from_iter(options).join(" "))
    }
}

fn quoted(value: &str) -> String {
    format!("'{}'", printable(value.as_bytes()))
}

/// Whether a name from the command line is this printable one.
fn is_same_name(wanted: &str, shown: &str) -> bool {
    wanted == shown || printable(wanted.as_bytes()) == shown
}

/// Whether `wanted` names this function, perhaps with the mark that an output put after it.
fn is_same_function(wanted: &str, shown: &str) -> bool {
    let marks = [KERNEL_SUFFIX, INLINED_SUFFIX, INLINED_NOTE];
    let bare = marks.iter().find_map(|mark| wanted.strip_suffix(mark));
    is_same_name(wanted, shown) || bare.is_some_and(|bare| is_same_name(bare, shown))
}

/// Each place that the frame shows, innermost first, with its function's name alone and as shown:
/// `save` and `save (store.py)`.
fn function_names<'a>(
    labeller: &'a Labeller,
    tables: &'a Tables,
    frame: &'a Frame,
) -> impl Iterator<Item = (Place, [String; 2])> + 'a {
    let labels = labeller.labels(tables, frame);
    labels.map(move |(place, label)| (place, [place_name(tables, frame, &place), label.name]))
}

/// Each event with each of its names. Probes that share a spec have that, and also a number.
fn event_names(description: &Description) -> Vec<(EventId, String)> {
    let ids = || (0..description.events.len().max(1) as u32).map(EventId);
    let specs = ids().map(|id| (id, printable(description.event_name(id).as_bytes())));
    specs.chain(ids().zip(description.event_labels())).collect()
}
