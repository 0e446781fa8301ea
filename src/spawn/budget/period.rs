//! Calendar days and months, in UTC.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::platform::clock::Moment;

const DAY_MS: i64 = 86_400_000;

/// Some whole days, each numbered from 1 January 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period(pub(super) Range<i64>);

pub(super) fn day_number(unix_ms: i64) -> i64 {
    unix_ms.div_euclid(DAY_MS)
}

impl Period {
    pub fn day_of(now: Moment) -> Self {
        let today = day_number(now.unix_ms);
        Self(today..today + 1)
    }

    pub fn month_of(now: Moment) -> Self {
        let timestamp = Timestamp::from_millisecond(now.unix_ms).unwrap_or_default();
        let date = Offset::UTC.to_datetime(timestamp).date();
        let first_day = day_number(now.unix_ms) - i64::from(date.day() - 1);
        Self(first_day..first_day + i64::from(date.days_in_month()))
    }

    /// When the next period starts.
    pub fn end_ms(&self) -> i64 {
        self.0.end * DAY_MS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_ends_at_midnight_after_its_last_day() {
        let ms = |text: &str| text.parse::<Timestamp>().unwrap().as_millisecond();
        for (now, end) in [
            ("2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
            ("2028-02-29T23:59:59.999Z", "2028-03-01T00:00:00Z"),
            ("2026-12-31T12:00:00Z", "2027-01-01T00:00:00Z"),
        ] {
            let now = Moment { unix_ms: ms(now), ..Moment::default() };
            assert_eq!(Period::month_of(now).end_ms(), ms(end));
        }
    }
}
