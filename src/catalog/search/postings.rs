//! The list of the documents that have one term. These lists are most of the index's memory, so
//! they are packed: an entry mostly takes three bytes.

/// Name, description, headings and body.
pub const FIELDS: usize = 4;

/// How often a term occurs in each field of a document.
pub type Counts = [u8; FIELDS];

/// Each entry is the gap from the last document's number in LEB128, a byte with a bit for each
/// field that has the term, and the counts of those fields.
#[derive(Default)]
pub struct Postings {
    bytes: Vec<u8>,
    last_document: usize,
}

impl Postings {
    /// Adds a document with a higher number than any before it.
    pub fn push(&mut self, document: usize, counts: Counts) {
        let mut gap = document - std::mem::replace(&mut self.last_document, document);
        while gap >= 0x80 {
            self.bytes.push(gap.to_le_bytes()[0] | 0x80);
            gap >>= 7;
        }
        self.bytes.push(gap.to_le_bytes()[0]);
        let fields_at = self.bytes.len();
        self.bytes.push(0);
        for (field, count) in counts.into_iter().enumerate() {
            if count > 0 {
                self.bytes[fields_at] |= 1 << field;
                self.bytes.push(count);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Counts)> {
        let mut bytes = self.bytes.iter().copied();
        let mut document = 0;
        std::iter::from_fn(move || {
            for shift in (0..).step_by(7) {
                let byte = bytes.next()?;
                document += usize::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            let fields = bytes.next()?;
            let mut counts = Counts::default();
            for (field, count) in counts.iter_mut().enumerate() {
                if fields & (1 << field) != 0 {
                    *count = bytes.next()?;
                }
            }
            Some((document, counts))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_what_was_pushed() {
        let entries =
            [(0, [0, 0, 0, 1]), (127, [255, 0, 2, 0]), (255, [1, 2, 3, 4]), (70_000, [0, 9, 0, 0])];
        let mut postings = Postings::default();
        for (document, counts) in entries {
            postings.push(document, counts);
        }
        assert_eq!(postings.iter().collect::<Vec<_>>(), entries);
    }
}
