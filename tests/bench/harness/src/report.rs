//! Figures, targets and the Markdown tables that show them.

use std::fmt;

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
        let result = |is_met| if is_met { "met" } else { "**missed**" };
        let (target, result) = match target {
            Target::AtMost(bound) => (format!("at most {bound}×"), result(ratio <= bound)),
            Target::AtLeast(bound) => (format!("at least {bound}×"), result(ratio >= bound)),
            Target::Under(bound) => (format!("under {bound}×"), result(ratio < bound)),
            Target::None => (String::new(), ""),
        };
        let against = format!("{other_name}: {other}");
        Self([
            label.into(),
            figure.to_string(),
            against,
            format!("{ratio:.2}×"),
            target,
            result.into(),
        ])
    }
}

impl Figure {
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

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, unit } = *self;
        match unit {
            Unit::Seconds if value < 1e-3 => write!(formatter, "{:.1} µs", value * 1e6),
            Unit::Seconds if value < 0.1 => write!(formatter, "{:.2} ms", value * 1e3),
            Unit::Seconds => write!(formatter, "{:.0} ms", value * 1e3),
            Unit::PerSecond => write!(formatter, "{value:.0}/s"),
            Unit::Mebibytes => write!(formatter, "{value:.1} MiB"),
        }
    }
}
