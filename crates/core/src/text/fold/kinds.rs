//! What kind of line a line is, judged by that line alone.
//!
//! Each rule is about how a test runner, an installer or a runtime prints, and none about a project.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// One or more tests passed.
    Passing,
    /// A test began, and its verdict comes on a later line.
    Started,
    /// A step of an install.
    Progress,
    /// A setting that a test runner prints before it starts.
    Setting,
    /// How many tests a runner has found, which its summary says again.
    Found,
    /// A sentence that a runner adds to every report or list of one kind.
    Advice,
    /// The place and the message of one of the warnings that a test runner has collected.
    Warning,
    /// A frame of a traceback that has its source on the indented lines under it.
    FrameAbove,
    /// A frame that is one line.
    Frame,
    /// The place of a frame whose function is on the line before it.
    PlaceOfFunction,
    /// The place of a frame whose source is above it, back to a `FrameDivider`.
    PlaceOfSource,
    FrameDivider,
    /// Opens the report of a failure, which goes on to the next heading.
    Header,
    /// Opens the report of a failure, which goes on while its lines are indented.
    HeaderOfIndented,
    /// Opens a traceback.
    Crash,
    /// Names a failing test, and opens no report.
    Failing,
    Error,
    /// The verdict of a run whose tests did run.
    Summary,
    /// Any other verdict.
    Verdict,
    /// A heading that ends a report.
    Section,
    Other,
}

/// What a line proves the output around it to be. Each is a bit of a set.
pub(super) type Signs = u8;
const NONE: Signs = 0;
pub(super) const TESTS: Signs = 1;
pub(super) const INSTALL: Signs = 2;
const TRACEBACK: Signs = 4;

