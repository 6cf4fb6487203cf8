// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The way in and out for other kernel code, as include/rust_unwind_stack.h declares it.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::{rcu, Arc, ArcBorrow};
use kernel::time::{delay::fsleep, Delta};

use super::per_cpu::PerCpu;
use crate::glue::{self, rust_unwind_work};

use glue::ru_build_id_frame as BuildIdFrame;
pub(crate) use glue::ru_caller_context as Context;

const CANCEL_PAUSE: Delta = Delta::from_micros(320);
/// `enum bpf_stack_build_id_status`.
const HAS_BUILD_ID: i32 = 1;
const HAS_ADDRESS: i32 = 2;

/// A build ID, padded with zeros.
pub(crate) type BuildId = [u8; 20];

/// A user stack, in both the forms that callers get.
pub(crate) struct Stack {
    addresses: KVVec<u64>,
    build_ids: KVVec<BuildIdFrame>,
    pub(crate) end: u32,
}

impl Stack {
    pub(crate) fn empty(end: u32) -> Self {
        Self { addresses: KVVec::new(), build_ids: KVVec::new(), end }
    }

    /// A stack with room for `depth` frames. Sleeps.
    pub(crate) fn with_room(depth: usize, end: u32) -> Result<Self> {
        let flags = super::uncharged();
        let addresses = KVVec::with_capacity(depth, flags)?;
        Ok(Self { addresses, build_ids: KVVec::with_capacity(depth, flags)?, end })
    }

    /// The same frames, with `end` for a reason. Sleeps.
    pub(crate) fn copy(&self, end: u32) -> Result<Self> {
        let (mut copy, flags) = (Self::empty(end), super::uncharged());
        copy.addresses.extend_from_slice(&self.addresses, flags)?;
        copy.build_ids.extend_from_slice(&self.build_ids, flags)?;
        Ok(copy)
    }

    /// Adds a caller, with its file's build ID and its offset there if those are known.
    pub(crate) fn push(&mut self, address: u64, in_file: Option<(BuildId, u64)>) -> Result {
        let (status, (build_id, offset_or_address)) =
            in_file.map_or((HAS_ADDRESS, (BuildId::default(), address)), |at| (HAS_BUILD_ID, at));
        let frame = BuildIdFrame { status, build_id, offset_or_address };
        self.build_ids.push_within_capacity(frame).map_err(|_| ENOMEM)?;
        self.addresses.push_within_capacity(address).map_err(|_| ENOMEM)
    }

    /// The memory that one frame takes.
    pub(crate) const FRAME_SIZE: usize = size_of::<u64>() + size_of::<BuildIdFrame>();

    fn shown(&self, Receipt { cookie, pid, tid }: Receipt) -> glue::ru_stack {
        let depth = self.addresses.len().min(self.build_ids.len()) as u32;
        let (addresses, build_ids) = (self.addresses.as_ptr(), self.build_ids.as_ptr());
        glue::ru_stack { cookie, addresses, build_ids, depth, end: self.end, pid, tid }
    }
}

/// Which request a stack answers. The numbers are global.
#[derive(Clone, Copy, Default)]
pub(crate) struct Receipt {
    pub(crate) cookie: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

/// A caller's callback.
///
/// # Invariants
///
/// `work` is valid until [`Callback::cancel`] has returned.
pub(crate) struct Callback {
    work: *mut rust_unwind_work,
    /// Both are `SeqCst`: either a call sees the flag, or `cancel` sees its count.
    is_cancelled: AtomicBool,
    /// The calls that began on each CPU, and have not ended.
    running: PerCpu<AtomicU32>,
}

// SAFETY: The interface says that any thread may call a callback, and several at once.
unsafe impl Send for Callback {}
// SAFETY: As above.
unsafe impl Sync for Callback {}

impl Callback {
    /// Does nothing once it has been cancelled. Sleeps.
    pub(crate) fn call(&self, receipt: Receipt, stack: &Stack) {
        let Some(running) = self.running.here() else { return };
        running.fetch_add(1, SeqCst);
        if !self.is_cancelled.load(SeqCst) {
            // SAFETY: `cancel` sets the flag and then waits for the count, so by the invariant the
            // work is valid. Both arrays have `depth` entries, and outlast the call.
            unsafe { glue::ru_caller_call(self.work, &stack.shown(receipt)) };
        }
        running.fetch_sub(1, SeqCst);
    }

    /// It waits for no other caller's callback, which may need a lock that this caller holds.
    fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
        for running in self.running.iter() {
            while running.load(SeqCst) != 0 {
                fsleep(CANCEL_PAUSE);
            }
        }
    }
}

