// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The YJIT of 3.1, which is for x86-64 alone. It links a frame first, and then fills it in.

use runwind_steps::{Expression, Routine, Variable};

use super::layout::{fiber, Version};

/// The register that its code has the fiber in.
const R12: u16 = 12;
/// The last six bytes of what links a frame, and the bytes of code after which the frame is whole:
/// for a method in Ruby, and for one in C.
const LINKS: [(u64, u64); 2] = [(0x1024_6c89_4d40, 66), (0x4010_246c_8349, 48)];
/// The interpreter's own code lies this close to its load address.
const OWN_CODE_REACH: u64 = 8 << 20;

/// Moves `innermost` to its caller if the thread is filling it in.
pub(super) fn skip_unfilled_frame(steps: &mut Routine, innermost: Variable) {
    let [distance, bytes] = steps.variables();
    let [done] = steps.labels();
    let pc = Expression::program_counter;
    steps.jump_if((pc() - Expression::here()).is_below(OWN_CODE_REACH), done);
    steps.jump_unless(
        Expression::register(R12).word(fiber::FRAME).equals(innermost).or_zero(),
        done,
    );
    steps.repeat_while(distance.get().is_below(LINKS[0].1), |steps| {
        steps.set(bytes, (pc() - distance - 8).word(0).or_zero() >> 16);
        for (link, reach) in LINKS {
            steps.when(bytes.get().equals(link) & distance.get().is_below(reach), |steps| {
                steps.set(innermost, innermost.get() + Version::V3_1.frame_size());
                steps.jump(done);
            });
        }
        steps.set(distance, distance.get() + 1);
    });
    steps.place(done);
}