/// The first rule that matches at the start of a line decides. A group holds what the line is about:
/// a failing test's name, or a warning's message.
const RULES: &[(Kind, Signs, &str)] = &[
    // pytest
    (Kind::Summary, TESTS, r"=*\ ?\d+\ (?:passed|failed)\b.*\ in\ [\d.]+"),
    (
        Kind::Verdict,
        TESTS,
        r"=*\ ?\d+\ (?:errors?|skipped|deselected|warnings?|x[a-z]+ed)\b.*\ in\ [\d.]+s",
    ),
    (
        Kind::Section,
        TESTS,
        r"=+\ (?:test\ session\ starts|FAILURES|ERRORS|(?:short\ test|warnings)\ summary)",
    ),
    (Kind::Section, NONE, r"={3,}\ .*\ ={3,}$ | !{3,}\  | _+\ coverage:"),
    // A dash begins the message, unless it is in the brackets of a test's parameters.
    (
        Kind::Failing,
        TESTS,
        r"(?:FAILED|ERROR)\ (\S+\.py(?:::(?:\[(?:[^\[\]]|\[[^\]]*\])*\]|.)*?)?)(?:\ -\ .*)?$",
    ),
    (Kind::Failing, TESTS, r"(\S+\.py::.*)\ (?:FAILED|ERROR)\ *(?:\[\ *\d+%\])?$"),
    (
        Kind::Passing,
        TESTS,
        r"\S+::.*\ (?:SUB)?PASSED(?:\(.*\))?\ *(?:\[\ *\d+%\])?$ | (?:\[gw\d+\].*\ )?PASSED\ \S+::",
    ),
    (Kind::Passing, TESTS, r"(?:\S+\.py\ )?[.sx]*\.[.sx]*\ +\[\ *\d+%\]$"),
    (Kind::Other, NONE, r"configfile:.*WARNING"),
    (
        Kind::Setting,
        NONE,
        r"(?:cachedir|rootdir|configfile|testpaths|plugins|asyncio|benchmark|metadata):\ ",
    ),
    (Kind::Found, NONE, r"(?:collecting\ \.\.\.\ )?collected\ \d+\ items?(?:\ /\ \d+\ \w+)*$"),
    (
        Kind::Advice,
        NONE,
        r"ImportError\ while\ importing\ test\ module\ | Hint:\ make\ sure\ your\ test\ modules
        | Traceback:$ | --\ Docs:\ \S+warnings",
    ),
    (Kind::Warning, NONE, r"\ \ \S+:\d+:\ (\w*Warning:\ .*)"),
    (Kind::FrameDivider, NONE, r"(?:_\ ){8}"),
    (Kind::Header, NONE, r"_+\ [^_\ ].*\ _+$"),
    (Kind::Crash, TESTS, r"ImportError\ while\ loading\ conftest"),
    (Kind::Error, NONE, r"E\ {3}"),
    (Kind::FrameAbove, TRACEBACK, r"(?:\S+\.py|<frozen\ \S+>):\d+:\ in\ \S+$"),
    (Kind::PlaceOfSource, NONE, r"\S+\.py:\d+:\ ?\w*$"),
    // unittest, and Python's tracebacks
    (Kind::Summary, TESTS, r"Ran\ \d+\ tests?\ in\ "),
    (Kind::Verdict, NONE, r"(?:OK|FAILED)(?:\ \(.*\))?$"),
    (Kind::Header, TESTS, r"(?:FAIL|ERROR):\ (\w+\ \([\w.]+\).*)"),
    (Kind::Passing, TESTS, r"test\w*\ \([\w.]+\)\ \.\.\.\ ok$"),
    (Kind::Crash, TRACEBACK, r"\s*Traceback\ \(most\ recent"),
    (Kind::FrameAbove, TRACEBACK, r#"\s+File\ ".*",\ line\ \d+,\ in\ "#),
    // cargo, and Rust's backtraces
    (Kind::Summary, TESTS, r"test\ result:\ "),
    (Kind::Section, TESTS, r"running\ \d+\ tests?$"),
    (Kind::Section, NONE, r"failures:$"),
    (Kind::Passing, TESTS, r"test\ \S.*\ \.\.\.\ ok$ | \ +PASS\ \[\ *[\d.]+s\]"),
    (Kind::Failing, TESTS, r"test\ (\S.*?)(?:\ -\ should\ panic)?\ \.\.\.\ FAILED$"),
    (Kind::Header, TESTS, r"----\ (.+)\ stdout\ ----$"),
    (Kind::HeaderOfIndented, NONE, r"error\[E\d+\]:"),
    (Kind::Crash, TRACEBACK, r"thread\ '.*panicked\ at\ "),
    (Kind::PlaceOfFunction, TRACEBACK, r"\ {8,}at\ \S+\.rs:\d+"),
    (Kind::Progress, INSTALL, r"\ +(?:Compiling|Checking|Downloaded|Fresh)\ \S+\ v\d"),
    // go test, and Go's tracebacks
    (Kind::Summary, TESTS, r"(?:ok\ *|FAIL)\t\S+\t(?:[\d.]+s|\(cached\))"),
    (Kind::Verdict, NONE, r"(?:PASS|FAIL)$ | FAIL\t"),
    (Kind::Started, TESTS, r"===\ (?:RUN|PAUSE|CONT|NAME)\ "),
    (Kind::Passing, TESTS, r"\ *---\ PASS:\ "),
    (Kind::HeaderOfIndented, TESTS, r"---\ FAIL:\ (\S+)"),
    (Kind::Failing, TESTS, r"\ +---\ FAIL:\ (\S+)"),
    (Kind::Crash, NONE, r"panic:\ "),
    (Kind::PlaceOfFunction, TRACEBACK, r"\t\S+\.go:\d+(?:\ \+0x\w+)?$"),
    (Kind::Progress, INSTALL, r"go:\ downloading\ "),
    // Jest and Vitest
    (Kind::Summary, TESTS, r"\ *Tests:?\ +\d+\ (?:passed|failed|skipped)"),
    (Kind::Verdict, TESTS, r"\ *Test\ (?:Suites:|Files)\ +\d+\ "),
    (Kind::Section, TESTS, r"\ RUN\ +v\d | (?:⎯)+\ Failed\ | Summary\ of\ all\ failing"),
    (Kind::Header, TESTS, r"\ ?FAIL\ +(\S.*\ [>\[]\ .*)"),
    (Kind::Passing, TESTS, r"\ ?PASS\ +\S+\.[cm]?[jt]sx?\b | \ +✓\ \S+\.(?:test|spec)\.\w+\ "),
    (Kind::Other, NONE, r"\ +●\ Console$"),
    (Kind::HeaderOfIndented, NONE, r"\ +●\ (.+)"),
    // node --test, with its reporters spec and TAP
    (Kind::Verdict, TESTS, r"(?:ℹ|\#)\ (?:tests|suites|pass|fail|cancelled|skipped|todo)\ \d+$"),
    (Kind::HeaderOfIndented, NONE, r"\ *✖\ .*\ \([\d.]+ms\)$ | \ *not\ ok\ \d"),
    // Tracebacks of Node and Java
    (Kind::Crash, TRACEBACK, r"Exception\ in\ thread\ "),
    (
        Kind::Frame,
        TRACEBACK,
        r"\s+at\ .*(?::\d+:\d+\)?(?:\ \{)?|\((?:\w+\.\w+:\d+|Native\ Method|Unknown\ Source|<anonymous>)\).*)$",
    ),
    (Kind::Frame, NONE, r"\ ❯\ .*:\d+:\d+$"),
    // pip
    (Kind::Verdict, INSTALL, r"Successfully\ installed\ "),
    (
        Kind::Progress,
        INSTALL,
        r"Requirement\ already\ satisfied:\ .*\(from\ | Installing\ collected\ packages:",
    ),
    (
        Kind::Progress,
        INSTALL,
        r"\ *(?:Downloading|Using\ cached|Processing)\ \S+\.(?:whl|tar\.gz|zip)\b",
    ),
    (
        Kind::Other,
        INSTALL,
        r"Requirement\ already\ satisfied: | Obtaining\ file: | Defaulting\ to\ user\ installation | hint:\ See\ PEP\ ",
    ),
    (Kind::Other, NONE, r".*finished\ with\ status\ 'error' | .*\ \.\.\.\ error$"),
    (
        Kind::Progress,
        NONE,
        r"\ *(?:
        Collecting | Installing\ (?:build|backend) | Getting\ requirements | Preparing\ (?:\w+\ )?metadata
        | Checking\ if\ build | Building\ (?:wheels?|editable)\ for | Created\ wheel | Stored\ in
        | Successfully\ (?:built|uninstalled) | Attempting\ uninstall: | Found\ existing | Uninstalling
        | (?:━)+)\ ",
    ),
    // npm, and its like
    (
        Kind::Verdict,
        INSTALL,
        r"(?:added|changed|removed)\ \d+\ packages?\b | up\ to\ date\b.*\ in\ \d",
    ),
    (Kind::Progress, INSTALL, r"npm\ (?:http|timing|sill|verb)\w*\ | Progress:\ resolved\ \d"),
    (Kind::Error, INSTALL, r"npm\ (?:error|ERR!)\ code\ "),
    // apt
    (Kind::Verdict, INSTALL, r"\d+\ upgraded,\ \d+\ newly\ installed"),
    (
        Kind::Progress,
        INSTALL,
        r"(?:Get|Hit):\d+\ \S+:/ | Preparing\ to\ unpack\ \.\.\. | Selecting\ previously\ unselected
        | (?:Unpacking|Setting\ up|Processing\ triggers\ for)\ \S+\ \(.*\)\ \.\.\.$",
    ),
    (
        Kind::Progress,
        NONE,
        r"\(Reading\ database | Reading\ (?:package\ lists|state) | Building\ dependency\ tree",
    ),
    // Any tool
    (Kind::Passing, NONE, r"\ *(?:✓|✔|√)\ | .*\ \.\.\.\ ok$ | PASSED\ *(?:\[\ *\d+%\])?$"),
    (
        Kind::Failing,
        NONE,
        r"\ *(?:✕|×|✖|✗)\ | \ *not\ ok\ | \ *FAIL(?:ED)?\ | .*\ \.\.\.\ (?:FAIL|ERROR)$",
    ),
    (
        Kind::Error,
        NONE,
        r"(?:ERROR|error|E|fatal|Caused\ by):\ | \ *[\w.$]*(?:Error|Exception)(?:\ \[\w+\])?(?::|$) | assertion\ ",
    ),
];

