// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What keeps samples with the same stacks apart in a profile of pprof or OTLP, and the labels that say so.

use std::borrow::Cow;

use crate::spill::Record;
use crate::text::printable;
use crate::wait::waker_name;
use crate::{EventId, NameId, Quantity, Sample, StackEnd, State, Tables, Value};

/// The labels that do not come from attributes.
const OWN_LABELS: [&str; 5] = ["thread", "pid", "tid", "state", "probe"];
const NUMBER: u64 = 0;
const TEXT: u64 = 1;

pub(crate) struct Details {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) process: NameId,
    pub(crate) end: StackEnd,
    pub(crate) state: State,
    /// A wait in two states is two samples, and counts as one.
    pub(crate) is_counted: bool,
    /// The [thread](crate::Waker::thread) of a sleep's waker.
    pub(crate) waker: Option<Option<NameId>>,
    pub(crate) event: EventId,
    pub(crate) attributes: Vec<(NameId, LabelValue)>,
}

#[derive(Clone)]
pub(crate) enum LabelValue {
    Number(i64),
    Text(String),
}

pub(crate) struct Label {
    pub(crate) name: Cow<'static, str>,
    pub(crate) value: LabelValue,
    /// It comes from an attribute.
    pub(crate) is_argument: bool,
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
    pub(crate) fn records(sample: &Sample) -> impl Iterator<Item = (Record, u64)> + '_ {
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

    /// With `numbers_as_text`, each number is repeated as text, since Pyroscope drops numbers.
    pub(crate) fn labels(
        &self,
        tables: &Tables,
        quantity: Quantity,
        events: &[String],
        numbers_as_text: bool,
    ) -> Vec<Label> {
        use LabelValue::{Number, Text};
        let ([thread, pid, tid, state, probe], mut labels) = (OWN_LABELS, Vec::new());
        let mut add = |name: Cow<'static, str>, value, is_argument| {
            // It has a name of its own, as a sample must not have two labels with one name.
            if let (&Number(number), true) = (&value, numbers_as_text) {
                let (name, value) = (format!("{name}_text").into(), Text(number.to_string()));
                labels.push(Label { name, value, is_argument });
            }
            labels.push(Label { name, value, is_argument });
        };
        let mut own = |name: &'static str, value| add(name.into(), value, false);
        own(thread, Text(printable(tables.name(self.process))));
        own(pid, Number(self.pid.into()));
        own(tid, Number(self.tid.into()));
        if quantity.has_waits() {
            let class = if self.state == State::OnCpu { State::OnCpu } else { State::OffCpu };
            own(state, Text(class.name().to_owned()));
            if self.state != class {
                own("wait", Text(self.state.name().to_owned()));
            }
        }
        if let Some(thread) = self.waker {
            own("waker", Text(waker_name(tables, thread)));
        }
        if let Some(event) = events.get(self.event.0 as usize).filter(|_| quantity.is_of_probes()) {
            own(probe, Text(event.clone()));
        }
        for (name, value) in &self.attributes {
            let mut name = printable(tables.name(*name));
            if OWN_LABELS.contains(&&*name) {
                name.insert_str(0, "args.");
            }
            add(name.into(), value.clone(), true);
        }
        labels
    }

    /// The inverse of [`record`](Self::record).
    pub(crate) fn read(record: &mut Record) -> Self {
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
