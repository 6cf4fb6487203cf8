// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples of CPU time.
//!
//! Each CPU has an hrtimer that runs only while a thread of the scope is on that CPU, and keeps the
//! rest of its period for the next one. So threads that live less than a period get their share,
//! which perf's inherited timers do not give them, and other programs are not interrupted. For
//! the whole machine the timers always run, so a context switch costs nothing.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::scope::{Scope, Target};
use crate::limits;
use crate::record::pace::Pace;
use crate::record::{Kind, Origin, Recorder, Sample};
use crate::sys::cpu_timer::{self, CpuTimers};
use crate::sys::interrupt::{self, Interrupted};
use crate::sys::per_cpu::PerCpu;
use crate::sys::task::Thread;
use crate::sys::tracepoint::{self, Hooks, Traced, Tracepoint};
use crate::sys::{self, charged};

const STOPPED: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Settings {
    /// The time between samples, in nanoseconds.
    pub(crate) period: u64,
    /// With an id, each record carries that and the period.
    pub(crate) id: Option<u32>,
    pub(crate) exclude_user: bool,
    pub(crate) exclude_kernel: bool,
}

/// Only its own CPU touches a countdown, with interrupts off.
#[derive(Default)]
struct Countdown {
    /// When the period ends, or [`STOPPED`].
    due: AtomicU64,
    /// The rest of the period, while the timer is stopped.
    left: AtomicU64,
    pace: Pace,
}

struct Ticker {
    settings: Settings,
    scope: Scope,
    cpus: PerCpu<Countdown>,
    recorder: Arc<Recorder>,
}

impl Ticker {
    /// Begins the next period, if the running one has ended. Returns whether it had.
    #[inline(always)]
    fn advance(&self, countdown: &Countdown, now: u64) -> bool {
        let (due, period) = (countdown.due.load(Relaxed), self.settings.period);
        let Some(late) = now.checked_sub(due).filter(|_| due != STOPPED) else {
            return false;
        };
        let mut next = due.saturating_add(period);
        if late >= period {
            let missed = late.checked_div(period).unwrap_or(0);
            next = next.saturating_add(missed.saturating_mul(period));
            let current = current!();
            let is_wanted = !Thread(current).is_idle() && self.wants(Thread(current));
            if let Some(own) = self.recorder.counters.cpus.here().filter(|_| is_wanted) {
                own.periods_missed.add(missed);
            }
        }
        countdown.due.store(next, Relaxed);
        true
    }

    #[inline(always)]
    fn wants(&self, thread: Thread<'_>) -> bool {
        self.scope.has(thread) && self.recorder.admits(thread)
    }

    /// The sample for a period that has ended at `now`, unless it is left to a later one.
    #[inline(always)]
    fn sample<'a>(
        &self,
        countdown: &Countdown,
        thread: Thread<'a>,
        now: u64,
    ) -> Option<Sample<'a>> {
        let Settings { period, id, .. } = self.settings;
        let kind = match (id, self.recorder.pace(&countdown.pace, period, period)?) {
            (Some(id), count) => Kind::Events { id, count },
            (None, length) if length == period => Kind::Plain,
            (None, length) => Kind::Periods { length },
        };
        Some(Sample { is_paced: true, ..Sample::new(thread, now, &[], kind) })
    }

    /// No timer can interrupt a device's handler, so a period that ends there is sampled after it.
    fn sample_irq_handler(&self, handler: tracepoint::IrqHandler) {
        let (Some(countdown), current, now) = (self.cpus.here(), current!(), sys::now()) else {
            return;
        };
        if self.settings.exclude_kernel
            || !self.advance(countdown, now)
            || !self.wants(Thread(current))
        {
            return;
        }
        if let Some(sample) = self.sample(countdown, Thread(current), now) {
            let mut buffer = [0; limits::KERNEL_DEPTH];
            let kernel = handler.kernel_stack(&mut buffer);
            self.recorder.record_any(Origin::Timer, &Sample { kernel, ..sample });
        }
    }
}

