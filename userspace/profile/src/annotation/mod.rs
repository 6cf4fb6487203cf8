// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One function's lines and instructions, with their shares of the samples.

mod binary;
mod code;
mod function;
mod lines;
mod listing;
mod shares;
mod source;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::spill::Record;
use crate::tables::OrderedMap;
use crate::tally::{Entry, Tally};
use crate::text::{self, counted, percent, printable};
use crate::{lookup_offset, Context, Frame, FrameKind, Sample, Scratch, Tables};
use code::{Code, Instruction};
use function::{Function, Identity};
use lines::{files, find_source};
use listing::Listing;
use shares::{Share, Shares, SourceLine};
use source::SourceFile;

/// What to annotate, and where its files are.
#[derive(Clone, Debug)]
pub struct AnnotationRequest {
    /// A name as the terminal report has it, or its end after a namespace or a class.
    pub function: String,
    /// Which of several functions with that name, from 1.
    pub pick: Option<usize>,
    /// The function's object, if that is no longer at its path.
    pub binary: Option<PathBuf>,
    /// Where to look for source files first.
    pub source_folder: Option<PathBuf>,
    /// How many lines or instructions to show before and after each that has samples.
    pub context: usize,
}

/// Why there is no annotation.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum AnnotationError {
    /// No sample has the function.
    #[error("no sample has a function called {name}{}", suggestion(nearest))]
    Unknown { name: String, nearest: Vec<String> },
    /// Several functions have the name. `list` is printable, and has a line for each.
    #[error("several functions are called {name}; choose one with --pick N:{list}")]
    Ambiguous { name: String, list: String },
    /// Fewer functions have the name.
    #[error("there is no choice {number}: {name} names {}", counted(*count as u64, "function"))]
    NoSuchChoice { name: String, number: usize, count: usize },
    /// The file that was given is not the function's object.
    #[error("cannot use {name}: {cause}")]
    WrongBinary { name: String, cause: String },
    /// The temporary file or the output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn suggestion(nearest: &[String]) -> String {
    match nearest {
        [] => String::new(),
        [only] => format!("; the nearest is {only}"),
        _ => format!("; the nearest are {}", nearest.join(", ")),
    }
}

/// Gathers samples for `runwind annotate`. Frames can be named at the very end of a recording, so
/// it keeps every stack until then.
pub struct Annotation {
    tally: Tally,
    samples: u64,
    weight: u64,
}

/// Where a frame is in the annotated function.
struct Position {
    /// That of the instruction. Interpreted code has none.
    offset: Option<u64>,
    line: Option<SourceLine>,
}

