// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind top`.

mod keys;
mod screen;
mod view;

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{ensure, Result};
use clap::value_parser;
use runwind_elf::TableCache;
use runwind_profile::{Context, Interval, Metadata, Sample, Scratch, Summary, Tables};
use runwind_recorder::{LiveView, Sink};

use crate::console::Console;
use crate::output_options::DetailOptions;
use crate::progress::Progress;
use crate::record::MeasureOptions;
use crate::target_options::TargetOptions;
use crate::walk_options::WalkOptions;
use keys::Key;
use screen::Screen;
use view::View;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind top -a
  runwind top -p 1234 --window 30
  runwind top --off-cpu -G system.slice/nginx.service")]
pub struct Args {
    #[command(flatten)]
    measure: MeasureOptions,
    /// Show the shares of so many seconds, up to 60
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u8).range(1..=60))]
    window: u8,
    #[command(flatten)]
    detail: DetailOptions,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(Args { measure, window, detail, walk, targets }: Args) -> Result<ExitCode> {
    ensure!(Screen::is_possible(), "top needs a terminal; without one, use record and report");
    let (measure, mut targets) = (measure.measure()?, targets.find()?);
    anyhow::ensure!(
        measure.running.len() <= 1,
        "top shows one event; `runwind record` takes several"
    );
    targets.reserve_terminal();
    let mut collector = walk.open(Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    measure.prepare(&mut collector, true);
    Progress::preload(&collector, targets.programs());
    targets.preload_libraries(&collector);
    let description = measure.description().with_target(&targets.text());
    let scratch = Scratch::default();
    let top = Top {
        view: View::new(&description, window.into()),
        interval: Interval::new(&scratch),
        scratch,
        metadata: Metadata {
            description: description.clone(),
            detail: detail.detail(),
            ..Metadata::default()
        },
        due: Instant::now() + INTERVAL,
        screen: None,
        is_stale: true,
    };
    let mut console = Console::default();
    let probes = measure.probes(collector.session(), &targets, &mut console)?;
    targets.start(collector.session(), measure.start(), &mut console)?;
    let hits = probes.map(|probes| probes.attach(collector.session(), &mut console)).transpose()?;
    console.run(&targets, collector, measure.start(), Sink::live(description, Box::new(top), hits))
}

/// Connects the run, the view and the screen.
struct Top {
    metadata: Metadata,
    scratch: Scratch,
    interval: Interval,
    due: Instant,
    view: View,
    /// It is taken only once the run catches signals, so that none can leave it raw.
    screen: Option<Screen>,
    /// The view has changed since it was drawn.
    is_stale: bool,
}

impl LiveView for Top {
    fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        self.interval.add(tables, sample)
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    fn end_interval(&mut self, tables: &Tables, summary: &Summary) -> io::Result<()> {
        let ended = std::mem::replace(&mut self.interval, Interval::new(&self.scratch));
        self.view.add(ended.totals(Context { tables, metadata: &self.metadata })?, summary);
        (self.due, self.is_stale) = (Instant::now() + INTERVAL, true);
        Ok(())
    }

    fn respond(&mut self) -> io::Result<bool> {
        let mut screen = self.screen.take().map_or_else(Screen::enter, Ok)?;
        for key in screen.keys() {
            match key {
                Key::Quit => return Ok(false),
                Key::Suspend => screen = screen.suspend()?,
                key => self.view.press(key),
            }
            self.is_stale = true;
        }
        if std::mem::take(&mut self.is_stale) || screen.is_resized() {
            screen.draw(|frame| self.view.draw(frame))?;
        }
        self.screen = Some(screen);
        Ok(true)
    }
}
