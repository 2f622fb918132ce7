//! The one rule for what in a variable is a secret. Masking and the `scrub` policy both follow it.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::names::{Meaning, meaning};
use super::words::{is_among, is_number, is_plain, is_random, is_word, words};

/// The values of a switch or a choice, under whatever name.
const CHOICES: &str = "0 1 auto basic bearer disabled enabled false jwt ldap no none null oauth \
    oauth2 off oidc on optional required true trust undefined yes";
/// How the tokens of some well-known issuers begin. They count under any name.
const TOKEN_STARTS: &str = "AIza dop_v1_ eyJ ghp_ gho_ ghr_ ghs_ ghu_ github_pat_ glpat- hf_ hvs. \
    npm_ pypi- rk_live_ rk_test_ SG. shpat_ sk- sk_live_ sk_test_ whsec_ xapp- xoxb- xoxp-";
/// How the files of keys end, and the objects that a name such as `S3_KEY` stands for.
const FILE_ENDINGS: &str = "csv gz jpg json key p12 pdf pem png txt zip";
/// A shorter value that begins with a slash is never taken for base64.
const LEAST_BASE64_BYTES: usize = 24;
/// How far a password is taken to go on past a sign that could end it.
const MOST_PASSWORD_BYTES: usize = 128;
/// How deep a value within a value is looked into, such as a URL in JSON.
const MOST_DEPTH: usize = 8;

/// A secret in a variable's value.
pub(super) struct Credential {
    pub text: String,
    pub role: Role,
}

/// Where a secret stands.
pub(super) enum Role {
    /// As the value of a variable, a parameter or a member with this name.
    ValueOf(String),
    /// As the password of this user in a URL.
    PasswordOf(String),
    /// Within a longer value.
    Part,
}

/// Whether the variable holds a secret, or says where one is kept.
pub(crate) fn gives_access(name: &str, value: &str) -> bool {
    let is_place = match meaning(name) {
        Meaning::Place => true,
        Meaning::Secret => is_path(value) && !is_among("PWD OLDPWD", name),
        Meaning::Nothing | Meaning::PerhapsSecret => false,
    };
    is_place || !credentials(name, value).is_empty()
}

pub(super) fn credentials(name: &str, value: &str) -> Vec<Credential> {
    let mut search = Search::default();
    // bash exports the code of a function as a variable.
    if !value.starts_with("() {") {
        search.value(name, value, 0);
    }
    search.found
}

/// The variables that a script sets to a generated value, as in `export API_TOKEN=… && deploy`. Any
/// other `name=value` may be the code of a program, and its value an ordinary word.
pub(crate) fn generated_assignments(script: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let words = script.split(|c: char| c.is_ascii_whitespace() || ";&|()".contains(c));
    words.filter_map(move |word| {
        let (name, value) = word.trim_matches(['"', '\'']).split_once('=')?;
        let value = value.trim_start_matches(['"', '\'']);
        let is_literal = name.chars().all(is_in_name) && !value.contains(['$', '`']);
        (is_literal && is_random(value)).then_some((name, value))
    })
}

#[derive(Default)]
struct Search {
    found: Vec<Credential>,
}

impl Search {
    fn add(&mut self, text: &str, role: Role) {
        self.found.push(Credential { text: text.to_owned(), role });
    }

    fn value(&mut self, name: &str, value: &str, depth: usize) {
        let value = value.trim_ascii();
        if value.is_empty() || depth > MOST_DEPTH {
            return;
        }
        // The shell's own two are directories, in whatever form.
        let is_secret = !matches!(name, "PWD" | "OLDPWD") && is_secret(name, value);
        if is_secret {
            self.add(value, Role::ValueOf(name.to_owned()));
        }
        if value.starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str(value)
        {
            return self.json(name, &json, is_secret, depth + 1);
        }
        if is_secret {
            self.generated_parts(value);
        }
        self.urls(name, value);
        self.members(value);
        self.flags(value);
    }

    /// The members of a JSON text. `is_in_secret` says that the whole text is a secret.
    fn json(&mut self, name: &str, json: &Value, is_in_secret: bool, depth: usize) {
        match json {
            Value::Object(members) => {
                members.iter().for_each(|(name, it)| self.json(name, it, is_in_secret, depth));
            }
            Value::Array(items) => {
                items.iter().for_each(|it| self.json(name, it, is_in_secret, depth));
            }
            Value::String(text) => {
                self.value(name, text, depth);
                if is_in_secret && !is_among("client_id tenant_id clientId tenantId", name) {
                    self.generated_parts(text);
                }
            }
            _ => {}
        }
    }

