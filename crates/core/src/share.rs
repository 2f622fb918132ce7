//! Divides a result's room for output among several jobs.

/// What the text form puts before each line of a row's output. It counts against the room.
pub const ROW_INDENT: &str = "  ";

/// With less than this, a part of a job's output says nothing.
const LEAST_PART: usize = 320;

/// What one job of a result has to show.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    /// How many bytes its new output takes, with its indentation.
    pub bytes: usize,
    /// Failures get the room first.
    pub has_failed: bool,
}

/// The most bytes for each claim. Short outputs come whole, and long ones share the rest equally.
/// Where that would leave each too little, the first get a useful part and the others none.
pub fn share(mut room: usize, claims: &[Claim]) -> Vec<usize> {
    let mut shares = vec![0; claims.len()];
    for has_failed in [true, false] {
        let (mut chosen, mut unclaimed) = (Vec::new(), room);
        for (at, claim) in claims.iter().enumerate().filter(|it| it.1.has_failed == has_failed) {
            // The very first gets something even in a small room.
            let is_first = has_failed && chosen.is_empty();
            let least = claim.bytes.min(LEAST_PART);
            if claim.bytes > 0 && (least <= unclaimed || is_first) {
                unclaimed = unclaimed.saturating_sub(least);
                chosen.push(at);
            }
        }
        chosen.sort_by_key(|at| claims[*at].bytes);
        for (done, at) in chosen.iter().enumerate() {
            shares[*at] = claims[*at].bytes.min(room / (chosen.len() - done));
            room -= shares[*at];
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(room: usize, claims: &[(usize, bool)]) -> Vec<usize> {
        let claims = claims.iter().map(|&(bytes, has_failed)| Claim { bytes, has_failed });
        share(room, &claims.collect::<Vec<_>>())
    }

    #[test]
    fn failures_come_first_and_short_outputs_whole() {
        assert_eq!(shares(8000, &[(50, false), (9000, true), (100, true)]), [0, 7900, 100]);
        assert_eq!(shares(8000, &[(9000, false), (1000, true), (9000, false)]), [3500, 1000, 3500]);
        assert_eq!(shares(700, &[(9000, true); 3]), [350, 350, 0]);
        assert_eq!(shares(100, &[(9000, true), (5, false)]), [100, 0]);
    }
}
