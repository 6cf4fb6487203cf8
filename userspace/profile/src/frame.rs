// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A frame that has been named.

use runwind_client::uapi;
use runwind_core::trace;

use crate::{CodeAddress, Language, Method, NameId, Omission, PackedFrame, PlaceId};

/// The methods, as outputs spell them.
const METHODS: [(Method, &str); 7] = [
    (Method::Registers, "registers"),
    (Method::InPlace, "sframe"),
    (Method::Table, "table"),
    (Method::Signal, "signal"),
    (Method::FramePointer, "frame pointer"),
    (Method::Dwarf, "dwarf"),
    (Method::Inferred, "inferred"),
];

// A recording has these numbers in the place of a method's.
const KERNEL_CODE: u64 = 66;
const GAP_CODE: u64 = 80;
pub(crate) const INTERPRETED_CODE: u64 = 96;
pub(crate) const OMISSION_CODE: u64 = 97;
const UNKNOWN_CODE: u64 = 127;

/// The method that has this number in the ioctl ABI and in a recording.
#[inline]
pub(crate) fn method_from_code(code: u64) -> Option<Method> {
    METHODS.iter().map(|&(method, _)| method).find(|&method| method as u64 == code)
}

/// A frame of the hand-off's, as the module would write it.
pub fn pack_frame(
    trace::Frame { offset, object, method, interrupted }: trace::Frame,
) -> PackedFrame {
    let flags = if interrupted { uapi::RUST_UNWIND_FRAME_INTERRUPTED as u8 } else { 0 };
    PackedFrame(uapi::rust_unwind_frame {
        offset,
        object,
        method: method as u8,
        flags,
        reserved: 0,
    })
}

/// A frame of the module's, as the hand-off takes it. A method of a later module counts as a guess.
#[inline]
pub fn unpack_frame(PackedFrame(frame): PackedFrame) -> trace::Frame {
    trace::Frame {
        offset: frame.offset,
        object: frame.object,
        method: method_from_code(frame.method.into()).unwrap_or(Method::Inferred),
        interrupted: u32::from(frame.flags) & uapi::RUST_UNWIND_FRAME_INTERRUPTED != 0,
    }
}

/// [`CodeAddress::for_lookup`], but a return address of 0, as a gap has, does not wrap around.
#[inline]
pub fn lookup_offset(address: CodeAddress) -> u64 {
    address.for_lookup().min(address.value())
}

/// What kind of code a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A program's or a library's.
    Native,
    /// Code that no file backs, such as a JIT's.
    Generated,
    /// The kernel's, a module's or a BPF program's.
    Kernel,
    /// None: it marks where frames may be missing.
    Gap,
    /// A function that an interpreter runs. The language is `None` if only a later version knows it.
    Interpreted(Option<Language>),
    /// None: it marks that an interpreter's frames are missing, or out of place, and says why.
    Omission(Option<Language>, Option<Omission>),
}

impl FrameKind {
    /// Whether it is an interpreter's call or mark. Those have neither an object nor an address.
    #[inline]
    pub fn is_from_interpreter(self) -> bool {
        matches!(self, Self::Interpreted(_) | Self::Omission(..))
    }
}

/// What tells the objects of frames apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectKey {
    /// As in [`Frame::object`].
    pub path: NameId,
    /// As in [`Frame::build_id`].
    pub build_id: Option<NameId>,
}

/// A named frame, of the kernel or of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What kind of code it is in.
    pub kind: FrameKind,
    /// The demangled symbol, if there is one.
    pub function: Option<NameId>,
    /// A path, `[vdso]`, `[kernel]` or `[MODULE]`. Generated and interpreted code have none.
    pub object: Option<NameId>,
    /// The file offset; the address for kernel and generated code.
    pub address: CodeAddress,
    /// Where the function starts, measured as `address` is. Equal to it where that is not known.
    pub function_start: u64,
    /// How a user frame was found, unless only a later version knows the way.
    pub method: Option<Method>,
    /// The bytes of the object's GNU build ID.
    pub build_id: Option<NameId>,
    /// Where it is in the source: in the innermost function, if some were inlined here.
    pub place: Option<PlaceId>,
    /// It is an interpreter's own machinery, in a stack that has the calls which that runs.
    pub is_interpreter: bool,
}