impl cpu_timer::Handler for Ticker {
    fn expire(&self, interrupted: &Interrupted<'_>) -> Option<u64> {
        let countdown = self.cpus.here()?;
        let Settings { exclude_user, exclude_kernel, .. } = self.settings;
        let is_excluded = if interrupted.in_user_mode() { exclude_user } else { exclude_kernel };
        let (current, now) = (current!(), sys::now());
        if self.advance(countdown, now)
            && !is_excluded
            && !interrupted.is_idle()
            && self.wants(Thread(current))
        {
            if let Some(sample) = self.sample(countdown, Thread(current), now) {
                self.recorder.record_interrupt(Origin::Timer, interrupted, sample);
            }
        }
        Some(countdown.due.load(Relaxed)).filter(|&due| due != STOPPED)
    }
}

impl CpuTimers<Ticker> {
    /// Starts or stops this CPU's timer, for the thread that runs next. Interrupts are off.
    fn switch_to(&self, next: Thread<'_>) {
        let (ticker, cpu) = (self.handler(), sys::cpu());
        let Some(countdown) = ticker.cpus.of(cpu) else { return };
        let due = countdown.due.load(Relaxed);
        let should_run = ticker.scope.follows(next) && ticker.recorder.admits_cpu(cpu);
        if should_run && (due == STOPPED || !self.runs_here()) {
            let due = sys::now().saturating_add(countdown.left.load(Relaxed));
            countdown.due.store(due, Relaxed);
            self.start_here(due);
        } else if !should_run && due != STOPPED {
            countdown.left.store(due.saturating_sub(sys::now()), Relaxed);
            countdown.due.store(STOPPED, Relaxed);
            self.stop_here();
        }
    }
}

impl tracepoint::Handler for CpuTimers<Ticker> {
    fn hit(&self, traced: Traced<'_>) {
        match traced {
            Traced::SwitchTo(next) => self.switch_to(next),
            Traced::CpuOnline => self.switch_to(Thread(current!())),
            Traced::IrqHandlerExit(handler) => self.handler().sample_irq_handler(handler),
            _ => {}
        }
    }
}

/// Dropping it stops the sampling. Sleeping contexts only.
pub(super) struct Clock(Hooks<CpuTimers<Ticker>>);

impl Clock {
    /// A clock for `target`.
    pub(super) fn new(
        recorder: &Arc<Recorder>,
        settings: Settings,
        target: &Target,
    ) -> Result<Self> {
        let cpus = PerCpu::<Countdown>::new()?;
        // With whole first periods, a short run would lose half a sample on each CPU.
        let mut random = sys::now();
        for countdown in cpus.iter() {
            random = random.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
            countdown.left.store(random.checked_rem(settings.period).unwrap_or(0), Relaxed);
        }
        let ticker =
            Ticker { settings, scope: Scope::new(false), cpus, recorder: recorder.clone() };
        let tracepoints: &[_] = match target {
            Target::Everything => &[Tracepoint::CpuOnline, Tracepoint::IrqHandlerExit],
            Target::Thread(..) => &[Tracepoint::Switch],
        };
        let clock = Self(Hooks::new(Arc::new(CpuTimers::new(ticker)?, charged())?, tracepoints)?);
        clock.add(target)?;
        Ok(clock)
    }

    fn ticker(&self) -> &Ticker {
        self.0.handler().handler()
    }

    pub(super) fn settings(&self) -> Settings {
        self.ticker().settings
    }

    pub(super) fn overlaps(&self, target: &Target) -> bool {
        self.ticker().scope.overlaps(target)
    }

    pub(super) fn add(&self, target: &Target) -> Result {
        let (timers, ticker) = (self.0.handler(), self.ticker());
        ticker.scope.add(target, &ticker.recorder)?;
        // A thread that is running already may not switch for a long time.
        let start_on = |cpu| interrupt::call_on(cpu, |_| timers.switch_to(Thread(current!())));
        match target {
            Target::Everything => (0..nr_cpu_ids()).for_each(start_on),
            Target::Thread(task, _) if Thread(task).is_asleep() => {}
            Target::Thread(task, _) => start_on(Thread(task).cpu()),
        }
        Ok(())
    }
}
