// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Instructions as text.

use iced_x86::{Decoder as X86Decoder, DecoderOptions, Formatter, GasFormatter};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::{decode, Class, Error, Instruction, Mode};

const PAGE_MASK: u64 = !0xfff;

/// The instruction that starts `bytes`, which are at `address`, and its text.
///
/// x86 has AT&T's syntax. Where no decoder knows the mnemonic, as on s390x, the text has the
/// instruction's bytes, and says where it transfers control to.
pub fn disassemble(mode: Mode, bytes: &[u8], address: u64) -> Result<(Instruction, String), Error> {
    let instruction = decode(mode, bytes, address)?;
    let bytes = &bytes[..instruction.length.into()];
    let text = match mode {
        Mode::X86_16 => Some(x86(16, bytes, address)),
        Mode::X86_32 => Some(x86(32, bytes, address)),
        Mode::X86_64 => Some(x86(64, bytes, address)),
        Mode::Arm64 => arm64(bytes, address),
        Mode::S390x | Mode::Arm | Mode::Thumb => None,
    };
    let text = text.unwrap_or_else(|| without_mnemonic(&instruction, bytes));
    Ok((instruction, text))
}

fn x86(bitness: u32, bytes: &[u8], address: u64) -> String {
    let decoded = X86Decoder::with_ip(bitness, bytes, address, DecoderOptions::NONE).decode();
    let (mut formatter, mut text) = (GasFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    formatter.format(&decoded, &mut text);
    text
}

fn arm64(bytes: &[u8], address: u64) -> Option<String> {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?;
    let mut text = decoded.to_string();
    // yaxpeax prints distances, which a reader cannot look up in a listing.
    let base = if decoded.opcode == Opcode::ADRP { address & PAGE_MASK } else { address };
    for operand in decoded.operands {
        if let Operand::PCOffset(distance) = operand {
            let target = format!("{:#x}", base.wrapping_add_signed(distance));
            text = text.replace(&operand.to_string(), &target);
        }
    }
    Some(text)
}

fn without_mnemonic(instruction: &Instruction, bytes: &[u8]) -> String {
    let bytes = Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ");
    let transfer = match instruction.class {
        Class::Call => "call",
        Class::Jump => "jump",
        Class::ConditionalJump => "conditional jump",
        Class::Return => "return",
        Class::SystemCall => "system call",
        _ => return bytes,
    };
    match instruction.direct_target() {
        Some(target) => format!("{bytes:17}  {transfer} {target:#x}"),
        None => format!("{bytes:17}  {transfer}"),
    }
}
