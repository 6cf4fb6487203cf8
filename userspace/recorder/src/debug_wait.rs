// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The wait for debug information at the end of a run, which a download can make long.

use std::time::Duration;

use runwind_profile::Symbolizer;

use crate::{signals, Observer};

const SILENT_TIME: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(50);

/// Returns false if a signal cut the wait short. The one that ended the run does not count.
pub(crate) fn read_debug_info(symbolizer: &mut Symbolizer, observer: &mut dyn Observer) -> bool {
    let earlier_signals = signals::count();
    if symbolizer.read_debug_info(SILENT_TIME) {
        return true;
    }
    observer.awaiting_debug_info();
    let mut is_done = false;
    while !is_done && signals::count() == earlier_signals {
        is_done = symbolizer.read_debug_info(STEP);
    }
    is_done
}
