// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the module what hand-offs have learnt of one process's generated code.

use runwind_client::{DescribedRange, Session};
use runwind_handoff::{Finisher, Learnt, Objects, Snapshot};

/// The module takes all rules at once. So that this never costs more than the hand-offs that it saves,
/// each of those pays for sending this many bytes.
const BYTES_PER_HANDOFF: usize = 16 << 10;
/// Past this size, learning starts again. Most of the code has probably gone by then.
const MOST_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Lessons {
    learnt: Learnt,
    /// What the hand-offs have paid since a rule was learnt that the module lacks.
    paid: Option<usize>,
    was_sent: bool,
}

impl Lessons {
    /// Learns from the stack that `finisher` has just finished, which is one of the thread `tid`.
    pub(crate) fn add(
        &mut self,
        finisher: &Finisher,
        (snapshot, objects): (&Snapshot, &mut impl Objects),
        (tid, session): (u32, &Session),
    ) {
        if self.learnt.size() > MOST_BYTES {
            self.learnt = Learnt::default();
        }
        let has_news = finisher.learn(&mut self.learnt, snapshot, objects);
        self.paid = self.paid.or(has_news.then_some(0)).map(|paid| paid + BYTES_PER_HANDOFF);
        if self.paid.take_if(|paid| *paid >= self.learnt.size()).is_some() {
            self.send(tid, session);
        }
    }

    fn send(&mut self, tid: u32, session: &Session) {
        let ranges = self.learnt.rules().map(|(address, rule)| DescribedRange {
            text: address..address + 1,
            code: rule.code_address,
            expected: &rule.code,
            method: rule.method as u32,
        });
        // If the module refuses, the stacks are still finished through hand-offs.
        let sent = session.describe_ranges(tid, &Vec::from_iter(ranges), &self.learnt.table());
        self.was_sent |= sent.is_ok();
        // The thread may have exited before its process, so the next hand-off tries again.
        self.paid = sent.is_err().then_some(0);
    }

    /// Frees the module's copy. Where `tid` has exited, that goes with its process.
    pub(super) fn withdraw(&self, tid: u32, session: &Session) {
        if self.was_sent {
            let _ = session.describe_ranges(tid, &[], &[]);
        }
    }
}
