// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One caller's requests, from any context to the walk on the thread's way back to user mode.

use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow};

use super::server::Recipient;
use super::{Service, Walked};
use crate::record::pending::{Pending, PendingWalks};
use crate::record::reentry::{self, rule::Verdict, Walking};
use crate::sys::caller::{self, Callback, Context, Receipt, Stack};
use crate::sys::task::Thread;
use crate::sys::task_work::Owner;
use crate::sys::unload::ModuleRef;
use crate::sys::{charged, sched};
use crate::uapi;

pub(super) struct Subscriber {
    callback: Callback,
    pending: PendingWalks<Self>,
    module: ModuleRef,
}

fn receipt(thread: Thread<'_>, cookie: u64) -> Receipt {
    Receipt { cookie, pid: thread.global_pid(), tid: thread.global_tid() }
}

impl caller::Subscriber for Subscriber {
    fn new(callback: Callback) -> Result<Arc<Self>> {
        let subscriber = Self { callback, pending: PendingWalks::new()?, module: ModuleRef::new() };
        Ok(Arc::new(subscriber, charged())?)
    }

    fn callback(&self) -> &Callback {
        &self.callback
    }

    fn request(&self, context: Context) -> Result<(u64, bool)> {
        let origin = reentry::caller_origin(context.are_interrupts_off);
        match reentry::judge(origin, || self.pending.of_current()) {
            Verdict::Share(pending) => Ok((pending.cookie(), true)),
            Verdict::Queue { generation } => {
                let cookie = Service::get(&self.module).cookies.next();
                let may_wait_long = !context.has_interrupted_user_mode;
                self.pending.queue(self, cookie, generation, may_wait_long).ok_or(ENOSPC)?;
                Ok((cookie, false))
            }
            Verdict::NoUserStack => Err(ESRCH),
            Verdict::Ignore | Verdict::NotReached | Verdict::WalkNow => Err(EBUSY),
        }
    }

    fn close(this: &Arc<Self>) {
        this.pending.cancel_all(this);
    }

    fn walk(depth: u32, listener: impl Fn() -> Option<Arc<Self>>) -> Result<(Stack, u64)> {
        if !reentry::has_user_stack() {
            return Err(ESRCH);
        }
        let _walking = Walking::begin_outermost().ok_or(EBUSY)?;
        // SAFETY: Only a BPF program calls this, and it holds the module of each of its kfuncs.
        let service = unsafe { Service::get_unchecked() };
        let (current, mut cookie) = (current!(), 0);
        let Walked { stack, is_handed_off } = service.walk(depth, || {
            let listener = listener()?;
            cookie = service.cookies.next();
            Some(Recipient(listener, receipt(Thread(current), cookie)))
        });
        Ok((stack, if is_handed_off { cookie } else { 0 }))
    }
}

// SAFETY: `new` makes a subscriber in an `Arc`, and it holds the module. The work is in the heap
// memory of `pending`, which is never resized. Only `request` queues it, and the caller's work,
// which holds a count, waits for all of those and then calls `close`.
unsafe impl Owner for Subscriber {
    type Data = Pending;

    fn run(this: ArcBorrow<'_, Self>, pending: &Pending, runner: u64) {
        let _walking = Walking::begin(pending.generation());
        let current = current!();
        let receipt = receipt(Thread(current), pending.cookie());
        let unanswered = if pending.is_of_program_in(Thread(current)) {
            let recipient = || {
                // No request may share a cookie whose answer has come already.
                pending.close();
                Some(Recipient(this.into(), receipt))
            };
            let walked = Service::get(&this.module).walk(u32::MAX, recipient);
            (!walked.is_handed_off).then_some(walked.stack)
        } else {
            Some(Stack::empty(uapi::RUST_UNWIND_END_NO_USER_STACK))
        };
        pending.close();
        if let Some(stack) = unanswered {
            this.callback.call(receipt, &stack);
        }
        // The callback may have woken its reader. Later, that switch could ask for another walk.
        sched::yield_if_due();
        reentry::note_walk(runner);
    }
}
