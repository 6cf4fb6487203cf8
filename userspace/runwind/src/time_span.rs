// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lengths of time on the command line.

use std::time::Duration;

/// A bare number is seconds.
pub fn length(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let seconds = match unit {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        _ => f64::NAN,
    };
    Duration::try_from_secs_f64(number.parse().unwrap_or(f64::NAN) * seconds).ok()
}

pub fn parse(text: &str) -> Result<Duration, &'static str> {
    length(text)
        .filter(|time| !time.is_zero())
        .ok_or("expected a time, such as 500ms, 10s, 5m or 1h")
}

pub fn a_second_or_more(text: &str) -> Result<Duration, &'static str> {
    let time = parse(text).ok().filter(|time| time.as_secs() > 0);
    time.ok_or("expected a second or more, such as 10s, 5m or 1h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_has_its_length() {
        for (text, milliseconds) in
            [("250ms", 250), ("2", 2000), ("0.5s", 500), ("1.5m", 90_000), ("1h", 3_600_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "s", "0", "-1", "5d", "inf", "NaN", "1e30", "1 s"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(a_second_or_more("999ms").is_err());
        assert_eq!(a_second_or_more("1"), Ok(Duration::from_secs(1)));
    }
}
