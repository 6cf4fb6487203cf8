// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sections, byte by byte. No encoder had a part in them.

use runwind_core::address::SectionOffset;
use runwind_core::rule::Rule;
use runwind_core::sframe::{Error, Section};

/// The bytes of a listing in hexadecimal, in which `#` starts a comment.
pub fn bytes(listing: &str) -> Vec<u8> {
    let code = listing.lines().map(|line| line.split('#').next().unwrap());
    let digits: Vec<_> = code.flat_map(str::chars).filter(|digit| !digit.is_whitespace()).collect();
    assert_eq!(digits.len() % 2, 0);
    digits.chunks(2).map(|pair| u8::from_str_radix(&String::from_iter(pair), 16).unwrap()).collect()
}

pub fn find(section: &[u8], code: i64) -> Result<Option<Rule>, Error> {
    Section::parse(section)?.find(SectionOffset(code))
}

pub const V1: &str = "
    e2de 01 01  03 00 f8 00                      # sorted, x86-64, RA at cfa-8
    02000000 05000000 11000000 00000000 22000000 # functions, rows, size of rows, two offsets
    00f0ffff 20000000 00000000 03000000 00       # at -0x1000, 32 bytes
    00010000 40000000 0b000000 02000000 10       # at 0x100, 64 bytes, PCMASK
    00 03 08   01 05 10 f0   04 04 10 f0         # sp+8; sp+16, FP at -16; fp+16, FP at -16
    00 03 08   0b 03 10";

/// The functions of [`V1`], with starts measured from the section.
pub const V2: &str = "
    e2de 02 01  03 00 f8 00
    02000000 05000000 11000000 00000000 28000000
    00f0ffff 20000000 00000000 03000000 00 00 0000
    00010000 40000000 0b000000 02000000 10 10 0000
    00 03 08   01 05 10 f0   04 04 10 f0
    00 03 08   0b 03 10";

/// The same, with an auxiliary header and starts measured from their own fields.
pub const V2_PC_RELATIVE: &str = "
    e2de 02 05  03 00 f8 04
    02000000 05000000 11000000 00000000 28000000
    aabbccdd
    e0efffff 20000000 00000000 03000000 00 00 0000 # this field is at 0x20
    cc000000 40000000 0b000000 02000000 10 10 0000 # and this at 0x34
    00 03 08   01 05 10 f0   04 04 10 f0
    00 03 08   0b 03 10";

/// The same again, not sorted, and with the rows before the index.
pub const V3_UNSORTED: &str = "
    e2de 03 00  03 00 f8 00
    02000000 05000000 1b000000 1b000000 00000000
    0300 00 00 00   00 03 08   01 05 10 f0   04 04 10 f0
    0200 10 00 10   00 03 08   0b 03 10
    0001000000000000 40000000 10000000
    00f0ffffffffffff 20000000 00000000";

pub const V3_SPECIAL: &str = "
    e2de 03 05  03 00 f8 00
    05000000 07000000 37000000 00000000 50000000
    e400000001000000 10000000 00000000           # at 0x1_0000_0100
    e400000001000000 10000000 1d000000           # 0x110
    e400000001000000 10000000 25000000           # 0x120
    e400000001000000 10000000 2a000000           # 0x130
    e400000001000000 10000000 2f000000           # 0x140
    0400 00 01 00                                # flexible
    00 04 51 00                                  # cfa = r10
    04 0a 33 f8 00 33 00                         # cfa = *(fp-8), padding, FP = *fp
    08 0c 39 08 81 00 02 f0                      # cfa = sp+8, RA = r16, FP = *(cfa-16)
    0c 00 ff ff ff                               # no words, then bytes that belong to no row
    0100 80 00 00   00 03 20                     # a signal frame
    0000 00 00 00                                # no rows: outermost
    0000 80 00 00                                # a signal frame without rows
    0100 00 00 00   02 03 08                     # its first row starts late";

pub const AARCH64_BIG: &str = "
    dee2 03 01  01 00 00 00
    00000001 00000003 00000017 00000000 00000010
    0000000000001000 00000400 00000000
    0003 21 00 00                                # key B, starts of two bytes
    0000 03 00                                   # sp+0
    0004 83 00                                   # RA is signed
    0108 a6 0120 fee8 fee0   00                  # fp+288, RA at -280, FP at -288";

pub const S390X_V2: &str = "
    dee2 02 01  04 00 00 00
    00000001 00000004 00000012 00000000 00000014
    00001000 00000040 00000000 00000004 00 00 0000
    00 03 00                                     # sp+160
    06 07 14 d0 b8                               # sp+320, RA at -48, FP at -72
    0c 06 00 00 b8                               # fp+160, padding, FP at -72
    12 07 00 21 23                               # RA in r16, FP in r17";

pub const WIDTHS: &str = "
    e2de 03 01  03 00 f8 00
    03000000 0a000000 51000000 00000000 30000000
    0000000000000000 00010000 00000000
    0010000000000000 00000100 10000000
    0000100000000000 ffffffff 2c000000
    0300 00 00 00   00 03 08   80 05 80 ff   ff 05 7f 80
    0400 01 00 00   0000 03 08   0080 25 0080 7fff   ff80 25 ff7f 0080   ffff 23 8000
    0300 02 00 00   00000000 03 08
                    00000100 45 00000080 ff7fffff   00000080 45 ffffff7f 00000080";

/// An uploaded table, which is no standard section.
pub const EXTENDED: &str = "
    e2de 03 41  03 00 f8 00
    01000000 03000000 20000000 00000000 10000000
    0001000000000000 10000000 00000000
    0300 00 01 00
    00 09 3f 28 00 08                            # cfa = *(sp+40) + 8
    04 2f 3f00 0800 0a00 00ff 0000 0200 e8ff     # cfa = *(sp+8*r9+8) - 256, FP = *(cfa-24)
    08 05 39 08   00                             # cfa = sp+8";

pub const SHORT_ROWS: &str = "
    e2de 03 41  03 00 f8 00
    01000000 06000000 18000000 00000000 10000000
    0001000000000000 10000000 00000000
    0600 00 00 00
    00 03 08   01 61                             # sp+8; sp+16
    02 25 0001 f0ff                              # sp+256, FP at -16
    03 6f   04 70   05 60   0000                 # the same with sp+376, sp+128 and sp+256";

pub const ALL: [&str; 8] =
    [V1, V2, V2_PC_RELATIVE, V3_UNSORTED, V3_SPECIAL, AARCH64_BIG, S390X_V2, WIDTHS];
