// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names for the calls and marks of interpreters.

use std::sync::Arc;

use super::{LastSample, Named, Prepare, Symbolizer};
use crate::interpreted::unpack_interpreted;
use crate::{
    text, CodeAddress, Frame, FrameId, FrameKind, InterpretedFrame, Language, ObjectId, Omission,
    PackedFrame, Place, SourceFunction, SourceFunctions, Tables,
};

/// A program that makes and frees code in a loop has new function numbers without end.
const MOST_REMEMBERED: usize = 1 << 17;

impl Symbolizer {
    /// Says what the interpreted frames of an object refer to, once that has been
    /// [added](Self::add_object). A number must never come to stand for another function.
    pub fn add_interpreter(&mut self, id: ObjectId, functions: Arc<dyn SourceFunctions>) {
        self.objects.entry(id).or_default().source_functions = Some(functions);
        self.forget_interpreted_frames();
        self.last_samples.fill_with(LastSample::default);
    }

    fn forget_interpreted_frames(&mut self) {
        self.user_frames.retain(|&frame| unpack_interpreted(frame).is_none());
        self.interpreted_remembered = 0;
    }

    fn source_functions(&self, frame: PackedFrame) -> Option<Arc<dyn SourceFunctions>> {
        self.objects.get(&ObjectId::new(frame.0.object)?)?.source_functions.clone()
    }

    /// `packed` is the packed form of `frame`.
    #[inline(never)]
    pub(super) fn name_interpreted_frame(
        &mut self,
        packed: PackedFrame,
        frame: InterpretedFrame,
        prepare: Prepare,
    ) -> Named {
        let functions = self.source_functions(packed).or_else(|| {
            prepare(self, packed);
            self.source_functions(packed)
        });
        let language = functions.as_ref().map(|functions| functions.language());
        let id = match frame {
            InterpretedFrame::Call { function, line } => {
                match functions.and_then(|functions| functions.get(function)) {
                    Some(function) => add_call(&mut self.tables, language, &function, line),
                    None => add_mark(&mut self.tables, language, Omission::NoRoom),
                }
            }
            InterpretedFrame::Omitted(reason) => add_mark(&mut self.tables, language, reason),
        };
        let named = Named { id, is_guess: false };
        // Otherwise `prepare` is to be asked again.
        if language.is_some() {
            if self.interpreted_remembered == MOST_REMEMBERED {
                self.forget_interpreted_frames();
            }
            self.interpreted_remembered += 1;
            self.user_frames.insert(packed, named);
        }
        named
    }
}

fn add_call(
    tables: &mut Tables,
    language: Option<Language>,
    source: &SourceFunction,
    line: u32,
) -> FrameId {
    let mut name = |bytes: &[u8]| (!bytes.is_empty()).then(|| tables.add_name(bytes));
    let (function, file) = (name(&source.name), name(&source.file));
    let place = Place { file, line, first_line: source.first_line, ..Place::default() };
    let place = Some(tables.add_place(place));
    tables.add_frame(Frame { function, place, ..without_address(FrameKind::Interpreted(language)) })
}

/// The mark has its text for a name, so that a reader of recordings need not know marks to show it.
fn add_mark(tables: &mut Tables, language: Option<Language>, reason: Omission) -> FrameId {
    let name = format!("[{}]", text::omission(language, Some(reason)));
    let function = Some(tables.add_name(name.as_bytes()));
    let kind = FrameKind::Omission(language, Some(reason));
    tables.add_frame(Frame { function, ..without_address(kind) })
}

fn without_address(kind: FrameKind) -> Frame {
    Frame::new(kind, CodeAddress::Return(0), None)
}
