//! Quantities, which compare by value: `1Gi` equals `1024Mi`.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Size(pub Box<str>);

/// A claim's requests, or a capacity.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub storage: Size,
}

impl Size {
    pub fn exceeds(&self, other: &Self) -> bool {
        self.thousandths() > other.thousandths()
    }

    /// The API server stores a whole number and a suffix, rounded up to thousandths.
    fn thousandths(&self) -> u128 {
        let text = self.0.trim_start_matches('+');
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("0{whole}{fraction}").parse().unwrap_or(u128::MAX);
        let rank = |letter: &str| {
            (1_u8..).zip(["K", "M", "G", "T", "P", "E"]).find(|(_, name)| name.eq_ignore_ascii_case(letter))
        };
        let (twos, tens) = match (suffix, suffix.strip_suffix('i').and_then(rank), rank(suffix)) {
            ("m", ..) => (0, -3),
            (_, Some((rank, _)), _) => (10 * rank, 0),
            (_, _, Some((rank, _))) => (0, 3 * i64::from(rank)),
            _ => (0, suffix.trim_start_matches(['e', 'E']).parse::<i32>().unwrap_or(0).into()),
        };
        let tens = tens + 3 - i64::try_from(fraction.len()).unwrap_or(0);
        let scale = 10_u128.saturating_pow(u32::try_from(tens.abs()).unwrap_or(u32::MAX));
        let value = digits.saturating_mul(1 << twos);
        if tens < 0 { value.div_ceil(scale) } else { value.saturating_mul(scale) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_compare_by_value() {
        for (text, thousandths) in [
            ("1Gi", 1000 << 30),
            ("1024Mi", 1000 << 30),
            ("1.5Ki", 1_536_000),
            ("2k", 2_000_000),
            ("1M", 1_000_000_000),
            ("1500m", 1500),
            ("12e3", 12_000_000),
            ("1E", 10_u128.pow(21)),
            ("1e999", u128::MAX),
            ("", 0),
        ] {
            assert_eq!(Size(text.into()).thousandths(), thousandths, "{text}");
        }
    }
}
