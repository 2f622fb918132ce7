//! How much a line looks like the cause of a failure.
//!
//! Each rule is about how tools report failure, and none about one project or CI service.

use std::ops::Range;
use std::sync::LazyLock;

use super::Pattern;

/// From the least to the most telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Severity {
    /// Prose with a word of failure in it.
    Mention,
    /// A message about a place in a file, in any language.
    Place,
    /// Word that a command has ended badly. What it printed last says why.
    Exit,
    /// A log level, or a tool's word that something failed.
    Verdict,
    /// The line that opens the report of one failing test.
    Header,
    /// A compiler's or runtime's own statement of what went wrong.
    Diagnosis,
}

/// Every line that counts without a failure holds one of these. They are few, literal and at least
/// four bytes long, so that a block is searched for them with vector instructions.
const CLUES: &str = "rror|RROR|ERR!|fail|FAIL|atal|ATAL|anic|xcep|ceback|ssertion|Caused|\
    E   |\\*\\*\\* |\\*\\* \\(|not ok|undefined|multiple def|n fault|dumped|CRITICAL|SEVERE|\
    t found|No space| stdout -";

/// None of [`CLUES`] is longer.
pub(super) const CLUE_MAX: u64 = 16;

/// The same as [`CLUES`], for the other lines.
const LOOSE_CLUES: &str = r"(?x)
      Fail | Killed | denied | refused | No\ such | f\ memory | imed\ out | annot\ | ould\ not
    | nable\ to | xit | non-zero | xpected | (?u:[✖✕✗✘×●])\ | \ _+$ | [0-9]\)\ | \ line\ [0-9]
    | [a-zA-Z][0-9]?[:(][0-9]+[:,\x20]";

/// What only a report of an error looks like.
const CRASH: &str = r"(?x)
      panicked\ at | ^panic: | ^E\ {3} | ^Caused\ by: | ^Exception\ in\ thread | ^\s*\*\*\ \([A-Za-z]
    | undefined\ (reference|symbol) | multiple\ definition\ of
    | Segmentation\ fault | core\ dumped | [Aa]ssertion\ .*failed
    | \*\*\*\ (No\ rule|missing) | No\ space\ left | command\ not\ found";

/// `error:` and `KeyError:`, which source code has too.
const LABEL: &str = r"(?x)
      (^|[\s\]:)%])(?i-u:error|fatal)(\[\w+\]|\ [A-Z]+[0-9]+)?:(\s|$)
    | (^|[\s\]:(])[\w.$]*[a-zA-Z](Error|Exception)(\ \[\w+\])?(:\s|:?$)";

const HEADER: &str = r"(?x)
      ^\s*---\ FAIL | ^\s*not\ ok\b | ^----\ .*\ stdout\ ----$ | ^\s*FAIL:?\ +\S
    | <<<\ (FAILURE|ERROR) | ^\s*Traceback\ \( | ^stack\ traceback:";

/// Headers that could also be an item of a list or a title.
const LOOSE_HEADER: &str = r"(?x)
      ^\s*[0-9]+\)\ \S | ^_+\ .*\ _+$ | ^\s*(Failure|Error):$ | ^\s*(?u:●)\ ";

