// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ABI of rust_unwind.h, whose structures can be copied as bytes.

#[allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]
mod rust_unwind;

use kernel::transmute::{AsBytes, FromBytes};

pub(crate) use rust_unwind::*;

macro_rules! plain {
    ($($type:ident)*) => {$(
        // SAFETY: The header's structures hold only integers.
        unsafe impl FromBytes for $type {}
        // SAFETY: They have no padding: `make lint` compiles the header with -Wpadded.
        unsafe impl AsBytes for $type {}
    )*};
}

plain! {
    rust_unwind_answer rust_unwind_answered_frame rust_unwind_request rust_unwind_serve
    rust_unwind_code rust_unwind_described_range rust_unwind_description
    rust_unwind_interpreted rust_unwind_interpreter
    rust_unwind_config rust_unwind_counters rust_unwind_event rust_unwind_filter rust_unwind_forget
    rust_unwind_handoff rust_unwind_hijack rust_unwind_hit rust_unwind_info rust_unwind_location
    rust_unwind_mapping rust_unwind_object rust_unwind_poll rust_unwind_probe rust_unwind_range
    rust_unwind_read rust_unwind_record rust_unwind_retire rust_unwind_sample rust_unwind_section
    rust_unwind_segment rust_unwind_self rust_unwind_start rust_unwind_step rust_unwind_stop
    rust_unwind_sweep rust_unwind_thread rust_unwind_wait rust_unwind_waker rust_unwind_watch
    rust_unwind_weighted
}
