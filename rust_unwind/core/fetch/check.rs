// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The check that steps pass once, before they may run.

use super::{split, MAX_HEIGHT, MAX_STEPS, MAX_STRING, MAX_VALUES, PROBE_VARIABLES};
use super::{value_count, Chain, Field as FieldOperand, Operation, Step};

/// The most steps that describe one interpreter.
pub const MAX_INTERPRETER_STEPS: usize = 4096;
/// The variables that those have.
pub const VARIABLES: usize = 32;
/// The most bytes of one value in the definition of code.
pub const MAX_BYTES: u64 = 256 << 10;

/// Why steps may not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// There are too many steps, values or words on the stack.
    TooLarge,
    /// An operand is out of range, the steps take more or fewer words than they push, a jump meets
    /// words on the stack, or an interpreter's step that pushes none leaves some there.
    Malformed,
    /// They read the kernel's memory, where that is not allowed.
    ReadsKernel,
}

/// Where steps run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Probe { may_read_kernel: bool },
    Interpreter,
}

/// Checks a probe's `steps`, for a machine with `register_count` registers.
pub fn validate(steps: &[Step], register_count: u64, may_read_kernel: bool) -> Result<(), Invalid> {
    check(steps, register_count, Use::Probe { may_read_kernel }, |_| ())?;
    if steps.len() > MAX_STEPS || value_count(steps) > MAX_VALUES {
        return Err(Invalid::TooLarge);
    }
    let (_, later) = split(steps);
    if value_count(later) != 0 || later.iter().any(|step| step.operation == Operation::Afterwards) {
        return Err(Invalid::Malformed);
    }
    Ok(())
}

/// Checks the `steps` that describe an interpreter.
pub fn validate_interpreter(steps: &[Step], register_count: u64) -> Result<(), Invalid> {
    use Operation::*;
    if steps.len() > MAX_INTERPRETER_STEPS {
        return Err(Invalid::TooLarge);
    }
    // A bit for each step before which the stack is empty, and one for the end.
    let mut is_empty = [0u64; MAX_INTERPRETER_STEPS / 64 + 1];
    let place = |index: u64| ((index / 64) as usize, 1u64 << (index % 64));
    check(steps, register_count, Use::Interpreter, |index| {
        let (word, bit) = place(index);
        if let Some(word) = is_empty.get_mut(word) {
            *word |= bit;
        }
    })?;
    let is_target = |index| {
        let (word, bit) = place(index);
        is_empty.get(word).is_some_and(|word| word & bit != 0)
    };
    let mut jumps =
        steps.iter().filter(|step| matches!(step.operation, Jump | JumpIf | JumpUnless));
    if !jumps.all(|jump| is_target(jump.operand)) {
        return Err(Invalid::Malformed);
    }
    Ok(())
}

/// `note_empty` is given each index at which the stack is empty.
fn check(
    steps: &[Step],
    register_count: u64,
    used_in: Use,
    mut note_empty: impl FnMut(u64),
) -> Result<(), Invalid> {
    use Operation::*;
    let variables = if used_in == Use::Interpreter { VARIABLES } else { PROBE_VARIABLES };
    let is_variable = |number: u64| number < variables as u64;
    let (mut height, mut index) = (0usize, 0u64);
    note_empty(0);
    for &Step { operation, operand } in steps {
        let (takes, gives, is_in_range) = match operation {
            Constant => (0, 1, true),
            Register => (0, 1, operand < register_count),
            Address | Flags | ThreadPointer | ProgramCounter | Time => (0, 1, operand == 0),
            LoadUser | LoadKernel => (1, 1, (1..=8).contains(&operand)),
            Number | Require | Scope | Anchor => (1, 0, operand == 0),
            UserString | KernelString => (1, 0, (1..=MAX_STRING).contains(&operand)),
            Get => (0, 1, is_variable(operand)),
            Set => (1, 0, is_variable(operand)),
            Field => {
                let field = FieldOperand::from_operand(operand);
                let is_whole = field.operand() == operand && (1..=8).contains(&field.size);
                (0, 1, is_whole && is_variable(field.base.into()))
            }
            FaultAsZero | Recall | Take => (1, 1, operand == 0),
            Jump => (0, 0, true),
            JumpIf | JumpUnless => (1, 0, true),
            Undescribed => (0, 1, operand < 3),
            Remember | Frame | Link | Keep => (2, 0, operand == 0),
            Sample => (2, 1, (1..=i64::MAX as u64).contains(&operand)),
            Afterwards => (0, 0, operand == 0 && height == 0),
            Digest => (3, 1, operand == 0),
            UserBytes => (2, 0, (1..=MAX_BYTES).contains(&operand)),
            Follow => (0, 0, is_variable(Chain::from_operand(operand).cursor.into())),
            _ => (2, 1, operand == 0),
        };
        let is_for_probes = operation == Flags || operation as u32 >= Keep as u32;
        let is_for_both = operation as u32 <= Set as u32 || operation == FaultAsZero;
        let is_allowed = match used_in {
            Use::Probe { .. } => is_for_probes || is_for_both,
            Use::Interpreter => !is_for_probes && (gives != 0 || takes == height),
        };
        let rest = height.checked_sub(takes).filter(|_| is_in_range && is_allowed);
        height = rest.ok_or(Invalid::Malformed)?.saturating_add(gives);
        if height > MAX_HEIGHT {
            return Err(Invalid::TooLarge);
        }
        let may_read_kernel = used_in == Use::Probe { may_read_kernel: true };
        if !may_read_kernel && matches!(operation, LoadKernel | KernelString) {
            return Err(Invalid::ReadsKernel);
        }
        index = index.wrapping_add(1);
        if height == 0 {
            note_empty(index);
        }
    }
    if height != 0 {
        return Err(Invalid::Malformed);
    }
    Ok(())
}
