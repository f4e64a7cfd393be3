//! Writing a stack's words in fewer bytes.
//!
//! Most are zero, small, or addresses near the stack itself or near the program's code. Each is
//! stored as its distance from one of those. Half a byte for each word, at the front, says which,
//! and how many bytes the distance takes.

/// A base and a length in bytes, the shortest first. The last holds any word.
type Forms = [(usize, u32); 9];

fn forms(top: usize) -> Forms {
    let code = (forms as fn(usize) -> Forms) as usize;
    [(0, 0), (0, 1), (top, 2), (0, 3), (code, 3), (code, 4), (top, 5), (0, 6), (0, 8)]
}

/// The most bytes that so many words can take.
pub const fn longest(words: usize) -> usize {
    words.div_ceil(2) + words * size_of::<usize>()
}

/// The signed number in the lowest `length` bytes of `word`.
fn extend(word: usize, length: u32) -> usize {
    let unused = usize::BITS - 8 * length;
    word.cast_signed().checked_shl(unused).map_or(0, |high| (high >> unused).cast_unsigned())
}

/// Replaces the contents of `bytes` with the `words` of the stack that ends at `top`.
pub fn encode(words: impl ExactSizeIterator<Item = usize>, top: usize, bytes: &mut Vec<u8>) {
    let forms = forms(top);
    bytes.clear();
    bytes.resize(words.len().div_ceil(2), 0);
    for (index, word) in words.enumerate() {
        let fits = |&(base, length): &(usize, u32)| {
            extend(word.wrapping_sub(base), length) == word.wrapping_sub(base)
        };
        let form = forms.iter().position(fits).expect("the last form holds any word");
        let (base, length) = forms[form];
        bytes[index / 2] |= (form as u8) << (index % 2 * 4);
        // Whole words and a cut, which needs no call to copy.
        let end = bytes.len() + length as usize;
        bytes.extend_from_slice(&word.wrapping_sub(base).to_le_bytes());
        bytes.truncate(end);
    }
}

/// The `count` words that [`encode`] was given, along with the same `top`.
pub fn decode(bytes: &[u8], count: usize, top: usize) -> impl Iterator<Item = usize> {
    let forms = forms(top);
    let (tags, mut rest) = bytes.split_at(count.div_ceil(2));
    (0..count).map(move |index| {
        let (base, length) = forms[usize::from(tags[index / 2] >> (index % 2 * 4) & 0xf)];
        let own;
        (own, rest) = rest.split_at(length as usize);
        let distance = own.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
        base.wrapping_add(extend(distance, length))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOP: usize = 0x7f12_3456_7000;

    #[test]
    fn words_at_the_edge_of_every_form_come_back() {
        let edges =
            (0..usize::BITS).flat_map(|bit| [1usize << bit, (1usize << bit).wrapping_neg()]);
        let distances: Vec<_> = edges.flat_map(|edge| [edge, edge.wrapping_sub(1)]).collect();
        let around =
            |(base, _): (usize, u32)| distances.iter().map(move |&by| base.wrapping_add(by));
        let words: Vec<_> = forms(TOP).into_iter().flat_map(around).chain([7]).collect();
        let mut bytes = vec![0xff; 3];
        encode(words.iter().copied(), TOP, &mut bytes);
        assert!(bytes.len() <= longest(words.len()));
        assert_eq!(decode(&bytes, words.len(), TOP).collect::<Vec<_>>(), words);
    }

    #[test]
    fn common_words_are_short() {
        let mut bytes = Vec::new();
        encode([0, 1, usize::MAX, TOP - 200].into_iter(), TOP, &mut bytes);
        assert_eq!(bytes.len(), 2 + 1 + 1 + 2);
    }
}
