//! Signals by name, since their numbers differ between the two ends of a session.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

macro_rules! signals {
    ($($variant:ident $name:literal $linux:literal $bsd:literal,)*) => {
        /// A Unix signal. It parses from `TERM`, `SIGTERM` or `15`, in any letter case.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Signal {
            /// One without a portable name, by its number on the job's machine.
            Other(u8),
            $(#[doc = concat!("`SIG", $name, "`")] $variant,)*
        }

        const NAMED: &[(Signal, &str, u8)] = &[
            $((Signal::$variant, $name, if cfg!(target_os = "macos") { $bsd } else { $linux }),)*
        ];
    };
}

// Records store the position in this list: only append to it.
signals! {
    Hup "HUP" 1 1, Int "INT" 2 2, Quit "QUIT" 3 3, Ill "ILL" 4 4, Trap "TRAP" 5 5,
    Abrt "ABRT" 6 6, Bus "BUS" 7 10, Fpe "FPE" 8 8, Kill "KILL" 9 9, Usr1 "USR1" 10 30,
    Segv "SEGV" 11 11, Usr2 "USR2" 12 31, Pipe "PIPE" 13 13, Alrm "ALRM" 14 14,
    Term "TERM" 15 15, Chld "CHLD" 17 20, Cont "CONT" 18 19, Stop "STOP" 19 17,
    Tstp "TSTP" 20 18, Ttin "TTIN" 21 21, Ttou "TTOU" 22 22, Urg "URG" 23 16,
    Xcpu "XCPU" 24 24, Xfsz "XFSZ" 25 25, Vtalrm "VTALRM" 26 26, Prof "PROF" 27 27,
    Winch "WINCH" 28 28, Io "IO" 29 23, Sys "SYS" 31 12,
}

impl Signal {
    /// The signal that has this number on this machine.
    pub fn from_number(number: u8) -> Self {
        NAMED.iter().find(|row| row.2 == number).map_or(Self::Other(number), |row| row.0)
    }

    /// Its number on this machine.
    pub fn number(self) -> u8 {
        match self {
            Self::Other(number) => number,
            _ => NAMED.iter().find(|row| row.0 == self).map_or(0, |row| row.2),
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMED.iter().find(|row| row.0 == *self) {
            Some((_, name, _)) => write!(f, "SIG{name}"),
            None => write!(f, "SIG{}", self.number()),
        }
    }
}

impl FromStr for Signal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let upper: String = text.trim().chars().take(20).collect::<String>().to_ascii_uppercase();
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        if let Ok(number @ 1..=64) = name.parse() {
            return Ok(Self::from_number(number));
        }
        NAMED.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| {
            let names: Vec<&str> = NAMED.iter().map(|row| row.1).collect();
            ErrorKind::InvalidArgument
                .error(format!("{upper:?} is not a signal: use one of {}", names.join(", ")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_parses_back_from_its_name_and_number() {
        for number in 1..=64 {
            let signal = Signal::from_number(number);
            assert_eq!(signal.number(), number);
            assert_eq!(signal.to_string().to_lowercase().parse(), Ok(signal));
            assert_eq!(number.to_string().parse(), Ok(signal));
        }
    }

    #[test]
    fn zero_and_unknown_names_are_refused() {
        for text in ["0", "-1", "65", "", "TERMINATE"] {
            assert_eq!(text.parse::<Signal>().unwrap_err().kind, ErrorKind::InvalidArgument);
        }
    }
}
