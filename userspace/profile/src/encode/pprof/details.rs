// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What keeps samples with the same stacks apart in a pprof profile.

use crate::spill::Record;
use crate::text::printable;
use crate::{EventId, NameId, Sample, StackEnd, State, Value};

const NUMBER: u64 = 0;
const TEXT: u64 = 1;

pub(super) struct Details {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) process: NameId,
    pub(super) end: StackEnd,
    pub(super) state: State,
    /// A wait in two states is two samples, and counts as one.
    pub(super) is_counted: bool,
    /// The [thread](crate::Waker::thread) of a sleep's waker.
    pub(super) waker: Option<Option<NameId>>,
    pub(super) event: EventId,
    pub(super) attributes: Vec<(NameId, LabelValue)>,
}

#[derive(Clone)]
pub(super) enum LabelValue {
    Number(i64),
    Text(String),
}

impl From<&Value> for LabelValue {
    fn from(value: &Value) -> Self {
        match *value {
            Value::Signed(number) => Self::Number(number),
            Value::Unsigned(number) if number <= i64::MAX as u64 => Self::Number(number as i64),
            // pprof drops a label whose text is empty, so that one keeps its quotes.
            Value::String(ref bytes) if !bytes.is_empty() => Self::Text(printable(bytes)),
            _ => Self::Text(value.to_string()),
        }
    }
}

impl Details {
    /// A record and a weight for each of the sample's [parts](Sample::parts).
    pub(super) fn records(sample: &Sample) -> impl Iterator<Item = (Record, u64)> + '_ {
        let parts = sample.parts().enumerate();
        parts.map(|(index, (state, weight))| (Self::record(sample, state, index == 0), weight))
    }

    fn record(sample: &Sample, state: State, is_counted: bool) -> Record {
        let Sample { pid, tid, process, end, event, ref attributes, .. } = *sample;
        let waker = sample.waker().filter(|_| state.is_sleep());
        let waker = waker.map_or(0, |waker| waker.thread().map_or(1, |name| name.0 + 2));
        let record = Record::of(
            [pid, tid, process.0, state as u32, is_counted.into(), waker, event.0].map(u64::from),
        );
        let record = record.with([end.code(), attributes.len() as u64]);
        attributes.iter().fold(record, |record, attribute| {
            let record = record.with([attribute.name.0.into()]);
            match LabelValue::from(&attribute.value) {
                LabelValue::Number(number) => record.with([NUMBER, number as u64]),
                LabelValue::Text(text) => record.with([TEXT]).with_bytes(text.as_bytes()),
            }
        })
    }

    /// The inverse of [`record`](Self::record).
    pub(super) fn read(record: &mut Record) -> Self {
        let [pid, tid, process, state, is_counted, waker, event] =
            record.numbers().map(|number| number as u32);
        let [end, attribute_count] = record.numbers();
        let attribute = |_| {
            let name = NameId(record.number() as u32);
            match record.number() {
                NUMBER => (name, LabelValue::Number(record.number() as i64)),
                _ => (name, LabelValue::Text(record.text())),
            }
        };
        Self {
            pid,
            tid,
            process: NameId(process),
            end: StackEnd::from_code(end),
            state: State::ALL[state as usize],
            is_counted: is_counted != 0,
            waker: (waker != 0).then(|| waker.checked_sub(2).map(NameId)),
            event: EventId(event),
            attributes: (0..attribute_count).map(attribute).collect(),
        }
    }
}
