// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps from an address to its blob in the code cache, and through the frame of a compiled method.

use runwind_core::fetch::Space;
use runwind_steps::{Expression, Routine};

use super::layout::Part;
use super::routine::{is_in, Builder};
use super::scopes::NO_INDEX;

/// In a heap's map, a segment has its distance from an earlier one of its block, or this if it is free.
const FREE_SEGMENT: u64 = 0xff;
/// No frame has as many words. Blobs without a fixed frame have 0 or -1.
const FRAME_WORD_LIMIT: u64 = 1 << 20;

impl Builder<'_> {
    /// Sets `blob` to the one that holds `pc`.
    pub(super) fn find_blob(&self, steps: &mut Routine) {
        let Self { vm, pc, heap, blob, segment_shift, scratch: [segment, distance, ..], .. } =
            *self;
        steps.unless(is_in(pc, heap), |steps| self.find_heap(steps));
        steps.set(segment, (pc.get() - heap[0]) >> segment_shift);
        let read = || (self.segment_map.get() + segment).load(Space::User, 1);
        steps.set(distance, read());
        steps.repeat_while(distance, |steps| {
            steps.require(distance.get() ^ FREE_SEGMENT);
            steps.set(segment, segment.get() - distance);
            steps.set(distance, read());
        });
        steps.set(blob, heap[0].get() + (segment.get() << segment_shift));
        steps.require(self.number(blob, vm.cache.is_used, 1));
        steps.set(blob, blob.get() + vm.cache.block_header_size);
    }

    fn find_heap(&self, steps: &mut Routine) {
        let Self { vm, pc, heap: bounds, scratch: [heaps, index, heap, memory, _], .. } = *self;
        let ([low, high], [search]) = (vm.cache.committed, steps.labels());
        steps.set(heaps, self.variable(vm.cache.heaps));
        steps.set(index, self.number(heaps, vm.cache.heap_count, 4));
        steps.place(search);
        steps.require(index);
        steps.set(index, index.get() - 1);
        steps.set(heap, (self.word(heaps, vm.cache.heap_array) + index.get() * 8).word(0));
        steps.set(memory, self.address(heap, vm.cache.memory));
        steps.set(bounds[0], self.word(memory, low));
        steps.set(bounds[1], self.word(memory, high) - bounds[0]);
        steps.jump_unless(is_in(pc, bounds), search);
        steps.set(self.segment_map, self.word(self.address(heap, vm.cache.segment_map), low));
        steps.set(self.segment_shift, self.number(heap, vm.cache.segment_shift, 4));
    }

    /// 1 if the blob's name starts with the eight bytes of one of `names`, or else 0.
    pub(super) fn is_called(&self, names: &[&str; 2]) -> Expression {
        let start = || self.word(self.blob, self.vm.blob.name).word(0);
        let [one, other] = names.map(|name| {
            start().equals(u64::from_le_bytes(*name.as_bytes().first_chunk().expect("eight bytes")))
        });
        one | other
    }

    pub(super) fn part(&self, part: Part) -> Expression {
        match part {
            Part::Pointer(field) => self.word(self.blob, field),
            Part::Offset(field) => self.blob.get() + self.number(self.blob, field, 4),
            Part::Outside(data, field) => {
                self.word(self.blob, data) + self.number(self.blob, field, 4)
            }
        }
    }

    /// In bytes, with the return address.
    pub(super) fn frame_size(&self) -> Expression {
        self.number(self.blob, self.vm.blob.frame_words, 4) * 8
    }

    /// 1 if `size` is that of a fixed frame, or else 0.
    pub(super) fn is_frame_size(size: impl Into<Expression>) -> Expression {
        (size.into() - 1).is_below(8 * FRAME_WORD_LIMIT)
    }

    /// Sets the site and goes to the caller. It goes on at `site` unless that has a `number` already.
    pub(super) fn compiled_frame(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, blob, key, stamp, number, scratch: [size, ..], to, .. } = *self;
        let [whole, unknown, added] = steps.labels();
        steps.set(stamp, self.number(blob, vm.blob.compile_id, 4));
        steps.set(size, self.frame_size());
        steps.set(key, pc);
        steps.jump_unless(self.is_innermost, whole);
        self.leave_if_frame_is_open(steps, size);

        steps.place(whole);
        steps.require(Self::is_frame_size(size));
        let [plain, for_handles] = vm.blob.deoptimisers.map(|part| self.part(part).equals(pc));
        steps.when(plain | for_handles, |steps| {
            steps.set(key, (sp.get() + self.number(blob, vm.blob.original_pc, 4)).word(0));
        });
        self.leave_at(steps, sp.get() + size);
        steps.jump_if(self.is_innermost, unknown);
        steps.set(number, Expression::known_code(key, stamp));
        steps.jump_if(number, added);

        steps.place(unknown);
        self.find_scopes(steps);
        steps.jump(to.site);
        steps.place(added);
    }

    /// Makes the site the compiled method as a whole.
    pub(super) fn without_scopes(&self, steps: &mut Routine) {
        steps.set(self.method, self.word(self.blob, self.vm.blob.method));
        steps.set(self.bytecode_index, NO_INDEX);
        steps.set(self.scopes[0], 0);
        steps.set(self.scopes[1], 0);
        steps.set(self.is_innermost, 0);
    }

    /// Only calls and safepoints have a scope. Any other address in `key` gets those on both sides of
    /// it, and one key with all addresses between them.
    fn find_scopes(&self, steps: &mut Routine) {
        let Self { vm, key, scopes, scratch: [offset, first, count, half, site], .. } = *self;
        let (size, [done]) = (vm.blob.site_size, steps.labels());
        let scope = |site: Expression| self.number(site, vm.blob.site_scope, 4);
        self.without_scopes(steps);
        steps.set(offset, key.get() - self.part(vm.blob.code));
        // The first and the last entry only bound the others. A native method has none.
        steps.set(first, self.part(vm.blob.sites[0]) + size);
        steps.set(count, self.part(vm.blob.sites[1]));
        steps.jump_unless(first.get().is_below(count), done);
        steps.set(count, ((count.get() - first) >> u64::from(size.ilog2())) - 1);
        steps.repeat_while(count, |steps| {
            steps.set(half, count.get() >> 1);
            steps.set(site, first.get() + half.get() * size);
            steps.when(self.number(site, vm.blob.site_pc, 4).is_below(offset), |steps| {
                steps.set(first, site.get() + size);
                steps.set(half, count.get() - half - 1);
            });
            steps.set(count, half);
        });
        steps.set(scopes[0], scope(first.get()));
        steps.jump_unless(self.number(first, vm.blob.site_pc, 4) ^ offset, done);
        steps.set(key, first);
        steps.when(scopes[0], |steps| steps.set(scopes[1], scope(first.get() - size)));
        steps.unless(scopes[1], |steps| steps.set(scopes[0], 0));
        steps.place(done);
    }
}
