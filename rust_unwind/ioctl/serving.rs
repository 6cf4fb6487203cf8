// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls by which a session serves other kernel code. Sleeping contexts only.

use kernel::prelude::*;

use super::argument::user_slice;
use super::Device;
use crate::service::Server;
use crate::sys::caller::{BuildId, Stack};
use crate::sys::mm::AddressSpace;
use crate::sys::perf::{self, Access};
use crate::{limits, uapi};

impl Device {
    pub(super) fn serve(&self, space: &AddressSpace<'_>) -> Result {
        self.open_stream()?;
        // A caller may ask in any thread.
        perf::allow(Access::AllCpus)?;
        if self.server.get().is_none() {
            self.server.set(Server::new(&self.recorder, space)?)?;
        }
        Server::start(self.server.get().ok_or(ENOMEM)?)
    }

    pub(super) fn answer(&self, answer: uapi::rust_unwind_answer) -> Result {
        self.require_admin()?;
        if answer.depth > limits::MAX_DEPTH {
            return Err(ERANGE);
        }
        let server = self.server.get().ok_or(ENOENT)?;
        let size =
            size_of::<uapi::rust_unwind_answered_frame>().wrapping_mul(answer.depth as usize);
        let mut frames = user_slice(answer.frames, size).reader();
        let Ok(mut stack) = Stack::with_room(answer.depth as usize, answer.end) else {
            return server.answer(answer.cookie, None);
        };
        for _ in 0..answer.depth {
            let frame: uapi::rust_unwind_answered_frame = frames.read()?;
            if frame.build_id_size as usize > size_of::<BuildId>() {
                return Err(EINVAL);
            }
            let in_file = (frame.build_id_size != 0).then_some((frame.build_id, frame.file_offset));
            stack.push(frame.address, in_file)?;
        }
        server.answer(answer.cookie, Some(&stack))
    }
}
