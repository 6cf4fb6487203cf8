// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CPU time that is easy to miss, again and again, beside a session that samples everything.

use super::{effort, figure, leaving_nothing, repeat_for};
use crate::ioctl::cpu_time::assert_short_lives_are_sampled;
use crate::record_cpu_time::{
    assert_long_call_has_its_stacks, assert_two_sessions_have_their_stacks,
};
use crate::support::*;

#[test]
#[ignore = "the suite has each of these once; scripts/stress runs it"]
fn short_lives_long_calls_and_replugged_cpus() {
    leaving_nothing(|_| {
        let mut always_on = Running::spawn(&mut runwind("record -a -F 19 --wall -o /dev/null"));
        let rounds = repeat_for(effort(1, 60), || {
            assert_short_lives_are_sampled("threads", 1000);
            assert_short_lives_are_sampled("children", 1000);
            assert_long_call_has_its_stacks();
            assert_two_sessions_have_their_stacks(500);
            #[cfg(target_arch = "x86_64")]
            crate::ioctl::cpu_time::assert_replugged_cpu_is_sampled();
        });
        figure("rounds of short lives, long calls, two sessions and a replugged CPU", rounds);
        always_on.signal(nix::sys::signal::Signal::SIGINT);
        always_on.wait().success();
    });
}
