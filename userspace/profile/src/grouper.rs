// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Renames a sample's thread or frames, so that every output adds it up by thread or by object.

use rustc_hash::FxHashMap;

use crate::selection::Survey;
use crate::text::language_name;
use crate::{Detail, Frame, FrameId, FrameKind, Grouping, NameId, Sample, StackId, Tables};

/// What stands for the object of code that no file backs.
pub(crate) const GENERATED: &str = "[generated]";

/// Applies a [`Grouping`]. Every call must be given the same [`Tables`], with their final names.
pub struct Grouper<'a> {
    grouping: Grouping,
    detail: Detail,
    survey: &'a Survey,
    /// By PID and TID.
    threads: FxHashMap<(u32, u32), NameId>,
    /// For each frame, the same one under the name of its object.
    renamed: FxHashMap<FrameId, FrameId>,
}

impl<'a> Grouper<'a> {
    /// A frame that `detail` hides has no part in an object's sums.
    pub fn new(grouping: Grouping, detail: Detail, survey: &'a Survey) -> Self {
        Self {
            grouping,
            detail,
            survey,
            threads: FxHashMap::default(),
            renamed: FxHashMap::default(),
        }
    }

    /// Changes the sample, and adds what it then refers to.
    pub fn apply(&mut self, tables: &mut Tables, sample: &mut Sample) {
        match self.grouping {
            Grouping::Thread => {
                let Sample { pid, tid, .. } = *sample;
                sample.process = *self.threads.entry((pid, tid)).or_insert_with(|| {
                    // A thread starts with its parent's name, and must still count as one.
                    let process = self.survey.last_name(sample);
                    let name = [tables.name(process), format!(" ({tid})").as_bytes()].concat();
                    tables.add_name(&name)
                });
            }
            Grouping::Object => {
                sample
                    .stacks_mut()
                    .for_each(|stack| *stack = self.stack_of_objects(tables, *stack));
            }
        }
    }

    /// Of the frames in a row that are in one object, the outermost stays.
    fn stack_of_objects(&mut self, tables: &mut Tables, stack: StackId) -> StackId {
        let (mut grouped, mut previous) = (StackId::EMPTY, None);
        for id in Vec::from_iter(tables.stacks.frames(stack)).into_iter().rev() {
            if !self.detail.shows_frame(tables.frame(id)) {
                continue;
            }
            let id = *self.renamed.entry(id).or_insert_with(|| named_after_object(tables, id));
            let Frame { kind, object, .. } = *tables.frame(id);
            if previous.replace((kind, object)) != Some((kind, object)) {
                grouped = tables.add_stack(grouped, id);
            }
        }
        grouped
    }
}

fn named_after_object(tables: &mut Tables, id: FrameId) -> FrameId {
    let frame = *tables.frame(id);
    let name = match (frame.kind, frame.object) {
        (FrameKind::Gap | FrameKind::Omission(..), _) => return id,
        (FrameKind::Interpreted(language), _) => language_name(language).as_bytes().to_vec(),
        (_, Some(path)) => tables.file_name(path).to_vec(),
        (_, None) => GENERATED.into(),
    };
    let function = Some(tables.add_name(&name));
    tables.add_frame(Frame { function, function_start: 0, place: None, ..frame })
}
