//! Figures, targets and the Markdown tables that show them.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Figure {
    value: f64,
    unit: Unit,
}

#[derive(Clone, Copy)]
enum Unit {
    Seconds,
    PerSecond,
    Mebibytes,
    Percent,
}

/// A bound on the ratio of skillgate's figure to the one it is compared with.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
    /// The figure is only reported.
    None,
}

pub struct Row([String; 6]);

pub fn heading(title: &str) {
    println!("\n## {title}");
}

pub fn targets(rows: impl IntoIterator<Item = Row>) {
    table(
        ["Measure", "skillgate", "Against", "Ratio", "Target", "Result"],
        rows.into_iter().map(|row| row.0),
    );
}

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) {
    println!("\n| {} |\n|{}", header.join(" | "), "---|".repeat(COLUMNS));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

impl Row {
    pub fn new(
        label: &str,
        figure: Figure,
        (other_name, other): (&str, Figure),
        target: Target,
    ) -> Self {
        let ratio = figure.value / other.value;
        let (target, result) = match target {
            Target::AtMost(bound) => (format!("at most {bound}×"), met_or_missed(ratio <= bound)),
            Target::AtLeast(bound) => (format!("at least {bound}×"), met_or_missed(ratio >= bound)),
            Target::Under(bound) => (format!("under {bound}×"), met_or_missed(ratio < bound)),
            Target::None => (String::new(), ""),
        };
        let against = format!("{other_name}: {other}");
        let decimals = if ratio < 0.1 { 3 } else { 2 };
        let ratio = format!("{ratio:.decimals$}×");
        Self([label.into(), figure.to_string(), against, ratio, target, result.into()])
    }

    /// A figure that must be under a fixed limit.
    pub fn under(label: &str, figure: Figure, limit: Figure) -> Self {
        let result = met_or_missed(figure.value < limit.value);
        Self::without_ratio(label, figure.to_string(), format!("under {limit}"), result)
    }

    /// Something that must hold in all of `total` cases, and held in `count`.
    pub fn all(label: &str, count: usize, total: usize) -> Self {
        let result = met_or_missed(count == total);
        Self::without_ratio(label, format!("{count} of {total}"), "all".into(), result)
    }

    pub fn not_measured(label: &str, reason: &str) -> Self {
        Self::without_ratio(label, reason.into(), String::new(), "**not measured**")
    }

    fn without_ratio(label: &str, figure: String, target: String, result: &str) -> Self {
        Self([label.into(), figure, String::new(), String::new(), target, result.into()])
    }
}

fn met_or_missed(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

impl Figure {
    pub fn percent(value: f64) -> Self {
        Self { value, unit: Unit::Percent }
    }

    pub fn seconds(value: f64) -> Self {
        Self { value, unit: Unit::Seconds }
    }

    pub fn per_second(value: f64) -> Self {
        Self { value, unit: Unit::PerSecond }
    }

    pub fn mebibytes(value: f64) -> Self {
        Self { value, unit: Unit::Mebibytes }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::seconds(time.as_secs_f64())
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, unit } = *self;
        match unit {
            Unit::Seconds if value < 1e-3 => write!(formatter, "{:.1} µs", value * 1e6),
            Unit::Seconds if value < 0.1 => write!(formatter, "{:.2} ms", value * 1e3),
            Unit::Seconds => write!(formatter, "{:.0} ms", value * 1e3),
            Unit::PerSecond => write!(formatter, "{value:.0}/s"),
            Unit::Mebibytes => write!(formatter, "{value:.1} MiB"),
            Unit::Percent => write!(formatter, "{value:.1}%"),
        }
    }
}
