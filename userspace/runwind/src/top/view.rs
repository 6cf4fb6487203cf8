// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `top` shows of the latest intervals, and how keys change that.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, TableState};
use ratatui::Frame;
use runwind_profile::text::{percent, printable};
use runwind_profile::{Description, Order, Subject, Summary, Totals, Weights};

use super::keys::Key;

const HELP: &str = "q quit  s sort  g group  up/down select  enter callers  esc back  space pause";
const SHARE_WIDTH: u16 = 7;
const OBJECT_WIDTH: u16 = 20;

#[derive(Clone, PartialEq)]
enum Listing {
    Functions,
    Objects,
    Threads,
    Callers(Subject),
}

pub struct View {
    title: String,
    /// The first line of the run's summary.
    status: String,
    /// The oldest comes first.
    intervals: VecDeque<Totals>,
    most_intervals: usize,
    is_paused: bool,
    /// Intervals have been missed, so the next does not follow those that are kept.
    has_gap: bool,
    listing: Listing,
    order: Order,
    rows: Vec<(Subject, Weights)>,
    /// The weight that is 100%.
    whole: u64,
    /// The cursor stays with this as rows move. Without it, the cursor is on the first.
    chosen: Option<Subject>,
    table: TableState,
    /// How many rows fitted when it was last drawn.
    page: usize,
}

impl View {
    /// It adds up the last `most_intervals`, each of which is a second.
    pub fn new(description: &Description, most_intervals: usize) -> Self {
        Self {
            title: printable(format!("{} of {}", description.name, description.target).as_bytes()),
            status: "waiting for samples".to_owned(),
            intervals: VecDeque::new(),
            most_intervals,
            is_paused: false,
            has_gap: false,
            listing: Listing::Functions,
            order: Order::Own,
            rows: Vec::new(),
            whole: 0,
            chosen: None,
            table: TableState::default(),
            page: 1,
        }
    }

    pub fn add(&mut self, interval: Totals, summary: &Summary) {
        self.status = format!("so far: {}", summary.to_string().lines().next().unwrap_or_default());
        if self.is_paused {
            self.has_gap = true;
            return;
        }
        if std::mem::take(&mut self.has_gap) {
            self.intervals.clear();
        }
        if self.intervals.len() == self.most_intervals {
            self.intervals.pop_front();
        }
        self.intervals.push_back(interval);
        self.list();
    }

    pub fn press(&mut self, key: Key) {
        let cursor = self.cursor();
        match (key, &self.listing) {
            (Key::Up, _) => self.choose(cursor.saturating_sub(1)),
            (Key::Down, _) => self.choose(cursor + 1),
            (Key::PageUp, _) => self.choose(cursor.saturating_sub(self.page)),
            (Key::PageDown, _) => self.choose(cursor + self.page),
            (Key::Pause, _) => self.is_paused = !self.is_paused,
            (Key::Sort, _) => {
                self.order = if self.order == Order::Own { Order::Total } else { Order::Own };
                self.show(self.listing.clone(), None);
            }
            (Key::Group, Listing::Functions | Listing::Callers(_)) => {
                self.show(Listing::Objects, None)
            }
            (Key::Group, Listing::Objects) => self.show(Listing::Threads, None),
            (Key::Callers, Listing::Functions | Listing::Callers(_)) => {
                if let Some((function, _)) = self.rows.get(cursor) {
                    self.show(Listing::Callers(function.clone()), None);
                }
            }
            (Key::Back, Listing::Callers(function)) => {
                self.show(Listing::Functions, Some(function.clone()))
            }
            (Key::Group | Key::Back, _) => self.show(Listing::Functions, None),
            (Key::Callers | Key::Suspend | Key::Quit, _) => {}
        }
    }

    fn cursor(&self) -> usize {
        self.rows.iter().position(|(subject, _)| Some(subject) == self.chosen.as_ref()).unwrap_or(0)
    }

    fn choose(&mut self, row: usize) {
        self.chosen = self.rows.get(row).or(self.rows.last()).map(|(subject, _)| subject.clone());
    }

