// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of a profile, and which of them a name means.

use std::cmp::Reverse;
use std::fmt::Write;

use super::AnnotationError;
use crate::short_paths::ShortPaths;
use crate::text::nearest;
use crate::text::{language_name, percent, place_name, printable};
use crate::{Frame, FrameKind, NameId, ObjectKey, Place, Tables};

const MOST_SUGGESTIONS: usize = 3;

/// What tells functions apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) kind: FrameKind,
    pub(super) object: Option<ObjectKey>,
    pub(super) identity: Identity,
}

/// What tells the functions of one name and object apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    /// It has code of its own, from this [`Frame::function_start`] on.
    Code {
        start: u64,
    },
    /// All of its inlined copies count as one function.
    Inlined {
        file: Option<NameId>,
    },
    Interpreted {
        file: Option<NameId>,
        first_line: u32,
    },
}

impl Function {
    /// The function that one of a frame's places is in. A mark is in none.
    pub(super) fn at(tables: &Tables, frame: &Frame, place: &Place) -> Option<Self> {
        let Place { file, first_line, .. } = *place;
        let identity = match frame.kind {
            FrameKind::Gap | FrameKind::Omission(..) => return None,
            FrameKind::Interpreted(_) => Identity::Interpreted { file, first_line },
            _ if place.is_inlined() => Identity::Inlined { file },
            _ => Identity::Code { start: frame.function_start },
        };
        let (name, object) = (place_name(tables, frame, place), frame.object_key());
        Some(Self { name, kind: frame.kind, object, identity })
    }

    /// Its name as the terminal report has it: `get (inlined)`, or `save (store.py)`.
    fn label(&self, short_paths: &ShortPaths) -> String {
        let origin = match self.identity {
            Identity::Code { .. } => None,
            Identity::Inlined { .. } => Some("inlined".to_owned()),
            Identity::Interpreted { file, .. } => {
                let frame = Frame { kind: self.kind, ..Frame::gap() };
                short_paths.origin(&frame, &Place { file, ..Place::default() }, false)
            }
        };
        origin.map_or_else(|| self.name.clone(), |origin| format!("{} ({origin})", self.name))
    }

    /// Its name, and where it is.
    pub(super) fn description(&self, tables: &Tables) -> String {
        let text = |name: NameId| printable(tables.name(name));
        let object = self.object.map_or("generated code".to_owned(), |object| text(object.path));
        let whereabouts = match (self.identity, self.kind) {
            (Identity::Code { start }, _) => format!("at {object}+{start:#x}"),
            (Identity::Inlined { file: None }, _) => format!("inlined in {object}"),
            (Identity::Inlined { file: Some(file) }, _) => {
                format!("of {}, inlined in {object}", text(file))
            }
            (Identity::Interpreted { file: Some(file), first_line: 0 }, _) => {
                format!("in {}", text(file))
            }
            (Identity::Interpreted { file: Some(file), first_line }, _) => {
                format!("at {}:{first_line}", text(file))
            }
            (_, FrameKind::Interpreted(language)) => format!("of {}", language_name(language)),
            _ => format!("in {object}"),
        };
        format!("{} {whereabouts}", self.name)
    }
}

/// The index of the function that `wanted` means. Each function comes with its total weight, out of
/// `whole`. Of several with the name, `pick` counts from 1 and from the heaviest.
pub(super) fn choose(
    tables: &Tables,
    functions: &[(&Function, u64)],
    whole: u64,
    wanted: &str,
    pick: Option<usize>,
) -> Result<usize, AnnotationError> {
    let short_paths = ShortPaths::new(tables);
    let matching = |matches: &dyn Fn(&Function) -> bool| {
        Vec::from_iter((0..functions.len()).filter(|&index| matches(functions[index].0)))
    };
    let mut choices =
        matching(&|function| function.name == wanted || function.label(&short_paths) == wanted);
    if choices.is_empty() {
        choices = matching(&|function| {
            let bare = without_template_arguments(&function.name);
            ends_in(&function.name, wanted) || ends_in(&bare, wanted)
        });
    }
    choices.sort_by_key(|&index| Reverse(functions[index].1));

    let name = wanted.to_owned();
    match (&choices[..], pick) {
        ([], _) => {
            let names = functions.iter().map(|(function, _)| &function.name);
            let nearest = nearest(wanted, names).take(MOST_SUGGESTIONS).map(str::to_owned);
            Err(AnnotationError::Unknown { name, nearest: nearest.collect() })
        }
        (&[only], None) => Ok(only),
        (_, Some(number @ 1..)) if number <= choices.len() => Ok(choices[number - 1]),
        (_, Some(number)) => {
            Err(AnnotationError::NoSuchChoice { name, number, count: choices.len() })
        }
        (_, None) => {
            let mut list = String::new();
            for (number, &index) in (1..).zip(&choices) {
                let (function, weight) = functions[index];
                let (share, description) = (percent(weight, whole), function.description(tables));
                let _ = write!(list, "\n{number:4}  {share:>6}  {description}");
            }
            Err(AnnotationError::Ambiguous { name, list })
        }
    }
}

/// `std::vector::at` for `std::vector<int>::at`. A name with an unclosed `<` stays as it is.
pub(super) fn without_template_arguments(name: &str) -> String {
    let (mut bare, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        let follows_word = || bare.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        match character {
            '<' if depth > 0 || follows_word() => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    if depth == 0 {
        bare
    } else {
        name.to_owned()
    }
}

/// Whether `name` is `wanted`, perhaps with a namespace, a class or a package before it.
fn ends_in(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted)
        .is_some_and(|scope| scope.is_empty() || scope.ends_with([':', '.', '#', '/', '\\']))
}
