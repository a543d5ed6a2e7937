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
