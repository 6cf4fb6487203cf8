// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The value of `--time`.

use jiff::{civil, tz::TimeZone, Timestamp, Zoned};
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
            None if part.starts_with('-') => wall_time(part),
            None => time_span::length(part).map(Moment::Elapsed).or_else(|| wall_time(part)),
        };
        let problem = "expected a time, such as 500ms, -10m, 09:30, 2027-01-31T09:30 or @512.004";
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
        (Some(Moment::Wall(first)), Some(Moment::Wall(last))) if first >= last => {
            Err(mistake(end_offset, "the end is not after the start"))
        }
        _ => Ok(range),
    }
}

/// So long ago, a time of today, or a date. Without an offset it is in the local zone.
fn wall_time(text: &str) -> Option<Moment> {
    let local = |time: civil::DateTime| Some(time.to_zoned(TimeZone::system()).ok()?.timestamp());
    let time = match text.strip_prefix('-') {
        Some(ago) => Timestamp::now().checked_sub(time_span::length(ago)?).ok()?,
        None => (text.parse().ok())
            .or_else(|| local(text.parse().ok()?))
            .or_else(|| local(Zoned::now().date().to_datetime(text.parse().ok()?)))?,
    };
    time.as_nanosecond().try_into().ok().map(Moment::Wall)
}

fn suggestion(mended: &str) -> String {
    match parse(mended) {
        Ok(_) => format!("\n  the nearest valid range is '{}'", shown(mended)),
        Err(_) => String::new(),
    }
}
