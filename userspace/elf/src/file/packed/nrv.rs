// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The three compression methods that UPX takes from UCL.
//!
//! Each is a sequence of literal bytes and copies of earlier output. Flags and numbers are in a
//! stream of bits, whose 32-bit words lie among the bytes, each where its first bit is needed.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Nrv2b,
    Nrv2d,
    Nrv2e,
}

struct Input<'a> {
    bytes: &'a [u8],
    word: u32,
    bits_left: u32,
}

impl Input<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn bit(&mut self) -> Option<u32> {
        if self.bits_left == 0 {
            let (word, rest) = self.bytes.split_first_chunk()?;
            *self = Self { bytes: rest, word: u32::from_le_bytes(*word), bits_left: 32 };
        }
        self.bits_left -= 1;
        Some(self.word >> self.bits_left & 1)
    }

    /// `number` with one more bit at its end.
    fn append(&mut self, number: u32) -> Option<u32> {
        Some(number.checked_mul(2)? | self.bit()?)
    }

    /// A number from 2 on. Each of its bits, or of its `pairs` of bits, has a flag for the last.
    fn number(&mut self, pairs: bool) -> Option<u32> {
        let mut number = self.append(1)?;
        while self.bit()? == 0 {
            if pairs {
                number = self.append(number - 1)?;
            }
            number = self.append(number)?;
        }
        Some(number)
    }
}

impl Method {
    /// The `size` bytes that `bytes` stand for.
    pub(super) fn decompress(self, bytes: &[u8], size: usize) -> Option<Vec<u8>> {
        let mut input = Input { bytes, word: 0, bits_left: 0 };
        let (mut output, mut distance) = (Vec::new(), 1);
        while output.len() < size {
            if input.bit()? == 1 {
                output.push(input.byte()?);
                continue;
            }
            // The high part of the distance is 2 to repeat the last one.
            let first_length_bit = match input.number(self != Self::Nrv2b)?.checked_sub(3) {
                None => input.bit()?,
                Some(high) => {
                    let code = (high as usize) << 8 | usize::from(input.byte()?);
                    distance = 1 + if self == Self::Nrv2b { code } else { code >> 1 };
                    if self == Self::Nrv2b {
                        input.bit()?
                    } else {
                        !code as u32 & 1
                    }
                }
            };
            let far = if self == Self::Nrv2b { 0xd00 } else { 0x500 };
            let length = self.length(&mut input, first_length_bit)? + usize::from(distance > far);
            let start =
                output.len().checked_sub(distance).filter(|_| length <= size - output.len())?;
            // A copy may reach into what it writes.
            for index in start..start + length {
                output.push(output[index]);
            }
        }
        Some(output)
    }

    fn length(self, input: &mut Input, first_bit: u32) -> Option<usize> {
        let (short, long) = match self {
            Self::Nrv2e if first_bit == 1 => (1 + input.bit()?, 0),
            Self::Nrv2e if input.bit()? == 1 => (3 + input.bit()?, 0),
            Self::Nrv2e => (3, input.number(false)?),
            _ => match input.append(first_bit)? {
                0 => (2, input.number(false)?),
                short => (short, 0),
            },
        };
        Some(1 + short as usize + long as usize)
    }
}
