//! Sizes and durations as people write them.

use std::time::Duration;

/// `90s`, `10m`, `1h30m`, `250ms`, `7d`. A bare number is seconds, as for `sleep` and `timeout`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "give a duration such as 250ms, 90s, 10m, 1h30m or 7d".into())
}

/// Bytes, or a number and a unit. `MB` counts in thousands, and `MiB` and `M` in 1024s.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let bytes = unit_bytes(&unit.to_ascii_lowercase()).and_then(|unit| {
        let number = number.trim();
        if let Ok(whole) = number.parse::<u64>() {
            return whole.checked_mul(unit);
        }
        let bytes = number.parse::<f64>().ok()? * unit as f64;
        (unit > 1 && (0.0..u64::MAX as f64).contains(&bytes)).then_some(bytes as u64)
    });
    bytes.ok_or_else(|| "give a number of bytes, or a size such as 64KiB, 8MiB or 2GB".into())
}

fn unit_bytes(unit: &str) -> Option<u64> {
    if matches!(unit, "" | "b") {
        return Some(1);
    }
    let power = "kmgt".find(unit.get(..1)?)? as u32 + 1;
    match &unit[1..] {
        "" | "i" | "ib" => Some(1024_u64.pow(power)),
        "b" => Some(1000_u64.pow(power)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_with_units_or_as_seconds() {
        for (text, millis) in
            [("250ms", 250), ("1.5s", 1500), ("1h30m", 5_400_000), ("2", 2000), ("0", 0)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "soon", "inf", "NaN", "1e99", "99999999999999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_parse_with_binary_and_decimal_units() {
        for (text, bytes) in
            [("4096", 4096), ("8MiB", 8 << 20), ("8m", 8 << 20), ("2 kB", 2000), ("1.5KiB", 1536)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1K", "1.5", "8XiB", "8é", "99999999999TiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