    /// What is secret by itself in a longer secret: the lines of a private key, the keys of a list,
    /// or the token after `Bearer`.
    fn generated_parts(&mut self, value: &str) {
        let is_separator = |c: char| c.is_ascii_whitespace() || ",;\"'".contains(c);
        let parts = value.split("\\n").flat_map(|line| line.split(is_separator));
        for part in parts.filter(|part| !is_address(part)).flat_map(|part| part.split(':')) {
            let is_code = part.contains(|c: char| c.is_ascii_digit())
                && part.contains(char::is_alphabetic)
                && !part.contains(['=', '.', '/'])
                && value.lines().any(|line| line == part && line != value);
            if is_code || is_random(part) && !part.contains('@') {
                self.add(part, Role::Part);
            }
        }
    }

    fn urls(&mut self, name: &str, value: &str) {
        // Go's drivers take an address with no scheme, as in `user:password@tcp(db)/shop`.
        if let Some((login, _)) = value.split_once("@tcp(").or_else(|| value.split_once("@unix(")) {
            self.login(login.rsplit_once("://").map_or(login, |(_, login)| login));
        }
        for (at, _) in value.match_indices("://") {
            let url = value[at + 3..].split(char::is_whitespace).next().unwrap_or_default();
            let (authority, path) = url.split_once('/').unwrap_or((url, ""));
            // What follows a colon and is no port is a password, with a slash that nobody escaped.
            let is_cut = authority.rsplit_once(':').is_some_and(|(host, port)| {
                !host.starts_with('[') && port.contains(|c: char| c.is_ascii_alphabetic())
            });
            // Or the slash comes before its first letter, and it looks generated as a whole.
            let is_login = |(login, _): &(&str, &str)| {
                let password = login.split_once(':').map_or("", |(_, password)| password);
                is_cut
                    || authority.contains(':')
                        && !password.ends_with('/')
                        && is_spelt_as_base64(password)
                        && is_random(password)
            };
            let login = authority.rsplit_once('@').or(url.split_once('@').filter(is_login));
            if let Some((login, _)) = login {
                self.login(login);
            }
            // Whoever knows the path of a webhook can post to it.
            let is_hook = url.contains("hook") || name.to_ascii_uppercase().contains("HOOK");
            let is_rpc = words(name).any(|word| is_among("RPC", word));
            let path = path.split(['?', '#']).next().unwrap_or_default();
            self.path(path, is_hook || is_rpc || meaning(name) == Meaning::Secret);
        }
    }

    /// The generated steps of a URL's path. Most are the ids of commits or documents, so unless the
    /// URL `is_secret` they count only where services put their keys.
    fn path(&mut self, path: &str, is_secret: bool) {
        let mut follows_version = false;
        for step in path.split('/') {
            let is_numbered = |word, text: &str| text.strip_prefix(word).is_some_and(is_number);
            let of_bot = step.split_once(':').filter(|(bot, _)| is_numbered("bot", bot));
            let key = of_bot.map_or(step, |(_, key)| key);
            let is_last = path.trim_end_matches('/').ends_with(step) && !step.contains('.');
            let is_key = of_bot.is_some() || follows_version && is_last || is_issued(step);
            if (is_secret || is_key) && is_random(key) {
                self.add(key, Role::Part);
            }
            follows_version = is_numbered("v", step);
        }
    }

    /// The `user:password` of an address.
    fn login(&mut self, login: &str) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if is_random(user) {
            self.add(user, Role::Part);
        }
        if !password.is_empty() && !is_reference(password) {
            self.add(password, Role::PasswordOf(user.to_owned()));
            self.add(&percent_decode_str(password).decode_utf8_lossy(), Role::Part);
        }
    }

    /// Each `--name value`. The word after a switch is not its value, so it must look generated.
    fn flags(&mut self, text: &str) {
        for (flag, value) in text.split_whitespace().zip(text.split_whitespace().skip(1)) {
            let value = value.trim_matches(['"', '\'']);
            if flag.starts_with("--")
                && !flag.contains('=')
                && is_random(value)
                && is_secret(flag, value)
            {
                self.add(value, Role::Part);
            }
        }
    }

    /// Each `name=value` of a query, a connection string or a list of flags, and each `name: value`
    /// of YAML or a header.
    fn members(&mut self, text: &str) {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        for (at, sign) in text.match_indices(['=', ':']) {
            let (before, rest) = (text[..at].trim_end_matches([' ', '"']), &text[at + 1..]);
            let name = &before[before.trim_end_matches(is_in_name).len()..];
            if sign == ":" && !rest.starts_with(' ') || meaning(name) == Meaning::Nothing {
                continue;
            }
            let rest = rest.trim_start_matches(' ');
            let rest = ["Bearer ", "bearer ", "Basic ", "basic ", "token "]
                .iter()
                .fold(rest, |it, kind| it.trim_start_matches(kind));
            let ahead = before[..before.len() - name.len()].trim_end_matches(' ');
            let is_of_connection = ahead.ends_with(';') || ahead.is_empty() && rest.contains(';');
            for value in readings(rest, is_of_connection && sign == "=") {
                // Prose has colons too, as in the commit message `auth: refresh the token`.
                let is_prose =
                    sign == ":" && (is_plain(value) || !text.contains('\n') && !is_random(value));
                if value.len() > 2 && !is_prose && !is_reference(value) && is_secret(name, value) {
                    self.add(value, Role::ValueOf(name.to_owned()));
                    self.add(&percent_decode_str(value).decode_utf8_lossy(), Role::Part);
                }
            }
        }
    }
}

