// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A progress bar, for work that turns out to be long.

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use runwind_collector::Collector;

use crate::terminal::{can_redraw, is_in_background};

/// Quicker work shows nothing.
const DELAY: Duration = Duration::from_millis(250);
const TEMPLATE: &str = "{msg} [{wide_bar}] {percent:>3}%";

/// Dropping it erases the bar.
pub struct Progress {
    bar: ProgressBar,
    /// When the bar is to appear, if it is yet to.
    appears: Option<Instant>,
}

impl Progress {
    pub fn new(title: &'static str) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> ")).with_message(title);
        Self { bar, appears: can_redraw().then(|| Instant::now() + DELAY) }
    }

    fn update(&mut self, done: u64, total: u64) {
        if self.appears.take_if(|time| *time <= Instant::now()).is_some() && !is_in_background() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        if !self.bar.is_hidden() {
            self.bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }

    /// Runs `work`, which converts call frame information.
    pub fn of_conversion<T>(work: impl FnOnce(runwind_elf::Progress) -> T) -> T {
        let mut progress = Self::new("converting");
        work(&mut |done, total| progress.update(done, total))
    }

    /// Gives the module the tables of programs that are about to be sampled.
    pub fn preload(collector: &Collector, programs: Vec<Option<PathBuf>>) {
        for program in programs {
            Self::of_conversion(|progress| collector.preload(program.as_deref(), progress));
        }
    }

    /// Follows the reading of `size` bytes from `input`.
    pub fn reading<R: Read>(self, input: R, size: u64) -> Reading<R> {
        Reading { input, done: 0, size, progress: self }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

pub struct Reading<R> {
    input: R,
    done: u64,
    size: u64,
    progress: Progress,
}

impl<R: Read> Read for Reading<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.done += count as u64;
        if self.done < self.size {
            self.progress.update(self.done, self.size);
        } else {
            self.progress = Progress { bar: ProgressBar::hidden(), appears: None };
        }
        Ok(count)
    }
}
