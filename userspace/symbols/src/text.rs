// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names as text that is safe to print.

use std::fmt::Write;
use std::path::Path;

/// Whether a terminal, an XML parser or a reader of lines would act on this character.
fn is_active(character: char) -> bool {
    character.is_control()
        // Line separators, changes of writing direction, and what XML forbids.
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `name`, with control characters and invalid UTF-8 spelled `\xNN`, byte by byte.
pub fn printable(name: &[u8]) -> String {
    // Nearly every name is plain ASCII, and a check without a branch takes many bytes at once.
    if name.iter().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(byte)) {
        return std::str::from_utf8(name).unwrap_or_default().to_owned();
    }
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_active(character) {
                push_escaped(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        push_escaped(&mut text, chunk.invalid());
    }
    text
}

/// A path, made [`printable`].
pub fn path(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Adds each of `bytes` as `\xNN`.
pub fn push_escaped(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

/// An offset in a function, as a site spells it: `+0x1c`.
pub fn offset_text(offset: i64) -> String {
    format!("{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}

/// Two digits for each byte.
pub fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

/// The hexadecimal number at the start of a line, and what follows the blanks after it.
pub fn leading_hexadecimal(line: &[u8]) -> Option<(u64, &[u8])> {
    let line = line.strip_prefix(b"0x").or(line.strip_prefix(b"0X")).unwrap_or(line);
    let mut number = 0u64;
    for (length, &byte) in line.iter().enumerate() {
        let Some(digit) = char::from(byte).to_digit(16) else {
            let is_whole = length > 0 && byte.is_ascii_whitespace();
            return is_whole.then(|| (number, line[length..].trim_ascii_start()));
        };
        number = number.checked_mul(16)? | u64::from(digit);
    }
    None
}
