// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The value of `--time`.

use runwind_profile::selection::{Moment, TimeRange};
use runwind_profile::text::pointing_at;

use crate::{shown, time_span};

const DOTS: &str = "..";

/// `START..END`, where either may be missing. The error points at the mistake.
pub fn parse(text: &str) -> Result<TimeRange, String> {
    let mistake = |offset, problem: &str| format!("{problem}\n{}", pointing_at(text, offset));
    let Some((start, end)) = text.split_once(DOTS) else {
        let offset = text.find([',', '-', ':']).unwrap_or(text.len());
        let mended = format!("{}{DOTS}{}", &text[..offset], text.get(offset + 1..).unwrap_or(""));
        return Err(mistake(offset, "expected START..END") + &suggestion(&mended));
    };
    let end_offset = start.len() + DOTS.len();
    let moment = |part: &str, offset| {
        let moment = match part.strip_prefix('@') {
            _ if part.is_empty() => return Ok(None),
            Some(clock) => time_span::length(clock).map(Moment::Clock),
            None => time_span::length(part).map(Moment::Elapsed),
        };
        let problem = "expected a time, such as 500ms, 10s or @512.004";
        moment.map(Some).ok_or_else(|| mistake(offset, problem))
    };
    let range = TimeRange { start: moment(start, 0)?, end: moment(end, end_offset)? };
    match (range.start, range.end) {
        (Some(Moment::Elapsed(first)), Some(Moment::Elapsed(last)))
        | (Some(Moment::Clock(first)), Some(Moment::Clock(last)))
            if first >= last =>
        {
            let swapped = (first > last).then(|| suggestion(&format!("{end}{DOTS}{start}")));
            Err(mistake(end_offset, "the end is not after the start")
                + &swapped.unwrap_or_default())
        }
        _ => Ok(range),
    }
}

fn suggestion(mended: &str) -> String {
    match parse(mended) {
        Ok(_) => format!("\n  the nearest valid range is '{}'", shown(mended)),
        Err(_) => String::new(),
    }
}