    fn show(&mut self, listing: Listing, chosen: Option<Subject>) {
        (self.listing, self.chosen) = (listing, chosen);
        self.list();
    }

    /// Makes the rows from the intervals.
    fn list(&mut self) {
        let (mut sums, mut whole) = (HashMap::<&Subject, Weights>::new(), 0u64);
        let mut add = |subject, Weights { own, total }| {
            let sum = sums.entry(subject).or_default();
            (sum.own, sum.total) = (sum.own.saturating_add(own), sum.total.saturating_add(total));
        };
        for interval in &self.intervals {
            let (rows, weight) = match &self.listing {
                Listing::Functions => (&interval.functions[..], interval.weight),
                Listing::Objects => (&interval.objects[..], interval.weight),
                Listing::Threads => (&interval.threads[..], interval.weight),
                Listing::Callers(function) => {
                    for (caller, weight) in interval.callers(function) {
                        add(caller, Weights { own: weight, total: weight });
                    }
                    let callee = interval.functions.iter().find(|(known, _)| known == function);
                    (&[][..], callee.map_or(0, |(_, weights)| weights.total))
                }
            };
            rows.iter().for_each(|(subject, weights)| add(subject, *weights));
            whole = whole.saturating_add(weight);
        }
        let mut rows = Vec::from_iter(sums);
        rows.sort_unstable_by_key(|&(subject, sum)| {
            (Reverse(self.order.key(sum.own, sum.total)), subject)
        });
        self.rows = rows.into_iter().map(|(subject, sum)| (subject.clone(), sum)).collect();
        self.whole = whole;
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let line = Constraint::Length(1);
        let [title, status, table, help] =
            Layout::vertical([line, line, Constraint::Fill(1), line]).areas(frame.area());
        let paused = if self.is_paused { ", paused" } else { "" };
        let heading = format!("last {} s{paused}: {}", self.intervals.len(), self.title);
        frame.render_widget(Line::from(heading).bold(), title);
        frame.render_widget(Line::from(&*self.status), status);
        frame.render_widget(Line::from(HELP), help);

        let cursor = self.cursor();
        self.page = usize::from(table.height).saturating_sub(1).max(1);
        self.table.select(Some(cursor));
        frame.render_stateful_widget(self.table_widget(cursor + self.page), table, &mut self.table);
    }

    /// Has only the first `count` rows, since there may be many thousands.
    fn table_widget(&self, count: usize) -> Table<'static> {
        let (subject, has_two_shares, has_object) = match &self.listing {
            Listing::Functions => ("function".to_owned(), true, true),
            Listing::Objects => ("object".to_owned(), true, false),
            Listing::Threads => ("thread".to_owned(), false, false),
            Listing::Callers(function) => (format!("caller of {}", function.name), false, true),
        };
        let is_shown = [has_two_shares, true, has_object, true];
        let row = |[own, total, object, name]: [String; 4]| {
            let cells = [
                Line::from(own).right_aligned(),
                Line::from(total).right_aligned(),
                object.into(),
                name.into(),
            ];
            Row::new(shown(cells, is_shown))
        };
        let [own, total] = Order::ALL.map(|order| {
            let mark = if has_two_shares && order == self.order { "*" } else { "" };
            format!("{mark}{}", order.name())
        });
        let rows = self.rows.iter().take(count).map(|(Subject { name, object }, sum)| {
            row([
                percent(sum.own, self.whole),
                percent(sum.total, self.whole),
                object.clone(),
                name.clone(),
            ])
        });
        let [share, object] = [SHARE_WIDTH, OBJECT_WIDTH].map(Constraint::Length);
        Table::new(rows, shown([share, share, object, Constraint::Fill(1)], is_shown))
            .header(row([own, total, "object".to_owned(), subject]).bold())
            .column_spacing(2)
            .row_highlight_style(Style::new().reversed())
    }
}

fn shown<T>(columns: [T; 4], is_shown: [bool; 4]) -> impl Iterator<Item = T> {
    columns.into_iter().zip(is_shown).filter_map(|(column, is_shown)| is_shown.then_some(column))
}
