//! Rows of text in aligned columns.

use crate::util::text;

const COLUMN_GAP: usize = 2;

/// `rows` under `headings`. A line break in a cell is spelled out, so it can't forge a row.
pub fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut all_rows = vec![headings.map(str::to_owned)];
    for row in rows {
        all_rows.push(row.map(|cell| text::escape_controls(&cell).into_owned()));
    }
    let mut widths = [0; COLUMNS];
    for row in &all_rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in &all_rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.push_str(cell);
            line.push_str(&" ".repeat(width - cell.chars().count() + COLUMN_GAP));
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}
