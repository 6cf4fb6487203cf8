// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How interpreted frames travel among the native ones of a raw sample.

use runwind_client::uapi;

use crate::frame::{INTERPRETED_CODE, OMISSION_CODE};
use crate::{InterpretedFrame, Language, ObjectId, Omission, PackedFrame};

/// The module gives out flags from the lowest bit.
const INTERPRETER_FLAG: u8 = 1 << 7;

/// A recording numbers these from 1.
pub(crate) const LANGUAGES: [Language; 5] =
    [Language::Python, Language::Ruby, Language::Php, Language::JavaScript, Language::Java];

/// A recording numbers these from 1.
pub(crate) const OMISSIONS: [Omission; 8] = [
    Omission::UnknownVersion,
    Omission::TooEarly,
    Omission::HalfMade,
    Omission::Unreadable,
    Omission::DepthLimit,
    Omission::WorkLimit,
    Omission::NoRoom,
    Omission::Unplaced,
];

/// The place of `item` in `all`, from 1. 0 stands for one that is not known.
pub(crate) fn number_in<T: PartialEq>(all: &[T], item: Option<T>) -> u64 {
    let index = all.iter().position(|known| Some(known) == item.as_ref());
    index.map_or(0, |index| index as u64 + 1)
}

/// The reverse of [`number_in`].
pub(crate) fn numbered<T: Copy>(all: &[T], number: u64) -> Option<T> {
    all.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
}

/// A call or a mark of the interpreter in `object`, for [`RawSample::user`](crate::RawSample::user).
#[inline]
pub fn pack_interpreted(object: ObjectId, frame: InterpretedFrame) -> PackedFrame {
    let (code, offset) = match frame {
        InterpretedFrame::Call { function, line } => {
            (INTERPRETED_CODE, u64::from(function) << 32 | u64::from(line))
        }
        InterpretedFrame::Omitted(reason) => (OMISSION_CODE, number_in(&OMISSIONS, Some(reason))),
    };
    let (object, method) = (object.number(), code as u8);
    PackedFrame(uapi::rust_unwind_frame { offset, object, method, flags: 0, reserved: 0 })
}

/// The reverse of [`pack_interpreted`]. `None` for a native frame.
#[inline]
pub(crate) fn unpack_interpreted(PackedFrame(frame): PackedFrame) -> Option<InterpretedFrame> {
    match frame.method.into() {
        INTERPRETED_CODE => Some(InterpretedFrame::Call {
            function: (frame.offset >> 32) as u32,
            line: frame.offset as u32,
        }),
        OMISSION_CODE => numbered(&OMISSIONS, frame.offset).map(InterpretedFrame::Omitted),
        _ => None,
    }
}

/// Says that a native frame is the interpreter's own machinery, which outputs for people hide.
#[inline]
pub fn mark_as_interpreter(mut frame: PackedFrame) -> PackedFrame {
    frame.0.flags |= INTERPRETER_FLAG;
    frame
}

#[inline]
pub(crate) fn is_marked_as_interpreter(frame: PackedFrame) -> bool {
    frame.0.flags & INTERPRETER_FLAG != 0
}
