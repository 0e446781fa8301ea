//! Which documents have which term. This is most of the index's memory, so it is packed: an entry
//! mostly takes three bytes.

/// Name, description, headings and body.
pub const FIELDS: usize = 4;
/// Terms share this many lists. With a list for each, indexing would mostly wait for memory, and
/// the many rare terms would take more of it than all the rest.
const LISTS: u32 = 4_096;

/// How often a term occurs in each field of a document.
pub type Counts = [u8; FIELDS];

#[derive(Default)]
pub struct Postings {
    /// A term is in the list that its number modulo [`LISTS`] gives.
    lists: Vec<List>,
}

/// An entry starts with two numbers in LEB128. The first is the term's number divided by [`LISTS`].
/// The second is twice the gap from the last entry's document, plus one if the counts of all fields
/// follow. Otherwise only the body has the term, and its count follows.
#[derive(Default)]
struct List {
    bytes: Vec<u8>,
    last_document: usize,
}

impl Postings {
    /// Adds a term of a document whose number is the highest so far.
    pub fn push(&mut self, term: u32, document: usize, counts: Counts) {
        if self.lists.is_empty() {
            self.lists.resize_with(LISTS as usize, List::default);
        }
        let list = &mut self.lists[(term % LISTS) as usize];
        let gap = document - std::mem::replace(&mut list.last_document, document);
        list.push_number((term / LISTS) as usize);
        if let [0, 0, 0, in_body] = counts {
            list.push_number(2 * gap);
            list.bytes.push(in_body);
        } else {
            list.push_number(2 * gap + 1);
            list.bytes.extend_from_slice(&counts);
        }
    }

    /// Each document that has `term`, with its counts.
    pub fn of(&self, term: u32) -> impl Iterator<Item = (usize, Counts)> {
        let list = self.lists.get((term % LISTS) as usize);
        let mut bytes = list.map_or(&[][..], |list| &list.bytes).iter().copied();
        let mut document = 0;
        std::iter::from_fn(move || {
            loop {
                let is_wanted = read_number(&mut bytes)? == (term / LISTS) as usize;
                let number = read_number(&mut bytes)?;
                document += number / 2;
                let counts = if number % 2 == 0 {
                    [0, 0, 0, bytes.next()?]
                } else {
                    [bytes.next()?, bytes.next()?, bytes.next()?, bytes.next()?]
                };
                if is_wanted {
                    return Some((document, counts));
                }
            }
        })
    }
}

impl List {
    #[inline]
    fn push_number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number.to_le_bytes()[0] | 0x80);
            number >>= 7;
        }
        self.bytes.push(number.to_le_bytes()[0]);
    }
}

#[inline]
fn read_number(bytes: &mut impl Iterator<Item = u8>) -> Option<usize> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes.next()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_what_was_pushed_for_each_term_of_a_list() {
        let entries = [
            (0, [0, 0, 0, 1]),
            (63, [255, 0, 2, 0]),
            (127, [0, 0, 0, 255]),
            (255, [1, 2, 3, 4]),
            (70_000, [0, 9, 0, 0]),
        ];
        let (term, neighbour) = (7, 7 + 300 * LISTS);
        let mut postings = Postings::default();
        for (document, counts) in entries {
            postings.push(term, document, counts);
            if document == 127 {
                postings.push(neighbour, document, [5, 0, 0, 0]);
            }
        }
        assert_eq!(postings.of(term).collect::<Vec<_>>(), entries);
        assert_eq!(postings.of(neighbour).collect::<Vec<_>>(), [(127, [5, 0, 0, 0])]);
    }
}
