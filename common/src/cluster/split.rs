//! Cuts the body of a list or a watch into its objects while it arrives, so that only one is in memory at a time.
//!
//! It finds where an object ends, and parses nothing. A page of a list can have a gigabyte.

/// The API server sends etcd at most 2 MiB for an object, and a byte such as `<` takes six in JSON.
pub(super) const LARGEST_OBJECT: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Splitter {
    /// The brackets around the objects to cut out.
    around: &'static [u8],
    /// The open brackets outside any such object.
    open: Vec<u8>,
    /// The number of open brackets in the present object, or 0 between objects.
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    object: Vec<u8>,
    rest: Vec<u8>,
}

impl Splitter {
    /// For `{"items": [OBJECT, OBJECT], "metadata": {...}}`.
    pub fn of_list() -> Self {
        Self { around: b"{[", ..Self::default() }
    }

    /// For `OBJECT OBJECT`.
    pub fn of_watch() -> Self {
        Self::default()
    }

    /// Takes bytes from the front of `chunk`, up to the end of the next object. Returns that object, if it ended.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Option<Vec<u8>> {
        while self.depth == 0 {
            self.between_objects(*chunk.split_off_first()?);
        }
        let end = chunk.iter().position(|byte| self.ends_object(*byte));
        let (taken, left) = chunk.split_at(end.map_or(chunk.len(), |end| end + 1));
        self.object.extend_from_slice(taken);
        *chunk = left;
        end.map(|_| std::mem::take(&mut self.object))
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.object.len() + self.rest.len()
    }

    /// What was not cut out: of a list, the same list without items.
    pub fn rest(&self) -> &[u8] {
        &self.rest
    }

    fn between_objects(&mut self, byte: u8) {
        if self.is_syntax(byte) {
            match byte {
                b'{' if self.open == self.around => {
                    self.depth = 1;
                    return self.object.push(byte);
                }
                b',' | b'\n' if self.open == self.around => return,
                b'{' | b'[' => self.open.push(byte),
                b'}' | b']' => drop(self.open.pop()),
                _ => {}
            }
        }
        self.rest.push(byte);
    }

    fn ends_object(&mut self, byte: u8) -> bool {
        if self.is_syntax(byte) {
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        self.depth == 0
    }

    /// Whether the byte is outside any string, where a bracket would count.
    fn is_syntax(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'\\' => self.after_backslash = true,
            b'"' => self.in_string = !self.in_string,
            _ => return !self.in_string,
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn split(splitter: &mut Splitter, text: &str, chunk_size: usize) -> Vec<Value> {
        let mut objects = Vec::new();
        for mut chunk in text.as_bytes().chunks(chunk_size) {
            while let Some(object) = splitter.next(&mut chunk) {
                objects.push(serde_json::from_slice(&object).unwrap());
            }
        }
        objects
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn objects_come_out_whole_however_the_bytes_arrive(
            texts in prop::collection::vec("[\\]\\[{}\",\\\\\nä]{0,6}", 0..5),
            chunk_size in 1..40_usize,
        ) {
            let items: Vec<_> = texts.iter().map(|text| json!({text: [{"a": text}, []], "b": {}})).collect();
            let list = |items: &[Value]| json!({"items": items, "metadata": {"continue": texts.concat()}});
            let mut splitter = Splitter::of_list();
            prop_assert_eq!(&split(&mut splitter, &list(&items).to_string(), chunk_size), &items);
            prop_assert_eq!(serde_json::from_slice::<Value>(splitter.rest()).unwrap(), list(&[]));

            let events: String = items.iter().map(|item| item.to_string() + "\n").collect();
            let mut splitter = Splitter::of_watch();
            prop_assert_eq!(split(&mut splitter, &events, chunk_size), items);
            prop_assert_eq!(splitter.size(), 0);
        }
    }
}
