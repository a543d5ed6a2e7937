//! Numbers for reading.

/// Two or three significant digits.
fn rounded(value: f64) -> String {
    if value < 9.95 { format!("{value:.1}") } else { format!("{value:.0}") }
}

pub fn duration(ns: u64) -> String {
    match ns {
        0..1000 => format!("{ns} ns"),
        1000..999_500 => format!("{} us", rounded(ns as f64 / 1e3)),
        999_500..999_500_000 => format!("{} ms", rounded(ns as f64 / 1e6)),
        999_500_000..600_000_000_000 => format!("{} s", rounded(ns as f64 / 1e9)),
        _ => format!("{} min", rounded(ns as f64 / 6e10)),
    }
}

pub fn bytes(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
            format!("{} {unit}", rounded(bytes as f64 / (1u64 << (10 * power)) as f64))
        }
    }
}

pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A mean or a percentage.
pub fn figure(value: f64) -> String {
    if value >= 1000.0 || (value >= 0.0 && value.fract() == 0.0) {
        count(value.round() as u64)
    } else {
        format!("{value:.2}")
    }
}

/// "1 call", "2 calls".
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// Each of `digits` followed by any number of zeros, such as 1, 2, 5, 10, 20, 50 and so on.
pub fn round_numbers(digits: &[u64]) -> impl Iterator<Item = u64> {
    (0..19).flat_map(move |zeros| digits.iter().map(move |digit| digit * 10u64.pow(zeros)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_changes_its_unit_before_it_would_round_to_a_thousand() {
        let shown = [999, 1000, 9_949, 9_960, 999_499, 999_500, 600_000_000_000].map(duration);
        assert_eq!(shown, ["999 ns", "1.0 us", "9.9 us", "10 us", "999 us", "1.0 ms", "10 min"]);
    }

    #[test]
    fn sizes_and_counts_are_readable_at_both_ends_of_the_range() {
        assert_eq!([0, 1023, 1536, u64::MAX].map(bytes), ["0 B", "1023 B", "1.5 KiB", "16 EiB"]);
        assert_eq!([0, 1_002_003].map(count), ["0", "1,002,003"]);
        assert_eq!([counted(1, "launch"), counted(2, "launch")], ["1 launch", "2 launches"]);
    }
}
