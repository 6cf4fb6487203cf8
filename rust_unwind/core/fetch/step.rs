// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps, as the ioctl ABI numbers them.

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        /// What a step does. An operation on two words pops `right` and then `left`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Operation {
            $($(#[$doc])* $name = $code,)*
        }

        impl Operation {
            /// The operation that has this number in the ioctl ABI.
            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

operations! {
    /// Pushes the operand.
    Constant = 1,
    /// Pushes the general register whose DWARF number is the operand.
    Register = 2,
    /// Pushes the address of the probed instruction, or an interpreter's load bias.
    Address = 3,
    /// Pushes the register that holds the condition code.
    Flags = 4,
    /// `left + right`, wrapping.
    Add = 5,
    /// `left - right`, wrapping.
    Subtract = 6,
    /// `left * right`, wrapping.
    Multiply = 7,
    /// `left & right`.
    And = 8,
    /// `left | right`.
    Or = 9,
    /// `left ^ right`.
    Xor = 10,
    /// `left << right`.
    ShiftLeft = 11,
    /// `left >> right`, unsigned.
    ShiftRight = 12,
    /// `left >> right`, signed.
    ShiftRightSigned = 13,
    /// 1 if `left < right`, unsigned, or else 0.
    Below = 14,
    /// Replaces a user address by the number there, whose size in bytes is the operand.
    LoadUser = 15,
    /// Like `LoadUser`, for a kernel address.
    LoadKernel = 16,
    /// Pops a word, as the next value.
    Number = 17,
    /// Pops a user address. The next value is the string there, cut at the operand's length.
    UserString = 18,
    /// Like `UserString`, for a kernel address.
    KernelString = 19,
    /// Pops a word. If that is 0 or a fault, there is no hit, or the frames are inconsistent.
    Require = 20,

    /// Pushes the variable whose number is the operand. Up to `Link`, steps are for interpreters,
    /// but for this one, `Set` and `FaultAsZero`.
    Get = 21,
    /// Pops a word into a variable.
    Set = 22,
    /// Pushes the number that a [`Field`] names.
    Field = 23,
    /// Replaces a fault by 0.
    FaultAsZero = 24,
    /// Pushes the thread pointer.
    ThreadPointer = 25,
    /// Pushes the address of the thread's next instruction.
    ProgramCounter = 26,
    /// Goes on at the step whose index is the operand.
    Jump = 27,
    /// Pops a word, and jumps unless it is 0.
    JumpIf = 28,
    /// Pops a word, and jumps if it is 0.
    JumpUnless = 29,
    /// Replaces a key by a hint: the word that this thread has remembered for it, or any other.
    Recall = 30,
    /// Remembers `right` for the key `left`.
    Remember = 31,
    /// Pops a length, an address and a seed. Pushes a digest of the seed and the bytes there.
    Digest = 32,
    /// The next value is the `right` bytes at `left`, cut at the operand's length.
    UserBytes = 33,
    /// Pops a word, which tells the code that follows from any with another such word.
    Scope = 34,
    /// Pushes the number of the code that has the address `left` and the stamp `right`, or 0.
    FindCode = 35,
    /// Sends the values so far as the definition of that code, and pushes its new number.
    DefineCode = 36,
    /// Adds a frame in the code whose number is `left`, at the position `right`.
    Frame = 37,
    /// Pops an address in the native frame that runs the frames since the last anchor, or 0.
    Anchor = 38,
    /// Adds the frames of a [`Chain`], for as long as their code has a number.
    Follow = 39,
    /// Pushes the PC, SP or FP, as the operand is 0, 1 or 2, of the first native frame that no rule
    /// describes. It is 0 if there is no such frame, or the register is not known.
    Undescribed = 40,
    /// An anchor at `right`, where a frame record ends all generated frames from the SP `left` on.
    Link = 41,

    /// Keeps `right` under the key `left`. From here on, steps are for probes only.
    Keep = 42,
    /// Replaces a key by its word, or by 0, and forgets the key.
    Take = 43,
    /// Pushes the time.
    Time = 44,
    /// Pushes the weight of the amount `right` in the stratum `left`. The operand is the period.
    Sample = 45,
    /// The later steps run once the hit has been recorded, with variables of their own.
    Afterwards = 46,
}

impl Operation {
    /// The result of one from `Add` to `Below`.
    #[inline(always)]
    pub(crate) fn apply(self, left: u64, right: u64) -> u64 {
        let distance = || right.min(64) as u32;
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.checked_shl(distance()).unwrap_or(0),
            Self::ShiftRight => left.checked_shr(distance()).unwrap_or(0),
            Self::ShiftRightSigned => (left as i64).wrapping_shr(distance().min(63)) as u64,
            _ => (left < right).into(),
        }
    }
}

/// One step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it does.
    pub operation: Operation,
    /// 0, unless the operation says otherwise.
    pub operand: u64,
}

/// The operand of [`Operation::Field`]: a number at a fixed distance from the address in a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The variable.
    pub base: u8,
    /// The distance, in bytes.
    pub offset: i32,
    /// From 1 to 8 bytes.
    pub size: u8,
}

impl Field {
    /// The field that `operand` names.
    #[inline(always)]
    pub fn from_operand(operand: u64) -> Self {
        Self { base: operand as u8, size: (operand >> 8) as u8, offset: (operand >> 32) as i32 }
    }

    /// The operand that names it.
    pub fn operand(self) -> u64 {
        u64::from(self.base) | u64::from(self.size) << 8 | u64::from(self.offset as u32) << 32
    }
}

/// The operand of [`Operation::Follow`]: a linked list of frames. Each offset is of a whole word,
/// and is below 4,096.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The variable that points to the next frame, or is 0.
    pub cursor: u8,
    /// The low bits of the pointer to a frame's code that are no part of the address.
    pub tag_mask: u8,
    /// Where a frame points to its caller.
    pub caller: u16,
    /// Where it points to its code.
    pub code: u16,
    /// Where it has its position.
    pub position: u16,
    /// Where its code has its stamp.
    pub stamp: u16,
}

impl Chain {
    const OFFSET_MASK: u16 = 0xfff;

    /// The chain that `operand` names.
    #[inline(always)]
    pub fn from_operand(operand: u64) -> Self {
        let [caller, code, position, stamp] =
            [operand >> 16, operand >> 28, operand >> 40, operand >> 52]
                .map(|bits| bits as u16 & Self::OFFSET_MASK);
        Self {
            cursor: operand as u8,
            tag_mask: (operand >> 8) as u8,
            caller,
            code,
            position,
            stamp,
        }
    }

    /// The operand that names it, unless an offset is too large.
    pub fn operand(self) -> Option<u64> {
        let [caller, code, position, stamp] =
            [self.caller, self.code, self.position, self.stamp].map(u64::from);
        let offsets = caller << 16 | code << 28 | position << 40 | stamp << 52;
        let operand = u64::from(self.cursor) | u64::from(self.tag_mask) << 8 | offsets;
        (Self::from_operand(operand) == self).then_some(operand)
    }
}
