//! Rows of text in aligned columns.

use crate::util::text;

/// `rows` under `headings`. A line break in a cell is spelled out, so it can't forge a row.
pub fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let escaped =
        rows.into_iter().map(|row| row.map(|cell| text::escape_controls(&cell).into_owned()));
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(escaped).collect();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; COLUMNS]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
