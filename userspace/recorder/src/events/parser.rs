// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads `NAME`, `rHEX`, `PMU/TERMS/` and `GROUP:NAME`, with their modifiers.

use runwind_client::uapi::{RUST_UNWIND_EVENT_RAW as RAW, RUST_UNWIND_EVENT_SOFTWARE as SOFTWARE};
use runwind_client::{Event, PmuEvent, Rate};
use runwind_probe::{spec::number, Tracefs};
use runwind_profile::text::{pointing_at, suggestion};

use super::pmu::Pmu;
use super::{generic, NamedEvent};

/// The part of the text that is wrong, and how.
type Mistake<'a> = (&'a str, String);
type Result<'a, T> = std::result::Result<T, Mistake<'a>>;

pub(super) fn parse(text: &str, pmus: &[Pmu]) -> std::result::Result<Vec<NamedEvent>, String> {
    let mut is_in_terms = false;
    let parts = text.split(|character| {
        is_in_terms ^= character == '/';
        character == ',' && !is_in_terms
    });
    let events = parts.map(|part| events(part.trim(), pmus)).collect::<Result<Vec<_>>>();
    events.map(|events| events.concat()).map_err(|(part, problem)| {
        format!("{problem}\n{}", pointing_at(text, part.as_ptr().addr() - text.as_ptr().addr()))
    })
}

/// A glob, and a name that several PMUs have, stand for several events.
fn events<'a>(text: &'a str, pmus: &[Pmu]) -> Result<'a, Vec<NamedEvent>> {
    if text.starts_with('{') {
        return Err((text, "events cannot be grouped; leave the braces out".into()));
    }
    let (head, terms, modifiers) = match text.split_once('/') {
        Some((head, rest)) => {
            let unclosed = || (&text[text.len()..], "expected a slash after the terms".into());
            let (terms, modifiers) = rest.split_once('/').ok_or_else(unclosed)?;
            (head, Some(terms), modifiers.trim_start_matches(':'))
        }
        None => (text, None, &text[text.len()..]),
    };
    let (name, modifiers) = head.split_once(':').unwrap_or((head, modifiers));
    let mut found = counters(name, terms.is_some(), pmus);
    if found.is_empty() && name != head {
        found = tracepoints(head)?;
    } else if found.is_empty() {
        return Err((name, unknown(name, terms.is_some(), pmus)));
    }
    let finish = |(mut event, pmu): (NamedEvent, Option<&Pmu>)| {
        if let Some(pmu) = pmu {
            let terms = terms.filter(|_| pmu.name == name).unwrap_or(name);
            event.name = format!("{}/{terms}/", pmu.name);
            if pmu.name != name {
                apply(&mut event, name, Some(pmu))?;
            }
        }
        let mut terms =
            terms.into_iter().flat_map(|terms| terms.split(',')).filter(|term| !term.is_empty());
        terms.try_for_each(|term| apply(&mut event, term.trim(), pmu))?;
        restrict(event, modifiers)
    };
    found.into_iter().map(finish).collect()
}

/// What `name` may stand for, before any terms.
fn counters<'p>(
    name: &str,
    has_terms: bool,
    pmus: &'p [Pmu],
) -> Vec<(NamedEvent, Option<&'p Pmu>)> {
    let named = |name: &str, counter| NamedEvent {
        name: name.to_owned(),
        counter: Some(counter),
        rate: None,
    };
    let of_pmu = |pmu: &'p Pmu| (named(name, Event::new(pmu.kind, 0).into()), Some(pmu));
    if let Some(pmu) = pmus.iter().find(|pmu| has_terms && pmu.name == name) {
        return vec![of_pmu(pmu)];
    }
    if let Some((name, event)) = generic::find(name) {
        return vec![(named(&name, event.into()), None)];
    }
    let digits = name.strip_prefix('r').map(|digits| digits.trim_start_matches("0x"));
    if let Some(config) = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        let counter = PmuEvent { raw_config: [config, 0, 0, 0], ..Event::new(RAW, 0).into() };
        return vec![(named(name, counter), None)];
    }
    pmus.iter().filter(|pmu| pmu.definition(name).is_some()).map(of_pmu).collect()
}

