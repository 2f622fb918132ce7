//! What the name of a variable, or of a member of its value, says of that value.

use super::words::{is_among, is_number, words};

/// These count only as whole words: `PATH` holds `PAT`, and `GIT_AUTHOR_NAME` holds `AUTH`.
const WORDS: &str = "AUTH AUTHORIZATION BEARER COOKIE CREDS DSN JWT KEY KEYS MNEMONIC PASS PAT \
    PEPPER PSK PW SALT SIG TOKENS WEBHOOK";
/// These also count at the end of a word, as in `PGPASSWORD`.
const ENDINGS: &str = "CREDENTIAL CREDENTIALS PASSCODE PASSPHRASE PASSWD PASSWORD PASSWORDS PWD \
    SECRET SECRETS TOKEN";
/// These make a secret's name of `KEY`, `PASS` or `PW` in one word, as `MON` and `BY` do not.
const BEGINNINGS: &str = "ACCESS ACCOUNT ADMIN API APP AUTH DB ENC ENCRYPTION FTP KEY LICENSE \
    MAIL MASTER MYSQL PG PRIV PRIVATE REDIS REQUIRE ROOT SECRET SIGNING SMTP SSH STORE SUDO \
    USER VNC";
/// After a secret's word these name a setting for it, as in `TOKEN_URL`.
const SETTINGS: &str = "ALG ALGORITHM ALIAS ARN AUDIENCE BACKEND BUCKET CLASS CMD COMMAND COUNT \
    DOMAIN DRIVER EMAIL ENABLED ENDPOINT EXPIRATION EXPIRES EXPIRY FINGERPRINT FORMAT HELPER HOST \
    ID ISSUER LENGTH LIFETIME LIMIT METHOD MODE MODEL NAME NAMESPACE PORT PREFIX PROVIDER REGION \
    SCOPE SCOPES SHA SIZE STORE TIMEOUT TTL TYPE URI URL USER USERNAME VERSION";
/// After a secret's word these say where it is kept.
const PLACES: &str = "DIR FILE PATH SOCK SOCKET";
/// Just before a secret's word these give it another sense, as in `CACHE_KEY` and `MAX_TOKENS`.
const OTHER_SENSES: &str = "BOS BUILD CACHE EOS FOREIGN GROUP HOST IDEMPOTENCY ISSUE JOB MAX MIN \
    NUM OBJECT PAD PARTITION PLAN PRIMARY PROJECT PUB PUBLIC PUBLISHABLE REPO RESTORE ROUTING \
    SITE SORT STEP";

/// What a name says that its value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Nothing,
    /// It ends in a secret's word, as `DB_PASSWORD` does.
    Secret,
    /// It has one before other words, as `TOKEN_FOR_CI` and `AUTH_STRATEGY` do.
    PerhapsSecret,
    /// The file or socket that has a secret.
    Place,
}

pub(super) fn meaning(name: &str) -> Meaning {
    // The first has the name of a setting of git, and the others unlock a password manager.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return Meaning::Nothing;
    } else if name == "BW_SESSION" || name.starts_with("OP_SESSION_") {
        return Meaning::Secret;
    }
    let upper: Vec<String> =
        words(name).filter(|word| !is_number(word)).map(str::to_ascii_uppercase).collect();
    let Some(at) = upper.iter().rposition(|word| is_secret_word(word)) else {
        return Meaning::Nothing;
    };
    let (before, word, after) = (&upper[..at], upper[at].as_str(), &upper[at + 1..]);
    let has_other_sense = is_among("KEY KEYS TOKENS", word) || before.len() == 1 && word == "TOKEN";
    let senses = if word == "TOKEN" { "BOS EOS MAX MIN PAD" } else { OTHER_SENSES };
    // An id of these is half of a login to AWS or Vault.
    let is_of_login = word == "SECRET" || before.last().is_some_and(|it| it == "ACCESS");
    match after.last() {
        _ if has_other_sense && before.last().is_some_and(|it| is_among(senses, it)) => {
            Meaning::Nothing
        }
        Some(_) if is_of_login && after == ["ID"] => Meaning::PerhapsSecret,
        Some(last) if is_among(PLACES, last) => Meaning::Place,
        Some(last) if is_among(SETTINGS, last) => Meaning::Nothing,
        Some(_) => Meaning::PerhapsSecret,
        // These are as often a count, a cookie's name, a database's address and the key of a map.
        None if is_among("TOKENS COOKIE DSN", word) || word == "KEY" && before.is_empty() => {
            Meaning::PerhapsSecret
        }
        None => Meaning::Secret,
    }
}

fn is_secret_word(word: &str) -> bool {
    let mut beginnings = ["KEY", "PASS", "PW"].iter().filter_map(|end| word.strip_suffix(end));
    is_among(WORDS, word)
        || ENDINGS.split(' ').any(|end| word.ends_with(end))
        || beginnings.any(|start| BEGINNINGS.split(' ').any(|known| start.ends_with(known)))
}
