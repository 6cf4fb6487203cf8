// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A session that lends kernel callers its tables, and finishes the stacks that those cannot.

use core::ops::ControlFlow::{Break, Continue};

use kernel::mm::Mm;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};
use kernel::sync::{aref::ARef, new_mutex, Arc, Mutex};

use super::{Service, Subscriber, Walked};
use crate::record::Recorder;
use crate::sys::caller::{Receipt, Stack, Subscriber as _};
use crate::sys::counter::Usage;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::task::Thread;
use crate::sys::{charged, uncharged};
use crate::unwinder::addresses;
use crate::unwinder::budget::Charge;
use crate::{limits, uapi};

/// Who gets the answer to a hand-off.
pub(super) struct Recipient(pub(super) Arc<Subscriber>, pub(super) Receipt);

/// A hand-off that has no answer yet.
struct Awaited {
    /// Without one, the hand-off only tells the session which tables are missing.
    recipient: Option<Recipient>,
    /// The module's own frames, in case no answer comes.
    stack: Stack,
    _charge: Charge,
}

impl Awaited {
    fn deliver(&self, stack: &Stack) {
        if let Some(Recipient(subscriber, receipt)) = &self.recipient {
            subscriber.callback().call(*receipt, stack);
        }
    }
}

/// One of the places for a hand-off, until it is dropped or kept.
struct Place<'a>(&'a Usage);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.give_back(1);
    }
}

#[pin_data]
pub(crate) struct Server {
    recorder: Arc<Recorder>,
    /// The session's own process is never handed off, or each answer could cause another request.
    own_space: ARef<Mm>,
    places: Usage,
    /// By the cookie of its trace. There is no tree once the session is closed.
    #[pin]
    awaited: Mutex<Option<RBTree<u64, Awaited>>>,
}

impl Server {
    pub(crate) fn new(recorder: &Arc<Recorder>, own: &AddressSpace<'_>) -> Result<Arc<Self>> {
        let server = pin_init!(Self {
            recorder: recorder.clone(),
            own_space: own.grab(),
            places: Usage::new(),
            awaited <- new_mutex!(Some(RBTree::new())),
        });
        Arc::pin_init(server, charged())
    }

    pub(crate) fn start(this: &Arc<Self>) -> Result {
        Service::get(&this.recorder.module).providers.add(this)
    }

    /// What has been handed off can still be answered.
    pub(crate) fn stop(this: &Arc<Self>) {
        Service::get(&this.recorder.module).providers.remove(this);
    }

    /// Gives those who still wait the frames that the module had found.
    pub(crate) fn close(&self) {
        let unanswered = self.awaited.lock().take();
        for awaited in unanswered.iter().flat_map(RBTree::values) {
            awaited.deliver(&awaited.stack);
        }
    }

    /// Fails with ENOENT unless the hand-off with `cookie` is awaited. If there was no memory for
    /// the `stack`, the module's own frames stand in.
    pub(crate) fn answer(&self, cookie: u64, stack: Option<&Stack>) -> Result {
        let awaited = (*self.awaited.lock()).as_mut().and_then(|all| all.remove(&cookie));
        let mut awaited = awaited.ok_or(ENOENT)?;
        drop(Place(&self.places));
        awaited.stack.end = uapi::RUST_UNWIND_END_NO_ROOM;
        awaited.deliver(stack.unwrap_or(&awaited.stack));
        Ok(())
    }

    pub(super) fn walk(
        &self,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        depth: u32,
        recipient: impl FnOnce() -> Option<Recipient>,
    ) -> Result<Walked> {
        let recorder = &*self.recorder;
        let (stream, unwinder) = (recorder.stream().ok_or(ENOMEM)?, &recorder.unwinder);
        let (mut stack, mut handoff) = (Err(ENOMEM), None);
        unwinder.walk(thread, space, depth.min(stream.depth()), |walk, known, entries| {
            stack = addresses::stack(walk, known, walk.end);
            if !stream.hands_off(walk) || space.id() == mm::id(&self.own_space) {
                return None;
            }
            // The walk's own reason would blame the program for what a hand-off could finish.
            let found = stack.as_mut().ok()?;
            let end = core::mem::replace(&mut found.end, uapi::RUST_UNWIND_END_NO_ROOM);
            let room = self.make_room(found, walk.frames.len())?;
            let (cookie, request) = (stream.new_cookie(), Some(recorder.request(thread)));
            match stream.open_nested(unwinder, cookie, request, walk, known, entries, &|| ()) {
                Continue(round) => return Some(round),
                Break(trace) => handoff = trace.map(|trace| (trace, cookie, room, end)),
            }
            None
        })?;
        let Some((trace, cookie, (place, node, awaited), end)) = handoff else {
            return Ok(Walked { stack: stack?, is_handed_off: false });
        };

        let node = node.into_node(cookie, Awaited { recipient: recipient(), ..awaited });
        let refused = match &mut *self.awaited.lock() {
            Some(all) => all.insert(node),
            None => Some(node),
        };
        let is_handed_off = refused.is_none();
        if is_handed_off {
            core::mem::forget(place);
        }
        trace.commit(0, true);
        let mut stack = stack.unwrap_or(Stack::empty(end));
        stack.end = if is_handed_off { end } else { uapi::RUST_UNWIND_END_NO_AGENT };
        Ok(Walked { stack, is_handed_off })
    }

    /// Allocates all that waiting takes, since an open trace holds up the ring.
    fn make_room(
        &self,
        found: &Stack,
        depth: usize,
    ) -> Option<(Place<'_>, RBTreeNodeReservation<u64, Awaited>, Awaited)> {
        let place =
            self.places.try_take(1, limits::AWAITED_ANSWERS).then(|| Place(&self.places))?;
        let bytes = depth.saturating_mul(Stack::FRAME_SIZE).saturating_add(size_of::<Awaited>());
        let _charge = Charge::for_request(&self.recorder.unwinder.budget, bytes).ok()?;
        let node = RBTreeNodeReservation::new(uncharged()).ok()?;
        let stack = found.copy(uapi::RUST_UNWIND_END_NO_AGENT).ok()?;
        Some((place, node, Awaited { recipient: None, stack, _charge }))
    }
}