/// A level or a verdict that leads its line, but for a time or a tag.
const VERDICT: &str = r"(?x)
      (^|^\[|[0-9]Z?\ +\[?|\]\ *\[?|\ [-|]\ )(ERROR|FATAL|FAIL|FAILED|FAILURE|CRITICAL|SEVERE)([\s\]|:!]|$)
    | \.\.\.\ FAILED$ | ^npm\ (error|ERR!) | ^\S+:\ \*\*\*
    | level\x22?[=:]\ ?\x22?(error|fatal) | \ \[(error|fatal)\]\ | ^\[(error|fatal)\]";

const LOOSE_VERDICT: &str = r"(?x)
      (^|[\s\[|=:(])(ERROR|FATAL|FAIL|FAILED|FAILURES?|CRITICAL|SEVERE)([\s\]|:!)]|$)
    | \bKilled\b | [Oo]ut\ of\ memory | ^\s*(Failures|Failed\ \w+|Errors?(\ \w+)?):
    | ^\s*[0-9]+:[0-9]+\ +error\ | ^\s*(?u:[✖✕✗✘×])\ ";

const EXIT: &str = r"(?x)
      [Ee]xit(ed)?\ (with\ )?((code|status|value):?\ )?[1-9] | non-zero\ (exit|code|status)";

/// `cart.c:7:13: erreur:`, `cart.ts(2,22): ` and `at cart.pl line 7`.
const PLACE: &str = r"(?x)
      \.[a-zA-Z]\w*(:[0-9]+(:[0-9]+)?:?|\([0-9]+,[0-9]+\):)\ ((?u:[^\x20:]+)\ ?:\ )?
    | \ at\ (\S+\ )?line\ [0-9]";

const MENTION: &str = r"(?x)
      (^|[\s(\[])([Ee]rrors?|[Ff]ail(ed|ure|ures|ing)|[Ff]atal|[Ee]xception|[Pp]anic|[Cc]annot)
      ([\s,;!)\]]|[:.](\s|$)|$)
    | (Permission|[Aa]ccess)\ denied | [Cc]onnection\ refused | not\ found | No\ such\ file
    | [Tt]imed\ out | [Cc]ould\ not | [Uu]nable\ to | \b([Ee]|[Uu]ne)xpected\b";

/// Warnings, frames of a stack, and counts of nothing: these outweigh a place or a mention.
const HARMLESS: &str = r"(?x)
      (^|[\s\[])(?i-u:warn|warning|note|debug)[:\]\s] | \b(0|[Nn]o|without)\ (error|fail)
    | (?i-u:errors?|failed|failures?)[:=]\ ?0\b | ^\s+(at|from)\ ";

/// This outweighs any sign: the line is about a test that passed, is a warning, or quotes source.
const QUOTED: &str = r"(?x) \bPASS(ED)?\b | \.\.\.\ ok$ | ^\s*(ok\ |(?u:[✓✔√])) | ^\s*[0-9]*\ +\|
    | ^(\S+\ )?warning:";

/// What may be source code, also in a diff or with a line number. Tools put their own labels at
/// the margin.
const SOURCE: &str = r"(?x)
      ^[-+]?\s | ^(\S+[-:])?[0-9]+[-:](\t|\ \ ) | (^|^\+|[0-9][-:])(\#|//|/\*|--)\ | [{,]$
    | (^|[-+\s:])(except|raise|rescue|catch|throw|class|def|fn|func|function)\ [\w(]";

/// Work that went well: a passing test, a step of a download or a build, a bar, a row of dots.
const PROGRESS: &str = r"(?x)
      \b(PASS(ED)?|OK|RUN|SUCCESS|SKIPPED)\b | \.\.\.?\ ?(ok|done|yes|no)\.?$ | ^\s*(ok\s|(?u:[✓✔√]))
    | ^\s*(\[[\w\x20:/]*\]\ *)?([A-Z][a-z]+ing|Downloaded|Installed)\ | [0-9]\ ?% | [kKM]i?B/s | ^\.{4}";

const WARNING: &str = r"(^|[\s\[])(?i-u:warn|warning)[:\]\s]";

/// A pattern that gives a line its severity.
struct Sign {
    severity: Severity,
    pattern: Pattern,
    /// Whether it counts even if the job has not failed.
    is_strict: bool,
}

pub(super) struct Judge {
    clues: Pattern,
    all_clues: Pattern,
    /// All the strict signs as one pattern, and all the signs: most lines need only this one try.
    any_strict: Pattern,
    any: Pattern,
    /// The first that matches decides.
    signs: Vec<Sign>,
    harmless: Pattern,
    quoted: Pattern,
    source: Pattern,
    progress: Pattern,
    warning: Pattern,
}

impl Judge {
    /// Compiled when it is first needed.
    pub fn shared() -> Option<&'static Self> {
        static JUDGE: LazyLock<Option<Judge>> = LazyLock::new(Judge::compile);
        JUDGE.as_ref()
    }

    fn compile() -> Option<Self> {
        // ASCII classes compile in a fraction of the time, and keep the fast engine on other text.
        let ascii = |source: &str| {
            let source = source.replace(r"\S", r"(?u:[^\x20\t])").replace(".*", "(?u:.*)");
            Pattern::new(&format!("(?-u){source}")).ok()
        };
        let signs = [
            (Severity::Header, HEADER, true),
            (Severity::Header, LOOSE_HEADER, false),
            (Severity::Diagnosis, CRASH, true),
            (Severity::Diagnosis, LABEL, true),
            (Severity::Verdict, VERDICT, true),
            (Severity::Verdict, LOOSE_VERDICT, false),
            (Severity::Exit, EXIT, false),
            (Severity::Place, PLACE, false),
            (Severity::Mention, MENTION, false),
        ];
        let sign = |(severity, source, is_strict)| {
            Some(Sign { severity, pattern: ascii(source)?, is_strict })
        };
        let union = |strict_only: bool| {
            let chosen = signs.iter().filter(|(.., is_strict)| *is_strict || !strict_only);
            let sources: Vec<_> = chosen.map(|(_, source, _)| format!("(?:{source})")).collect();
            ascii(&sources.join("|"))
        };
        Some(Self {
            any_strict: union(true)?,
            any: union(false)?,
            clues: Pattern::new(CLUES).ok()?,
            all_clues: ascii(&format!("(?u:{CLUES})|{LOOSE_CLUES}"))?,
            signs: signs.into_iter().map(sign).collect::<Option<_>>()?,
            harmless: ascii(HARMLESS)?,
            quoted: ascii(QUOTED)?,
            source: ascii(SOURCE)?,
            progress: ascii(PROGRESS)?,
            warning: ascii(WARNING)?,
        })
    }

    /// A cheap pattern that matches every line with a severity.
    pub fn clues(&self, failed: bool) -> &Pattern {
        if failed { &self.all_clues } else { &self.clues }
    }

    /// The line's severity, and the words that give it. Unless the job has `failed`, only what can
    /// be nothing but an error counts.
    pub fn weigh(&self, line: &str, failed: bool) -> Option<(Severity, Range<usize>)> {
        let any = if failed { &self.any } else { &self.any_strict };
        if !any.is_match(line) || self.quoted.is_match(line) {
            return None;
        }
        let mut signs = self.signs.iter().filter(|sign| failed || sign.is_strict);
        let (severity, words) = signs
            .find_map(|sign| Some((sign.severity, sign.pattern.find(line, 0..line.len())?)))?;
        // In the middle of a sentence, `error:` is only a word.
        let mut before = line[..words.start].rsplit(' ');
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphabetic());
        if line[words.clone()].starts_with(" error:")
            && (0..3).all(|_| before.next().is_some_and(is_word))
        {
            return (failed && !self.harmless.is_match(line)).then_some((Severity::Mention, words));
        }
        let excused = match severity {
            Severity::Mention | Severity::Place => self.harmless.is_match(line),
            Severity::Diagnosis if !failed => {
                let in_string = line[..words.start].matches('"').count() % 2 == 1;
                in_string || self.source.is_match(line)
            }
            _ => false,
        };
        (!excused).then_some((severity, words))
    }

    pub fn is_warning(&self, line: &str) -> bool {
        self.warning.is_match(line) && self.weigh(line, true).is_none()
    }

    /// Whether the line only says that work goes on, or went well.
    pub fn is_progress(&self, line: &str) -> bool {
        self.progress.is_match(line) && self.weigh(line, true).is_none()
    }
}