/// What stands behind one `struct rust_unwind_work`.
pub(crate) trait Subscriber: Send + Sync + Sized + 'static {
    /// Sleeps.
    fn new(callback: Callback) -> Result<Arc<Self>>;

    fn callback(&self) -> &Callback;

    /// The cookie of the current thread's stack, and whether that was asked for already. Any context,
    /// with preemption off.
    fn request(&self, context: Context) -> Result<(u64, bool)>;

    /// No request runs any more, and no callback. Sleeps.
    fn close(this: &Arc<Self>);

    /// The current thread's stack, of at most `depth` frames. With a cookie that is not 0, a better
    /// one will come to `listener`. Sleeps.
    fn walk(depth: u32, listener: impl Fn() -> Option<Arc<Self>>) -> Result<(Stack, u64)>;
}

/// Other code can call in only while the module is live, so there is nothing to undo.
///
/// # Safety
///
/// Call it once, from the module's init.
pub(crate) unsafe fn register<S: Subscriber>() {
    let ops = glue::ru_caller_ops {
        subscribe: Some(subscribe::<S>),
        request: Some(request::<S>),
        unsubscribe: Some(unsubscribe::<S>),
        walk: Some(walk::<S>),
    };
    // SAFETY: The glue copies the operations, and calls each as it asks to be called. The kfuncs
    // may be registered during the module's init.
    let kfuncs = unsafe {
        glue::ru_callers_register(&ops);
        glue::ru_kfuncs_register()
    };
    // All else works without them, as when the module's BTF does not fit the running kernel.
    if let Err(error) = to_result(kfuncs) {
        pr_warn!("BPF programs cannot call this module: {error:?}\n");
    }
}

/// # Safety
///
/// `work` is valid until [`unsubscribe`] has returned, and `subscriber` is writable.
unsafe extern "C" fn subscribe<S: Subscriber>(
    work: *mut rust_unwind_work,
    subscriber: *mut *mut c_void,
) -> c_int {
    // INVARIANT: `unsubscribe` cancels the callback.
    let callback = |running| Callback { work, is_cancelled: AtomicBool::new(false), running };
    match PerCpu::new().map(callback).and_then(S::new) {
        Ok(new) => {
            // SAFETY: The caller's promise.
            unsafe { *subscriber = new.into_raw().cast_mut().cast() };
            0
        }
        Err(error) => error.to_errno(),
    }
}

/// # Safety
///
/// `subscriber` is from [`subscribe`], and is not ended during the call. The others are valid.
unsafe extern "C" fn request<S: Subscriber>(
    subscriber: *mut c_void,
    context: *const Context,
    cookie: *mut u64,
) -> c_int {
    // SAFETY: The caller's promise.
    match unsafe { (*subscriber.cast::<S>()).request(*context) } {
        Ok((given, was_asked_for)) => {
            // SAFETY: The caller's promise.
            unsafe { *cookie = given };
            was_asked_for.into()
        }
        Err(error) => error.to_errno(),
    }
}

/// # Safety
///
/// `subscriber` is from [`subscribe`], and this is its last use.
unsafe extern "C" fn unsubscribe<S: Subscriber>(subscriber: *mut c_void) {
    // SAFETY: The caller's promise.
    let subscriber = unsafe { Arc::from_raw(subscriber.cast::<S>()) };
    subscriber.callback().cancel();
    S::close(&subscriber);
}

/// # Safety
///
/// `work` and `outcome` are valid, and `frames` has room for `capacity` of the chosen form.
unsafe extern "C" fn walk<S: Subscriber>(
    work: *mut rust_unwind_work,
    frames: *mut c_void,
    capacity: u32,
    has_build_ids: bool,
    outcome: *mut glue::ru_stack,
) -> c_int {
    let listener = || {
        let _rcu = rcu::read_lock();
        // SAFETY: A work holds its count of a subscriber until a grace period after it has let go.
        unsafe {
            let subscriber = glue::ru_caller_subscriber(work).cast::<S>();
            (!subscriber.is_null()).then(|| ArcBorrow::from_raw(subscriber).into())
        }
    };
    let (stack, cookie) = match S::walk(capacity, listener) {
        Ok(walked) => walked,
        Err(error) => return error.to_errno(),
    };
    let shown = stack.shown(Receipt { cookie, ..Receipt::default() });
    let depth = shown.depth.min(capacity);
    let (from, frame_size) = if has_build_ids {
        (shown.build_ids.cast::<u8>(), size_of::<BuildIdFrame>())
    } else {
        (shown.addresses.cast(), size_of::<u64>())
    };
    // SAFETY: Both arrays have `depth` frames, without padding. A program's need not be aligned.
    unsafe {
        frames.cast::<u8>().copy_from_nonoverlapping(from, frame_size.wrapping_mul(depth as usize));
        *outcome = glue::ru_stack { cookie, depth, end: shown.end, ..Default::default() };
    }
    0
}
