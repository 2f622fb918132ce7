//! Which values are secrets, where they are masked, and what stays as it is.

use jobwarden_core::redact::Secrets;
use proptest::strategy::{Strategy, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::TestRunner;

const KEY: &str = "Zq81mVx0Lr7TnB4cHw92KdYe";
const KEY_LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7x2Lq0Zr8Vt1m";

fn masked(variables: &[(&str, &str)], text: &str) -> String {
    let mut text = text.to_owned();
    Secrets::new(variables.iter().copied(), &[]).mask(&mut text);
    text
}

#[test]
fn a_value_under_a_secrets_name_is_masked_anywhere() {
    let names = "DB_PW SSHPASS API_KEY2 ACCESSKEY PGPASSWORD MYSQL_PWD npm_config__authToken \
        SECRET_KEY_BASE GH_TOKEN_FOR_CI clientSecret REDISCLI_AUTH KEYSTOREPASS AWS_ACCESS_KEY_ID \
        VAULT_SECRET_ID BW_SESSION OP_SESSION_shop";
    for name in names.split(' ') {
        assert_eq!(masked(&[(name, KEY)], &format!("a {KEY} b")), "a [redacted] b", "{name}");
    }
    let base64 = "/Kq3rXUtnZEMI/T7MDENG/bWxRfiCYLQ0PZLEKEY";
    for value in [
        "hunter2hunter2",
        "83920174",
        "plum-otter-violin-gravel",
        "qzjxkvbwtr",
        base64,
        "/Zq81mVx0Lr7Tn",
        "/x7!Kq9#mZ2v",
        "~/Tr0ub4dor&3",
    ] {
        assert_eq!(masked(&[("DB_PASSWORD", value)], value), "[redacted]", "{value}");
    }
}

#[test]
fn a_known_issuers_token_is_masked_under_any_name() {
    for start in ["ghp_", "sk_test_", "AIza", "eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ."] {
        let token = format!("{start}{KEY}");
        assert_eq!(masked(&[("SERVICE", &token)], &token), "[redacted]", "{start}");
    }
}

#[test]
fn nearly_every_generated_token_is_told_from_words() {
    let mut runner = TestRunner::deterministic();
    let tokens = string_regex("[A-Za-z0-9]{32}").unwrap();
    let is_missed = |_: &u32| {
        let url =
            format!("https://{}@example.com", tokens.new_tree(&mut runner).unwrap().current());
        masked(&[("REMOTE", &url)], &url) == url
    };
    assert!((0..500).filter(is_missed).count() <= 2);
    for name in ["TextIOWrapper", "createDOMInputSource", "ContinuousIntegration"] {
        let url = format!("https://{name}@example.com");
        assert_eq!(masked(&[("REMOTE", &url)], &url), url);
    }
}

#[test]
fn settings_addresses_and_paths_are_no_secrets() {
    for (name, value) in [
        ("BETTER_AUTH_URL", "http://localhost:3000"),
        ("AUTH_ISSUER", "https://login.example.com/7c1e09ab-52d4-4f7a-9b3e-0d6f1a2b8c47/v2.0"),
        ("SENTRY_DSN", "https://errors.example.com/12"),
        ("DATABASE_URL", "postgresql://shop_reader:@localhost:5450/shop"),
        ("REMOTE", "https://ann.example@git.example.com/shop.git"),
        ("MAX_TOKENS", "10000000"),
        ("TOKEN_EXPIRY_MS", "86400000"),
        ("AUTH_STRATEGY", "credentials"),
        ("STORE_AUTH_PROVIDER", "store.auth.tokens.TokenAuthenticationProvider"),
        ("PASSWORD_HASHER", "argon2id"),
        ("REQUIRE_PASSWORD", "disabled"),
        ("SECRET_NAME", "prod/shop-db2"),
        ("CACHE_KEY", "linux-node-5f1d0c9ab37e"),
        ("SONAR_PROJECT_KEY", "example_shop-api"),
        ("CI_STEP_KEY", "unit-tests"),
        ("REDIS_KEY", "shop:sessions"),
        (
            "COMMIT_URL",
            "https://git.example.com/api/v4/commits/5f1d0c9ab37e4d68a2c1b09f7e3d5a4c6b8e0f12",
        ),
        ("BUNDLE_URL", "https://cdn.example.com/v2/5f1d0c9ab37e4d68a2c1.js"),
        ("GIT_AUTHOR_NAME", "Ann Example"),
        ("GITHUB_SHA", "5f1d0c9ab37e4d68a2c1b09f7e3d5a4c6b8e0f12"),
        ("CI_COMMIT_MESSAGE", "Parse key=value pairs\n\nauth: refresh the token"),
        ("LS_COLORS", "di=01;34:*.key=00;90:ow=34;42"),
        ("MONKEY", "capuchin-4512"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXXXXXAbCdEf/agent.41"),
        ("SIGNING_KEY", "/Users/Ann/Library/Keys/signing"),
        ("SIGNING_KEY", "~/.ssh/id_ed25519"),
        ("TOKEN_FILE", "secrets/token.txt"),
        ("PWD", "/srv/shop"),
        ("GIT_CONFIG_KEY_0", "http.extraheader"),
        ("NEXT_PUBLIC_AUTH", "localhost:3000"),
        ("DB_DSN", "mysql:host=localhost;dbname=shop"),
        ("S3_KEY", "uploads/2024/report.csv"),
        ("S3_KEY", "report-2024.csv"),
        ("SSH_KEY", "id_ed25519"),
        ("ENCRYPTION_KEY", "${MASTER_KEY}"),
        ("AWS_SECRET_ID", "prod/shop-db2"),
        ("PACKAGE", "http://registry.example.com:4873/@shop/api"),
        ("FLAGS", "--no-auth tests/integration --token-ttl 86400000"),
        ("COMMIT_TITLE", "auth: reorganise-session-handling"),
    ] {
        let line = format!("{name}={value}");
        assert_eq!(masked(&[(name, value)], &line), line);
    }
}

#[test]
fn a_word_or_a_placeholder_is_masked_only_as_that_variables_value() {
    let values = "postgres password changeme root shop-sandbox your-api-key-here <mail_password> \
        xxxxxxxxxxxx 12345678 00000000 ChangeMe development";
    for value in values.split(' ') {
        let variables = [("DB_PASSWORD", value)];
        let ordinary = format!("/usr/lib/{value}ql: {value} is up");
        assert_eq!(masked(&variables, &ordinary), ordinary);
        for listed in ["DB_PASSWORD=%", "declare -x DB_PASSWORD=\"%\"", "{'DB_PASSWORD': '%'}"] {
            let shown = masked(&variables, &listed.replace('%', value));
            assert_eq!(shown, listed.replace('%', "[redacted]"));
        }
    }
}

#[test]
fn the_credential_in_a_longer_value_is_masked_and_the_rest_stays() {
    for (name, value) in [
        ("DATABASE_URL", "postgres://shop:%@db/shop"),
        ("JDBC", "jdbc:postgresql://db/shop?user=shop&password=%&ssl=true"),
        ("REMOTE", "https://%@git.example.com/shop.git"),
        ("STORAGE", "Protocol=https;AccountName=shop;AccountKey=%;Suffix=example.net"),
        ("BLOB", "https://shop.example.net/a?sv=2024-01-01&sig=%"),
        ("GO_DATABASE", "shop:%@tcp(db:3306)/shop"),
        ("CURL_FLAGS", "-s --token % -v"),
        ("REDIS_ARGS", "--requirepass % --port 6379"),
        ("CUSTOM_HEADERS", "x-api-key: %"),
        ("GIT_CONFIG_VALUE_0", "AUTHORIZATION: basic %"),
        ("JAVA_OPTS", "-Xmx1g -Dstore.password=% -ea"),
        ("OTEL_HEADERS", "Authorization=Bearer %,team=shop"),
        ("CHAT_WEBHOOK_URL", "https://chat.example.com/services/T01/%"),
        ("PROVIDER_URL", "https://mainnet.example.com/v3/%"),
        ("MAINNET_RPC_URL", "wss://node.example.com/%/"),
        ("NOTIFY_URL", "https://chat.example.com/bot481516:%/sendMessage"),
        ("REGISTRY_CONFIG", r#"{"auths": {"example.com": {"auth": "%"}}}"#),
    ] {
        let whole = value.replace('%', KEY);
        let shown = masked(&[(name, &whole)], &format!("{whole} {KEY}"));
        assert_eq!(shown, format!("{value} %").replace('%', "[redacted]"));
    }
    let url = [("DB", "mysql://shop:p%40ss4711word@db")];
    assert_eq!(masked(&url, "p@ss4711word"), "[redacted]");
    for password in
        ["Hc73kQ/pz91Lm", "73/Hc73kQpz91Lm4Xw", "/Hc73kQpz91Lm4Xw+=", "7+/Hc73kQpz91Lm4Xw"]
    {
        let url = format!("mongodb://shop:{password}@db/shop");
        assert_eq!(masked(&[("DB", &url)], &url), "mongodb://shop:[redacted]@db/shop");
    }
    for url in ["http://localhost:4873/@shop/cart", "https://cdn:8443/npm/cart@1.2.0/index.js"] {
        assert_eq!(masked(&[("REGISTRY", url)], url), url);
    }
}

#[test]
fn a_password_in_a_connection_string_may_hold_the_signs_that_part_other_lists() {
    for (connection, passwords) in [
        ("Server=h;Password=%;User Id=sa", &["Xy7&Kq!p93zz", "Ab,7Kq=p93zz", "My Pass 99xQ"][..]),
        ("Pwd=%; Server=h", &["Xy7&Kq!p93zz", "My Pass 99xQ"]),
        ("Driver={ODBC 18};Pwd={%};Server=h", &["Xy;7Kq!p93zz"]),
        ("host=db password=% user=app", &["Zq8&mK2vv91x", "Z,8mK2vv91x"]),
    ] {
        for password in passwords {
            let whole = connection.replace('%', password);
            let shown = masked(&[("CONNECTION", &whole)], &format!("{whole} {password}"));
            assert_eq!(shown, format!("{connection} %").replace('%', "[redacted]"));
        }
    }
}

#[test]
fn of_a_json_secret_only_the_secret_members_count_elsewhere() {
    let key = format!(r"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----");
    let ordinary = "  \"enabled\": true,\n  \"project\": \"shop-481516\",\n";
    let json = format!("{{\n{ordinary}  \"private_key\": \"{key}\\n\",\n  \"eu\": \"{KEY}\"\n}}");
    let variables = [("SERVICE_CREDENTIALS", json.as_str())];
    assert_eq!(masked(&variables, &json), "[redacted]");
    assert_eq!(masked(&variables, ordinary), ordinary);
    assert_eq!(masked(&variables, &format!("\"{key}\" {KEY}")), "\"[redacted]\" [redacted]");
    assert_eq!(masked(&variables, &format!("> {KEY_LINE}")), "> [redacted]");
}

#[test]
fn a_secret_is_masked_in_the_forms_that_programs_print() {
    let variables = [
        ("A_KEY", "first line of it\nsecond line\n"),
        ("A_PASSWORD", r#"it's "$5" é"#),
        ("API_KEYS", "Hc73kQpz91Lm,Tb40wXnr68Js"),
        ("B_PASSWORD", "k9!Tz@4m/Q+ ~*"),
    ];
    for (printed, shown) in [
        ("first line of it\r\nsecond line\r\n", "[redacted]\r\n"),
        (r"$'first line of it\nsecond line\n'", r"$'[redacted]\n'"),
        (r#"+ echo 'it'\''s "$5" é'"#, "+ echo '[redacted]'"),
        (r#"export A='it'"'"'s "$5" é'"#, "export A='[redacted]'"),
        (r#"declare -x A="it's \"\$5\" é""#, r#"declare -x A="[redacted]""#),
        (r#"it\'s\ \"\$5\"\ é"#, "[redacted]"),
        (r#"{"p": "it's \"$5\" é"}"#, r#"{"p": "[redacted]"}"#),
        (r#"{"p": "it's \"$5\" \u00e9"}"#, r#"{"p": "[redacted]"}"#),
        ("?p=it%27s%20%22%245%22%20%C3%A9", "?p=[redacted]"),
        ("k9!Tz%404m%2FQ%2B%20~*", "[redacted]"),
        ("k9!Tz%404m%2FQ+%20~*", "[redacted]"),
        ("k9%21Tz%404m/Q%2B%20~%2A", "[redacted]"),
        ("k9%21Tz%404m%2FQ%2B+%7E*", "[redacted]"),
        ("k9%21Tz%404m%2fQ%2b+~%2a", "[redacted]"),
        ("using Tb40wXnr68Js", "using [redacted]"),
        (r#"env has "Hc73kQpz9"…: use"#, r#"env has "[redacted]"…: use"#),
    ] {
        assert_eq!(masked(&variables, printed), shown);
    }
    let mut cut = "curl -u Hc73kQpz9".to_owned();
    Secrets::new(variables, &[]).mask_cut(&mut cut);
    assert_eq!(cut, "curl -u [redacted]");
}
