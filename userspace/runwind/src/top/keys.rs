// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the bytes from a terminal ask for.

const ESCAPE: u8 = 0x1b;
const CTRL_C: u8 = 0x03;
const CTRL_Z: u8 = 0x1a;
const CTRL_BACKSLASH: u8 = 0x1c;
const BACKSPACE: u8 = 0x7f;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Up,
    Down,
    PageUp,
    PageDown,
    Callers,
    Back,
    Sort,
    Group,
    Pause,
    Suspend,
    Quit,
}

/// Skips what means nothing here. termion's parser is not used, as a cut sequence makes it panic.
pub fn parse(mut bytes: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    while !bytes.is_empty() {
        let length = match bytes {
            [ESCAPE, b'[' | b'O', rest @ ..] => {
                let last = rest.iter().position(|byte| (b'@'..=b'~').contains(byte));
                last.map_or(bytes.len(), |last| last + 3)
            }
            _ => 1,
        };
        let (sequence, rest) = bytes.split_at(length);
        keys.extend(key(sequence));
        bytes = rest;
    }
    keys
}

fn key(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        [ESCAPE, _, b'A'] | b"k" => Key::Up,
        [ESCAPE, _, b'B'] | b"j" => Key::Down,
        b"\x1b[5~" => Key::PageUp,
        b"\x1b[6~" => Key::PageDown,
        [ESCAPE, _, b'C'] | b"\r" | b"\n" => Key::Callers,
        [ESCAPE, _, b'D'] | [ESCAPE | BACKSPACE] => Key::Back,
        b"s" => Key::Sort,
        b"g" => Key::Group,
        b" " => Key::Pause,
        [CTRL_Z] => Key::Suspend,
        b"q" | [CTRL_C | CTRL_BACKSLASH] => Key::Quit,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_told_from_letters() {
        assert_eq!(
            parse(b"\x1b[A\x1bOB\x1b[6~s\x1b"),
            [Key::Up, Key::Down, Key::PageDown, Key::Sort, Key::Back]
        );
        assert_eq!(parse(b"\x1b[1;5q\xffg\x1b[1;"), [Key::Group]);
    }
}