/// Where the code of a language, or of an installed package, lies.
const LIBRARY: &str = r"
      (?:site|dist)-packages[/\\] | [/\\]lib[/\\]python[\d.]+[/\\] | Python\d+\\Lib\\ | <frozen\x20
    | node_modules[/\\] | [\ (]node:\w | \(<anonymous>\)
    | /rustc/ | [/\\]\.cargo[/\\](?:registry|git)[/\\] | /rustlib/src/
    | /pkg/mod/ | /src/(?:runtime|testing|reflect)/\w+\.go
    | at\ (?:javax?|jdk|sun|kotlin|scala|junit|org\.(?:junit|gradle|apache|springframework))\.";

/// What differs from run to run, and says nothing: an object's address, a thread's id, a test's time
/// or its temporary directory.
const INCIDENTAL: &str = r"\ at\ 0x[0-9a-fA-F]+ | \(\d+\)\ panicked | \ \([\d.]+\ ?m?s\)$ | /pytest-\d+/ | /tmp/tmp\w{8}\b";

pub(super) struct Rules {
    kinds: Regex,
    library: Regex,
    incidental: Regex,
}

impl Rules {
    /// Compiled when they are first needed.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Option<Rules>> = LazyLock::new(Rules::compile);
        SHARED.as_ref()
    }

    fn compile() -> Option<Self> {
        // ASCII classes compile in a fraction of the time.
        let syntax = syntax::Config::new().unicode(false).utf8(false).ignore_whitespace(true);
        let compile = |sources: &[&str]| Regex::builder().syntax(syntax).build_many(sources).ok();
        let kinds: Vec<_> = RULES.iter().map(|(.., source)| *source).collect();
        Some(Self {
            kinds: compile(&kinds)?,
            library: compile(&[LIBRARY])?,
            incidental: compile(&[INCIDENTAL])?,
        })
    }

    pub fn judge(&self, line: &str) -> (Kind, Signs) {
        let found = self.kinds.search_half(&Input::new(line).anchored(Anchored::Yes));
        found.map_or((Kind::Other, NONE), |found| {
            let (kind, signs, _) = RULES[found.pattern().as_usize()];
            (kind, signs)
        })
    }

    /// The failing test that a line names, or the message of its warning.
    pub fn topic<'a>(&self, line: &'a str) -> Option<&'a str> {
        let mut groups = self.kinds.create_captures();
        self.kinds.search_captures(&Input::new(line).anchored(Anchored::Yes), &mut groups);
        line.get(groups.get_group(1)?.range())
    }

    pub fn is_library(&self, frame: &str) -> bool {
        self.library.is_match(frame)
    }

    /// The line without what differs from run to run.
    pub fn essence<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let (mut essence, mut from) = (String::new(), 0);
        for found in self.incidental.find_iter(line) {
            essence.push_str(&line[from..found.start()]);
            from = found.end();
        }
        if from == 0 { line.into() } else { (essence + &line[from..]).into() }
    }
}
