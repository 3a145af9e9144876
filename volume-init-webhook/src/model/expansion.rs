//! `$(NAME)`, as kubelet expands it in arguments, in variables and in `subPathExpr`.

/// Text that kubelet leaves as it is.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    // Without this, each `$(` that is never closed would search the rest of the text.
    let mut can_close = true;
    while let Some((before, after)) = text.split_once('$') {
        pieces.push(Piece::Text(before));
        let reference = after.strip_prefix('(').filter(|_| can_close).map(|inside| inside.split_once(')'));
        can_close &= reference != Some(None);
        if let Some((name, rest)) = reference.flatten() {
            pieces.push(Piece::Variable(name));
            text = rest;
        } else {
            pieces.push(Piece::Text("$"));
            text = after.strip_prefix('$').unwrap_or(after);
        }
    }
    pieces.push(Piece::Text(text));
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn shown(text: &str) -> String {
        let show = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Variable(name) => format!("<{name}>"),
        };
        pieces(text).into_iter().map(show).collect()
    }

    #[test]
    fn references_are_found_as_kubelet_finds_them() {
        for (text, expected) in [
            ("a/$(B)-$(C)", "a/<B>-<C>"),
            ("$$(A) $$$(A)", "$(A) $<A>"),
            ("$A ${A} $", "$A ${A} $"),
            ("$(A$(B))", "<A$(B>)"),
            ("$(A $$", "$(A $"),
        ] {
            assert_eq!(shown(text), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_literal_comes_back_as_it_was(text in "[$()aä]{0,10}") {
            prop_assert_eq!(shown(&literal(&text)), text);
        }
    }
}