impl Annotation {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        Self { tally: Tally::new(scratch), samples: 0, weight: 0 }
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        (self.samples, self.weight) = (self.samples + 1, self.weight.saturating_add(sample.weight));
        self.tally.add(tables, sample, Record::default(), sample.weight).map(drop)
    }

    /// Prints the function. What is missing or in doubt is added to `warnings`, as printable text.
    pub fn write(
        &self,
        Context { tables, metadata }: Context,
        request: &AnnotationRequest,
        warnings: &mut Vec<String>,
        out: &mut dyn Write,
    ) -> Result<(), AnnotationError> {
        let start = metadata.description.start;
        let recorded_at = start.map(|start| UNIX_EPOCH + Duration::from_nanos(start.wall));
        let (function, frames) = self.find_function(tables, request)?;
        let instructions =
            instructions(tables, &function, &frames, request, recorded_at, warnings)?;
        let position = |&frame: &usize| {
            (frame, position(tables, &tables.frames[frame], &function, &instructions))
        };
        let shares = self.shares(tables, &frames.iter().map(position).collect())?;

        let [own, total] =
            [shares.function.own, shares.function.total].map(|part| percent(part, self.weight));
        let samples = counted(self.samples, metadata.description.quantity.noun());
        writeln!(out, "{}: {own} self, {total} total, of {samples}", function.description(tables))?;
        let mut listing = Listing { whole: self.weight, context: request.context, out };
        let files = files(tables, &function, &instructions, &shares);
        if files.is_empty() {
            warnings.push(format!("no source lines are known for {}", function.name));
        }
        for (recorded, lines) in &files {
            let source = find_source(recorded, lines.last, request, recorded_at, warnings);
            let name =
                source.as_ref().map_or(printable(recorded), |source| text::path(&source.path));
            let text = source.as_ref().map_or(Vec::new(), SourceFile::lines);
            listing.lines(&name, &text, lines.first..=lines.last, &lines.shares)?;
        }
        if let Some(share) = shares.lines.get(&None).filter(|_| !files.is_empty()) {
            listing.without_line(share)?;
        }
        if !instructions.is_empty() {
            listing.instructions(&instructions, &shares.instructions)?;
        } else if let Identity::Code { start } = function.identity {
            listing.offsets(start, &shares.instructions)?;
        }
        Ok(())
    }

    /// The function that is asked for, and the indices of its frames.
    fn find_function(
        &self,
        tables: &Tables,
        request: &AnnotationRequest,
    ) -> Result<(Function, Vec<usize>), AnnotationError> {
        let mut functions = OrderedMap::<Function, Share>::default();
        // By frame: the functions that it is in, if a sample has it.
        let mut of_frame: Vec<Option<Vec<usize>>> = vec![None; tables.frames.len()];
        for (stack, entry) in self.tally.entries().enumerate() {
            let Entry { frames, weight, .. } = entry?;
            for id in frames {
                let indices = of_frame[id.0 as usize].get_or_insert_with(|| {
                    let frame = tables.frame(id);
                    let found = tables
                        .places(frame)
                        .filter_map(|place| Function::at(tables, frame, &place));
                    Vec::from_iter(found.map(|function| {
                        let entry = functions.entry(function);
                        let index = entry.index();
                        entry.or_default();
                        index
                    }))
                });
                indices.iter().for_each(|&index| functions[index].visit(stack, weight, false));
            }
        }
        let totals =
            Vec::from_iter(functions.iter().map(|(function, share)| (function, share.total)));
        let wanted = printable(request.function.as_bytes());
        let chosen = function::choose(tables, &totals, self.weight, &wanted, request.pick)?;
        let is_in_it =
            |&frame: &usize| of_frame[frame].iter().flatten().any(|&index| index == chosen);
        Ok((totals[chosen].0.clone(), (0..of_frame.len()).filter(is_in_it).collect()))
    }

    fn shares(
        &self,
        tables: &Tables,
        positions: &OrderedMap<usize, Position>,
    ) -> io::Result<Shares> {
        let mut shares = Shares::default();
        for (stack, entry) in self.tally.entries().enumerate() {
            let Entry { frames, weight, .. } = entry?;
            // The time of an interpreter's own frames is that of the function which they run.
            let first_shown = frames.iter().position(|&id| !tables.frame(id).is_interpreter);
            for (depth, id) in frames.iter().enumerate() {
                let Some(Position { offset, line }) = positions.get(&(id.0 as usize)) else {
                    continue;
                };
                let is_innermost = depth == 0 || (offset.is_none() && first_shown == Some(depth));
                shares.function.visit(stack, weight, is_innermost);
                shares.lines.entry(line.clone()).or_default().visit(stack, weight, is_innermost);
                if let Some(offset) = *offset {
                    shares.instructions.entry(offset).or_default().visit(
                        stack,
                        weight,
                        is_innermost,
                    );
                }
            }
        }
        Ok(shares)
    }
}

/// The function's instructions. If code has none, a warning says why.
fn instructions(
    tables: &Tables,
    function: &Function,
    frames: &[usize],
    request: &AnnotationRequest,
    recorded_at: Option<SystemTime>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Instruction>, AnnotationError> {
    let given = request.binary.as_deref();
    // A name in brackets, such as the vDSO's, is no path.
    let has_file = |path| given.is_some() || !tables.name(path).starts_with(b"[");
    let object = match (function.kind, function.object) {
        (FrameKind::Native, Some(object)) if has_file(object.path) => object,
        (FrameKind::Interpreted(_), _) => return Ok(Vec::new()),
        _ => {
            warnings
                .push(format!("no instructions: the code of {} was only in memory", function.name));
            return Ok(Vec::new());
        }
    };
    let Some((elf, path)) = binary::open(tables, object, given, recorded_at, warnings)? else {
        return Ok(Vec::new());
    };
    let frames = frames.iter().map(|&frame| &tables.frames[frame]);
    let sampled = BTreeSet::from_iter(frames.map(|frame| {
        let offset = lookup_offset(frame.address);
        (frame.function_start.min(offset), offset)
    }));
    let code = Code::new(&elf, path, warnings);
    let instructions = code.map_or(Vec::new(), |mut code| code.instructions(function, &sampled));
    if instructions.is_empty() {
        warnings.push(format!(
            "no instructions of {} were found in {}",
            function.name,
            text::path(path)
        ));
    }
    Ok(instructions)
}

/// A caller is at its call. The file's line serves if the recording has none.
fn position(
    tables: &Tables,
    frame: &Frame,
    function: &Function,
    instructions: &[Instruction],
) -> Position {
    let offset = lookup_offset(frame.address);
    let instruction = code::index_at(instructions, offset).map(|index| &instructions[index]);
    let place = tables
        .places(frame)
        .find(|place| Function::at(tables, frame, place).as_ref() == Some(function));
    let recorded = place
        .and_then(|place| SourceLine::new(place.file.map(|file| tables.name(file)), place.line));
    let offset = instruction.map_or(frame.address.value(), |instruction| instruction.offset);
    Position {
        offset: Some(offset).filter(|_| !frame.kind.is_from_interpreter()),
        line: recorded.or_else(|| instruction?.line.clone()),
    }
}