fn tracepoints<'a, 'p>(pattern: &'a str) -> Result<'a, Vec<(NamedEvent, Option<&'p Pmu>)>> {
    let mistake = |error: runwind_probe::Error| (pattern, error.to_string());
    let tracefs = Tracefs::open().map_err(mistake)?;
    let names = tracefs.matching(pattern.trim_start_matches("tracepoint:")).map_err(mistake)?;
    Ok(names
        .into_iter()
        .map(|name| (NamedEvent { name: name.to_owned(), counter: None, rate: None }, None))
        .collect())
}

fn unknown(name: &str, has_terms: bool, pmus: &[Pmu]) -> String {
    let mut known = Vec::from_iter(generic::all().map(|(name, _)| name));
    known.extend(pmus.iter().flat_map(|pmu| {
        if has_terms {
            vec![pmu.name.clone()]
        } else {
            pmu.events()
        }
    }));
    known.extend(Tracefs::open().into_iter().flat_map(|tracefs| tracefs.names));
    let what = if has_terms { "PMU or event" } else { "event" };
    format!("no such {what}{}; `runwind list` shows what there is", suggestion(name, &known))
}

fn apply<'a>(event: &mut NamedEvent, term: &'a str, pmu: Option<&Pmu>) -> Result<'a, ()> {
    let (key, text) = term.split_once('=').unwrap_or((term, "1"));
    let value =
        || number(text).ok_or((text, "expected a number, in decimal or with 0x".to_owned()));
    let too_large = || (text, format!("this is out of range for {key}"));
    match (key, pmu, &mut event.counter) {
        ("name", _, Some(_)) if key != term => event.name = text.to_owned(),
        ("period", ..) if key != term => {
            let period = Some(value()?).filter(|period| (1..=i64::MAX as u64).contains(period));
            event.rate = Some(Rate::Period(period.ok_or_else(too_large)?));
        }
        ("freq", _, Some(_)) if key != term => {
            event.rate = Some(Rate::Frequency(value()?.try_into().map_err(|_| too_large())?));
        }
        (_, Some(pmu), Some(counter)) => match pmu.definition(term) {
            Some(definition) => {
                // A field that the user must fill in has a question mark, and is passed over.
                for inner in definition.split(',') {
                    let (key, text) = inner.split_once('=').unwrap_or((inner, "1"));
                    number(text).and_then(|value| pmu.set(&mut counter.raw_config, key, value));
                }
            }
            None => {
                let unknown = || {
                    (key, format!("{} has no such term{}", pmu.name, suggestion(key, &pmu.terms())))
                };
                if !pmu.set(&mut counter.raw_config, key, value()?).ok_or_else(unknown)? {
                    return Err(too_large());
                }
            }
        },
        _ => {
            return Err((
                key,
                "expected period=N, or for an event that is no tracepoint, freq=HZ or name=NAME"
                    .into(),
            ))
        }
    }
    Ok(())
}

