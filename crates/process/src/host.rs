//! Names a host so that another process can tell whether it may judge, and clear up after, it.

const PID_BITS: u32 = 22;
const START_BITS: u32 = 64 - PID_BITS;

/// A host's place, pid and start time, in the one number that records and claims have room for.
///
/// A place is one home directory, in one pid and time namespace, in one boot of one machine. Pids
/// and start times mean nothing outside it. Zero is a host of which nothing is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct HostId(pub u128);

impl HostId {
    /// `place` is every number that tells this place from others.
    pub(crate) fn new(place: &[u128], pid: u32, start: u64) -> Self {
        if pid >> PID_BITS != 0 {
            return Self::default();
        }
        // FNV-1a. The result is stored, so it must not change with the compiler as std's may.
        let bytes = place.iter().flat_map(|number| number.to_le_bytes());
        let place = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        Self(u128::from(place) << 64 | u128::from(start << PID_BITS | u64::from(pid)))
    }

    /// Whether both are known, and in the same place.
    pub fn is_beside(self, other: Self) -> bool {
        self.0 >> 64 != 0 && self.0 >> 64 == other.0 >> 64
    }

    /// Its process.
    pub fn pid(self) -> u32 {
        self.0 as u32 & ((1 << PID_BITS) - 1)
    }

    /// The low bits of its start time, which on Linux are all of it.
    pub(crate) fn start(self) -> u64 {
        self.0 as u64 >> PID_BITS
    }

    pub(crate) fn started_at(self, start: u64) -> bool {
        self.start() == start & ((1 << START_BITS) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_difference_in_the_place_parts_two_hosts_and_none_in_the_process_does() {
        let host = HostId::new(&[1, 2, 3], 4_194_303, u64::MAX - 1);
        assert!(host.pid() == 4_194_303 && host.started_at(u64::MAX - 1) && !host.started_at(0));
        assert!(host.is_beside(HostId::new(&[1, 2, 3], 7, 8)));
        for place in [[0, 2, 3], [1, 3, 2], [1, 2, 3 | 1 << 100]] {
            assert!(!host.is_beside(HostId::new(&place, 7, 8)));
        }
        assert!(!HostId::default().is_beside(HostId::default()));
    }
}
