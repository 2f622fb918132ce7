//! How much a line looks like the cause of a failure.

use std::ops::Range;
use std::sync::LazyLock;

use super::Pattern;

/// From the least to the most telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// Prose with a word of failure in it.
    Mention,
    /// A log level, or a tool's word that something failed.
    Verdict,
    /// A compiler's or runtime's own statement of what went wrong.
    Diagnosis,
}

/// Every line that has a severity holds one of these. They are few, literal and at least four bytes
/// long, so that a block is searched for them with vector instructions and few false alarms.
const CLUES: &str = "rror|RROR|ERR!|fail|Fail|FAIL|atal|ATAL|anic|xcep|ceback|ssertion|Caused|\
    E   |\\*\\*\\* |not ok|undefined|multiple def|n fault|dumped|Killed|CRITICAL|SEVERE|denied|\
    refused|t found|No such|No space|f memory|imed out|annot |✖ |✕ |● ";

const DIAGNOSIS: &str = r"(?x)
      (^|[\s\]:)])(?i-u:error|fatal)(\[\w+\]|\ [A-Z]+[0-9]+)?:(\s|$)
    | (^|[\s\]:(])[\w.$]*[a-zA-Z](Error|Exception)(\ \[\w+\])?(:\s|:?$)
    | panicked\ at | ^panic: | ^E\ {3} | ^Caused\ by: | ^Exception\ in\ thread
    | undefined\ (reference|symbol) | multiple\ definition\ of
    | Segmentation\ fault | core\ dumped | [Aa]ssertion\ .*failed
    | \*\*\*\ (No\ rule|missing) | \bFATAL\b | ^\s*---\ FAIL | No\ space\ left | command\ not\ found";

const VERDICT: &str = r"(?x)
      (^|[\s\[|=:])(ERROR|FAIL|FAILED|FAILURE|CRITICAL|SEVERE)([\s\]|:!]|$)
    | ^npm\ (error|ERR!) | ^\S+:\ \*\*\* | ^\s*not\ ok\b | ^\s*(?u:[✖✕●])\ | ^Traceback\ \(
    | level\x22?[=:]\ ?\x22?(error|fatal) | \[(error|fatal)\] | \bKilled\b | [Oo]ut\ of\ memory";

const MENTION: &str = r"(?x)
      (^|[\s(\[])([Ee]rrors?|[Ff]ail(ed|ure|ures|ing)|[Ff]atal|[Ee]xception|[Pp]anic|[Cc]annot)
      ([\s,;!)\]]|[:.](\s|$)|$)
    | (Permission|[Aa]ccess)\ denied | [Cc]onnection\ refused | not\ found | No\ such\ file
    | [Tt]imed\ out";

/// Warnings, passing tests, counts of nothing, and source code that a diagnostic quotes.
const HARMLESS: &str = r"(?x)
      (^|[\s\[])(?i-u:warn|warning|note|debug)[:\]\s] | \b(0|[Nn]o|without)\ (error|fail)
    | (?i-u:errors?|failed|failures?)[:=]\ ?0\b
    | \bPASS(ED)?\b | \.\.\.\ ok$ | ^\s*(ok\ |(?u:[✓✔])) | ^\s*[0-9]*\ +\|";

/// The same, where it outweighs even a diagnosis: the line is about a test that passed, or quotes.
const QUOTED: &str = r"(?x) \bPASSED\b | \.\.\.\ ok$ | ^\s*(ok\ [0-9]|(?u:[✓✔])) | ^\s*[0-9]*\ +\|
    | ^(\S+\ )?warning:";

pub(super) struct Judge {
    pub clues: Pattern,
    diagnosis: Pattern,
    verdict: Pattern,
    mention: Pattern,
    harmless: Pattern,
    quoted: Pattern,
}

impl Judge {
    /// Compiled when output first has to be fitted.
    pub fn shared() -> Option<&'static Self> {
        static JUDGE: LazyLock<Option<Judge>> = LazyLock::new(Judge::compile);
        JUDGE.as_ref()
    }

    fn compile() -> Option<Self> {
        // ASCII classes compile in a fraction of the time, and keep the fast engine on other text.
        let ascii = |source: &str| {
            let source = source.replace(r"\S", "[[:graph:]]").replace(".*", "(?u:.*)");
            Pattern::new(&format!("(?-u){source}")).ok()
        };
        Some(Self {
            clues: Pattern::new(CLUES).ok()?,
            diagnosis: ascii(DIAGNOSIS)?,
            verdict: ascii(VERDICT)?,
            mention: ascii(MENTION)?,
            harmless: ascii(HARMLESS)?,
            quoted: ascii(QUOTED)?,
        })
    }

    /// The line's severity, and the words that give it.
    pub fn weigh(&self, line: &str) -> Option<(Severity, Range<usize>)> {
        if !self.clues.is_match(line) {
            return None;
        }
        let levels = [
            (Severity::Diagnosis, &self.diagnosis, &self.quoted),
            (Severity::Verdict, &self.verdict, &self.quoted),
            (Severity::Mention, &self.mention, &self.harmless),
        ];
        let (severity, words, excuse) =
            levels.into_iter().find_map(|(severity, sign, excuse)| {
                Some((severity, sign.find(line, 0..line.len())?, excuse))
            })?;
        (!excuse.is_match(line)).then_some((severity, words))
    }
}
