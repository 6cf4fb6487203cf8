// SPDX-License-Identifier: GPL-2.0 OR MIT

//! framehop, with its cache and without allocation.

use anyhow::{Context, Result};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, MustNotAllocateDuringUnwind, Unwinder as _,
};
use runwind_elf::Blob;

use super::Unwinder;
use crate::object::Object;
use crate::sample::Sample;

pub struct Framehop {
    unwinder: UnwinderX86_64<Vec<u8>, MustNotAllocateDuringUnwind>,
    cache: CacheX86_64<MustNotAllocateDuringUnwind>,
    frames: Vec<u64>,
    misses_taken: u64,
}

fn module(object: &Object) -> Result<Module<Vec<u8>>> {
    let name = object.path.display().to_string();
    let sections = object.elf.eh_frame()?.zip(object.elf.eh_frame_hdr()?);
    let (frame, header) = sections.with_context(|| format!("{name} has no indexed .eh_frame"))?;
    let addresses = |blob: &Blob| Some(blob.address..blob.address + blob.bytes.len() as u64);
    let sections = ExplicitModuleSectionInfo {
        text_svma: Some(object.segment.addresses()),
        eh_frame_svma: addresses(&frame),
        eh_frame: Some(frame.bytes),
        eh_frame_hdr_svma: addresses(&header),
        eh_frame_hdr: Some(header.bytes),
        ..Default::default()
    };
    Ok(Module::new(name, object.code(), object.bias, sections))
}

impl Framehop {
    pub fn new(objects: &[Object], depth: usize) -> Result<Self> {
        let mut unwinder = UnwinderX86_64::new();
        for object in objects {
            unwinder.add_module(module(object)?);
        }
        Ok(Self { unwinder, cache: CacheX86_64::new_in(), frames: vec![0; depth], misses_taken: 0 })
    }
}

impl Unwinder for Framehop {
    fn name(&self) -> &'static str {
        "framehop"
    }

    fn unwind(&mut self, sample: &Sample) -> usize {
        let stack = sample.stack;
        let mut read = move |address| stack.word(address).ok_or(());
        let mut registers = UnwindRegsX86_64::new(sample.pc, sample.sp, sample.fp);
        let mut frame = FrameAddress::from_instruction_pointer(sample.pc);
        for (index, slot) in self.frames.iter_mut().enumerate() {
            *slot = frame.address();
            let next =
                self.unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read);
            match next.ok().flatten().and_then(FrameAddress::from_return_address) {
                Some(caller) => frame = caller,
                None => return index + 1,
            }
        }
        self.frames.len()
    }

    fn addresses(&self, depth: usize) -> Vec<u64> {
        self.frames[..depth].to_vec()
    }

    fn forget(&mut self) {
        (self.cache, self.misses_taken) = (CacheX86_64::new_in(), 0);
    }

    fn take_misses(&mut self) -> Option<u64> {
        let misses = self.cache.stats().misses();
        Some(misses - std::mem::replace(&mut self.misses_taken, misses))
    }
}