fn restrict(mut named: NamedEvent, modifiers: &str) -> Result<'_, NamedEvent> {
    let Some(PmuEvent { event, raw_config, .. }) = &mut named.counter else { return Ok(named) };
    if event.kind == SOFTWARE && event.config == 0 {
        event.config = u32::try_from(std::mem::take(&mut raw_config[0])).unwrap_or(u32::MAX);
    }
    (event.exclude_user, event.exclude_kernel) = match modifiers {
        "" | "uk" | "ku" => return Ok(named),
        "u" => (false, true),
        "k" => (true, false),
        _ => {
            return Err((
                modifiers,
                "the modifiers are :u for user mode and :k for the kernel".into(),
            ))
        }
    };
    let colon = if named.name.ends_with('/') { "" } else { ":" };
    Ok(NamedEvent { name: format!("{}{colon}{modifiers}", named.name), ..named })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Reads `text` on a machine whose formats are those of AMD's and Intel's drivers.
    fn on_x86(text: &str) -> std::result::Result<Vec<NamedEvent>, String> {
        let devices = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/format/inv", "config:23"),
            ("cpu/format/ldlat", "config1:0-15"),
            ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("software/type", "1"),
        ] {
            let path = devices.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        }
        parse(text, &Pmu::all(devices.path()))
    }

    fn only(text: &str) -> (String, PmuEvent) {
        let [event] = on_x86(text).unwrap().try_into().unwrap();
        (event.name, event.counter.unwrap())
    }

    /// The numbers are those of linux/perf_event.h.
    #[test]
    fn names_have_perf_s_numbers() {
        for (text, name, kind, config) in [
            ("faults", "page-faults", 1, 2),
            ("cs", "context-switches", 1, 3),
            ("cpu-cycles:uk", "cycles", 0, 0),
            ("branch-misses", "branch-misses", 0, 5),
            ("branch-load-misses", "branch-load-misses", 3, 0x1_0005),
            ("LLC-stores", "LLC-stores", 3, 0x102),
            ("dTLB-prefetch-misses", "dTLB-prefetch-misses", 3, 0x1_0203),
            ("software/config=2/", "software/config=2/", 1, 2),
        ] {
            assert_eq!(only(text), (name.into(), Event::new(kind, config).into()));
        }
    }

    #[test]
    fn a_modifier_leaves_out_the_other_mode() {
        let user = Event { exclude_kernel: true, ..Event::CYCLES };
        let kernel = Event { exclude_user: true, ..Event::PAGE_FAULTS };
        assert_eq!(only("cycles:u"), ("cycles:u".into(), user.into()));
        assert_eq!(only("faults:k"), ("page-faults:k".into(), kernel.into()));
        assert!(only("cpu/event=1/u").1.event.exclude_kernel && only("r1:k").1.event.exclude_user);
    }

    /// The first is the example of perf-list(1), for a field that is split.
    #[test]
    fn terms_go_into_the_bits_of_their_formats() {
        for (text, name, configs) in [
            ("cpu/event=0x28f,umask=3/", "cpu/event=0x28f,umask=3/", [0x2_0000_038f, 0]),
            ("r20000038f", "r20000038f", [0x2_0000_038f, 0]),
            ("mem-loads", "cpu/mem-loads/", [0x1cd, 3]),
            ("cpu/mem-loads,ldlat=30,inv,name=slow/", "slow", [0x80_01cd, 30]),
        ] {
            let (shown, counter) = only(text);
            assert_eq!(
                (&*shown, counter.event.kind, &counter.raw_config[..2]),
                (name, RAW, &configs[..])
            );
        }
    }

    #[test]
    fn commas_part_events_but_not_terms() {
        let events = on_x86("cpu/event=1,period=1000/,faults/period=1/, cs").unwrap();
        let rates = Vec::from_iter(events.iter().map(|event| event.rate));
        assert_eq!(rates, [Some(Rate::Period(1000)), Some(Rate::Period(1)), None]);
    }

    #[test]
    fn an_error_points_at_its_place_and_suggests_the_nearest() {
        for (text, words, column) in [
            ("cs,page-fualts", "the nearest is page-faults", 3),
            ("cpu/evnt=1/", "the nearest is event", 4),
            ("cpv/event=1/", "the nearest is cpu", 0),
            ("cpu/umask=256/", "out of range", 10),
            ("cpu/event=1", "slash", 11),
            ("cycles:p", "modifiers", 7),
        ] {
            let error = on_x86(text).unwrap_err();
            assert!(error.contains(words), "{error}");
            assert_eq!(error.lines().last().unwrap().find('^'), Some(2 + column), "{error}");
        }
    }
}
