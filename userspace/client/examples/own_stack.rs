// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints its own stack. This needs no privilege beyond opening the device.

use std::fs::File;

use runwind_client::{uapi, Segment, Session};
use runwind_elf::Elf;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Gives the module a table for each file that has code in this process.
fn describe_code(session: &Session) -> Result<()> {
    for line in std::fs::read_to_string("/proc/self/maps")?.lines() {
        let (Some(path), Some((start, _))) = (line.find('/'), line.split_once('-')) else {
            continue;
        };
        if !line.contains(" r-xp ") {
            continue;
        }
        let (object, _) = session.find_object(u64::from_str_radix(start, 16)?)?;
        let elf = Elf::open(File::open(&line[path..])?)?;
        let table = runwind_elf::convert(&elf)?;
        let mut segments = Vec::new();
        for code in elf.segments().iter().filter(|segment| segment.executable) {
            let (file_offset, size) = (code.file_offset, code.file_size);
            let section_offset = code.address.wrapping_sub(table.address) as i64;
            segments.push(Segment { file_offset, size, section_offset });
        }
        session.upload_table(object, &segments, &table.bytes)?;
        println!("object {object} is {}", &line[path..]);
    }
    Ok(())
}

fn main() -> Result<()> {
    let session = Session::open()?;
    describe_code(&session)?;
    let (frames, end) = session.unwind_self(64)?;
    for frame in frames {
        println!("object {}, offset {:#x}", frame.object, frame.offset);
    }
    println!("{}", if end == uapi::RUST_UNWIND_END_OUTERMOST { "complete" } else { "incomplete" });
    Ok(())
}
