// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The options that ask something of a recording.

use runwind_profile::selection::{Criterion, Pattern, TimeRange};
use runwind_profile::{Arrangement, Grouping, Order, State};

use crate::choice::one_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Queries")]
pub struct QueryOptions {
    /// Keep the samples of these processes
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Keep the samples of these threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Keep the samples of threads with this name; repeat it for more
    #[arg(long, value_name = "NAME")]
    comm: Vec<String>,
    /// Keep the samples of this event or probe, as the summary names it; repeat it for more
    #[arg(short, long, value_name = "NAME")]
    event: Vec<String>,
    /// Keep the time that threads were in these states
    #[arg(long, value_delimiter = ',', value_parser = one_of(State::ALL, State::name))]
    state: Vec<State>,
    /// Keep this part of the recording, such as 2s..5s, -10m.. (ago), 09:30..09:45, or @512.004.. by the samples' clock
    #[arg(allow_hyphen_values = true)]
    #[arg(long, value_name = "START..END", value_parser = crate::time_range::parse)]
    time: Option<TimeRange>,
    /// Keep the samples with a matching function on the stack; repeat it for more
    #[arg(long, value_name = "REGEX")]
    focus: Vec<Pattern>,
    /// Leave out the samples with a matching function on the stack; repeat it for more
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<Pattern>,
    /// Show who calls FUNCTION: keep the stacks that have it, and end them there
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Put the largest first, by the samples in a function itself or with all that it calls
    #[arg(long, value_name = "COLUMN", value_parser = one_of(Order::ALL, Order::name))]
    sort: Option<Order>,
    /// Add samples up by thread, or by program, library and language
    #[arg(long, value_name = "BY", value_parser = one_of(Grouping::ALL, Grouping::name))]
    group: Option<Grouping>,
}

#[derive(Default)]
pub struct Query {
    pub criteria: Vec<Criterion>,
    pub arrangement: Arrangement,
}

impl From<QueryOptions> for Query {
    fn from(options: QueryOptions) -> Self {
        fn given<T>(values: Vec<T>) -> Option<Vec<T>> {
            (!values.is_empty()).then_some(values)
        }
        let shows_callers = options.callers.is_some();
        let criteria = [
            given(options.pid).map(Criterion::Pid),
            given(options.tid).map(Criterion::Tid),
            given(options.comm).map(Criterion::Comm),
            given(options.event).map(Criterion::Event),
            given(options.state).map(Criterion::State),
            options.time.map(Criterion::Time),
            given(options.focus).map(Criterion::Focus),
            given(options.ignore).map(Criterion::Ignore),
            // It cuts stacks, which the others must see whole.
            options.callers.map(Criterion::Callers),
        ];
        Self {
            criteria: criteria.into_iter().flatten().collect(),
            arrangement: Arrangement {
                order: options.sort,
                grouping: options.group,
                shows_callers,
            },
        }
    }
}

impl Query {
    /// Whether any sample may be left out or changed.
    pub fn changes_samples(&self) -> bool {
        !self.criteria.is_empty() || self.arrangement.grouping.is_some()
    }

    /// The value of `--time`.
    pub fn time(&self) -> Option<TimeRange> {
        self.criteria.iter().find_map(|criterion| match criterion {
            Criterion::Time(range) => Some(*range),
            _ => None,
        })
    }

    /// The options that do so, safe to print.
    pub fn text(&self) -> String {
        let grouping = self.arrangement.grouping.map(|by| format!("--group {}", by.name()));
        Vec::from_iter(self.criteria.iter().map(Criterion::to_string).chain(grouping)).join(" ")
    }
}