/// The value of a member that `text` begins with. A password may hold the signs that part members,
/// so it is read both up to the first of them and as far as it could go.
fn readings(text: &str, is_of_connection: bool) -> Vec<&str> {
    let up_to = |text, ends: &dyn Fn(char) -> bool| str::split(text, ends).next().unwrap_or("");
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => return vec![up_to(&text[1..], &|c| c == quote)],
        Some('{') if is_of_connection => return vec![up_to(&text[1..], &|c| c == '}')],
        _ => {}
    }
    let ends_word = |c: char| c.is_whitespace() || ";\"'".contains(c);
    let shortest = up_to(text, &|c| ends_word(c) || "&,".contains(c));
    let text = &text[..text.floor_char_boundary(shortest.len() + MOST_PASSWORD_BYTES)];
    let word = up_to(text, &ends_word);
    let longest = match word[shortest.len()..].contains('=') {
        _ if is_of_connection => up_to(text, &|c| ";\n".contains(c)).trim_end(),
        true => shortest,
        false => word.trim_end_matches(['&', ',']),
    };
    if longest == shortest { vec![shortest] } else { vec![shortest, longest] }
}

/// Whether the whole of this value is a secret.
fn is_secret(name: &str, value: &str) -> bool {
    if value.contains("PRIVATE KEY-----") || is_issued(value) {
        return true;
    }
    let is_unexpanded = value.starts_with("${") && value.find('}') == Some(value.len() - 1);
    // The key of a cache's entry, as in `REDIS_KEY=shop:sessions`.
    let is_of_entry =
        || name.ends_with("_KEY") && value.contains(':') && value.split(':').all(is_word);
    let is_setting = || {
        is_among(CHOICES, value)
            || is_address(value)
            || is_unexpanded && !value.contains(':')
            || is_of_entry()
    };
    match meaning(name) {
        Meaning::Nothing => false,
        Meaning::Secret => !is_setting(),
        Meaning::PerhapsSecret => !is_setting() && (is_random(value) || is_mixed(value)),
        Meaning::Place => value.contains('\n'),
    }
}

/// Whether it is a token of a well-known issuer.
fn is_issued(value: &str) -> bool {
    TOKEN_STARTS.split(' ').any(|start| value.starts_with(start))
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && is_random(value)
}

/// Whether letters and digits take turns in it, as they do in no word, version or date.
fn is_mixed(value: &str) -> bool {
    let mut parts = value.split(['-', '_', '.', ' ', ':', ',', '/']);
    parts.any(|part| {
        let runs = part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        // A name such as `argon2id` is short, and has one number.
        !is_plain(part) && runs.count() > if part.len() < 10 { 3 } else { 1 }
    })
}

/// Whether it stands for another variable, as `$TOKEN` and `${TOKEN}` do.
fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.starts_with("${") || value.strip_prefix('$').is_some_and(is_name)
}

fn is_address(value: &str) -> bool {
    let is_scheme = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "+-:".contains(c));
    is_path(value)
        || value.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        || value.split_once(':').is_some_and(|(host, port)| {
            is_among("localhost 127.0.0.1 0.0.0.0", host) && is_number(port)
        })
}

fn is_spelt_as_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

/// One key in 64 begins with a slash, as base64 has it. Its capitals tell it from a path.
fn is_path(value: &str) -> bool {
    let is_base64 = value.len() >= LEAST_BASE64_BYTES
        && is_spelt_as_base64(value)
        && value.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= value.len();
    let begins_as_one = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || value.get(1..3) == Some(":\\");
    let ends_as_one = value.rsplit_once('.').is_some_and(|(_, end)| is_among(FILE_ENDINGS, end));
    let is_relative = value.contains('/')
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        && words(value).all(|word| is_word(word) || is_number(word) && word.len() <= 4);
    let is_one_random_step = value.rfind('/') == Some(0) && is_random(value);
    (begins_as_one || ends_as_one || is_relative || is_among("id_ecdsa id_ed25519 id_rsa", value))
        && !(is_base64 || is_one_random_step || value.contains(|c| "\n!#&*?^".contains(c)))
}
