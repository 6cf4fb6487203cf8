// SPDX-License-Identifier: GPL-2.0 OR MIT

//! objdump's reading of some code.

use std::process::Command;

use runwind_instructions::{Image, Mode};

pub const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/instructions");

/// Runs `script` in an empty folder.
pub fn shell(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[derive(Debug)]
pub struct Line {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub mode: Mode,
    /// Without any prefixes.
    pub mnemonic: String,
    pub operands: String,
}

impl Line {
    /// The address that is followed by a symbol, among the operands themselves.
    pub fn target(&self) -> Option<u64> {
        if (&*self.mnemonic, &*self.operands) == ("bx", "pc") {
            return Some(self.address + 4);
        }
        let operands = self.operands.split(" @ ").next()?.split(" # ").next()?;
        let number = operands.split_once(" <")?.0.rsplit([' ', ',']).next()?;
        u64::from_str_radix(number, 16).ok()
    }
}

/// What the objdump command at the end of `script` lists as instructions, and an image of them.
pub fn listing(mode: Mode, script: &str) -> (Vec<Line>, Image) {
    const PREFIXES: [&str; 9] =
        ["notrack", "bnd", "rep", "repz", "repnz", "lock", "addr32", "data16", "data32"];
    let (mut lines, mut image) = (Vec::new(), Image::default());
    for line in shell(script).lines() {
        let [address, groups, text] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            continue;
        };
        let Ok(address) = u64::from_str_radix(address.trim().trim_end_matches(':'), 16) else {
            continue;
        };
        let groups: Vec<_> = groups.split_whitespace().collect();
        let mode = if mode == Mode::Arm && groups[0].len() == 4 { Mode::Thumb } else { mode };
        let little_endian = |group: &&str| {
            u32::from_str_radix(group, 16).unwrap().to_le_bytes().into_iter().take(group.len() / 2)
        };
        let bytes: Vec<_> = groups.iter().flat_map(little_endian).collect();
        image.add(address, bytes.clone());
        let mut words = text.split_whitespace().skip_while(|word| PREFIXES.contains(word));
        let mnemonic = words.next().unwrap_or_default().to_owned();
        // Data, and what objdump cannot read.
        if !mnemonic.starts_with(['.', '(', '@']) {
            lines.push(Line {
                address,
                bytes,
                mode,
                mnemonic,
                operands: words.collect::<Vec<_>>().join(" "),
            });
        }
    }
    (lines, image)
}

/// The system's instructions and the rare transfers, which no C library has.
pub fn rare_x86(mode: Mode) -> (Vec<Line>, Image) {
    let (bits, machine) = match mode {
        Mode::X86_16 => (16, "i8086"),
        Mode::X86_32 => (32, "i386"),
        _ => (64, "x86-64"),
    };
    let assemble = format!(
        "as --defsym BITS={bits} {} {TESTS}/rare.s -o out",
        if bits == 64 { "--64" } else { "--32" }
    );
    listing(mode, &format!("{assemble}; objdump -dw -M {machine} out"))
}

pub fn x86_libc(mode: Mode) -> (Vec<Line>, Image) {
    let folder = if mode == Mode::X86_64 { "lib/x86_64-linux-gnu" } else { "lib32" };
    listing(mode, &format!("objdump -dw /usr/{folder}/libc.so.6"))
}