impl Frame {
    /// A frame of which nothing is known but where it is.
    #[inline]
    pub fn new(kind: FrameKind, address: CodeAddress, method: Option<Method>) -> Self {
        let (function, object, build_id, place) = (None, None, None, None);
        let function_start = address.value();
        Self {
            kind,
            function,
            object,
            address,
            function_start,
            method,
            build_id,
            place,
            is_interpreter: false,
        }
    }

    /// The marker for frames that may be missing.
    pub fn gap() -> Self {
        Self::new(FrameKind::Gap, CodeAddress::Return(0), None)
    }

    /// A blank frame with the kind and the method that `code` stands for in a recording.
    pub fn from_code(code: u64, address: CodeAddress, has_object: bool) -> Self {
        let kind = match code {
            KERNEL_CODE => FrameKind::Kernel,
            GAP_CODE => FrameKind::Gap,
            INTERPRETED_CODE => FrameKind::Interpreted(None),
            OMISSION_CODE => FrameKind::Omission(None, None),
            _ if has_object => FrameKind::Native,
            _ => FrameKind::Generated,
        };
        Self::new(kind, address, method_from_code(code))
    }

    /// The one number that a recording has for the kind and the method.
    pub(crate) fn code(&self) -> u64 {
        match self.kind {
            FrameKind::Kernel => KERNEL_CODE,
            FrameKind::Gap => GAP_CODE,
            FrameKind::Interpreted(_) => INTERPRETED_CODE,
            FrameKind::Omission(..) => OMISSION_CODE,
            FrameKind::Native | FrameKind::Generated => {
                self.method.map_or(UNKNOWN_CODE, |method| method as u64)
            }
        }
    }

    /// The one word that outputs have for the kind and the method.
    pub fn method_text(&self) -> &'static str {
        match self.kind {
            FrameKind::Kernel => "kernel",
            FrameKind::Gap => "gap",
            FrameKind::Interpreted(_) => "interpreted",
            FrameKind::Omission(..) => "omission",
            FrameKind::Native | FrameKind::Generated => {
                let known = METHODS.iter().find(|(method, _)| Some(*method) == self.method);
                known.map_or("unknown", |(_, text)| text)
            }
        }
    }

    /// Whether it is a user frame that no unwind data vouches for.
    #[inline]
    pub fn is_guess(&self) -> bool {
        matches!(self.kind, FrameKind::Native | FrameKind::Generated)
            && matches!(self.method, None | Some(Method::FramePointer | Method::Inferred))
    }

    /// The distance from the start of its function.
    pub fn offset_in_function(&self) -> u64 {
        self.address.value().wrapping_sub(self.function_start)
    }

    /// `None` for generated and interpreted code.
    pub fn object_key(&self) -> Option<ObjectKey> {
        Some(ObjectKey { path: self.object?, build_id: self.build_id })
    }
}

/// A line of source, in a frame's own function or in one that was inlined into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The demangled name of the function, if that was inlined.
    pub function: Option<NameId>,
    /// The path of the source file.
    pub file: Option<NameId>,
    /// From 1, or 0 if it is not known.
    pub line: u32,
    /// Where an interpreted function is defined, or 0.
    pub first_line: u32,
    /// The call that the function was inlined at. `None` in the frame's own function.
    pub inlined_at: Option<PlaceId>,
}

impl Place {
    /// The most places that one frame has.
    pub const MOST: usize = 256;

    /// The line, if it is known.
    pub(crate) fn known_line(&self) -> Option<u32> {
        (self.line != 0).then_some(self.line)
    }

    /// The first line, if it is known.
    pub(crate) fn known_first_line(&self) -> Option<u32> {
        (self.first_line != 0).then_some(self.first_line)
    }

    /// Whether its function has no frame of its own.
    pub fn is_inlined(&self) -> bool {
        self.inlined_at.is_some()
    }
}
