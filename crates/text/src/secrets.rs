//! Keeps keys and passwords out of text that comes from outside. `python/vlaprof/_secrets.py` has the same rules.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};
use sha2::{Digest, Sha256};

use crate::escape::shell;

const HIDDEN: &str = "[key]";
/// A shorter value is a setting such as `true`, and would be found all over ordinary text.
const FEWEST_KEY_CHARS: usize = 6;
/// vlaprof itself sends these, so they are keys at any length.
const OWN_VARIABLES: [&str; 4] = ["VLAPROF_API_KEY", "OPENPI_API_KEY", "GR00T_API_TOKEN", "HF_TOKEN"];

fn regex(pattern: &str) -> Regex {
    let mut builder = RegexBuilder::new(pattern);
    builder.case_insensitive(true).size_limit(usize::MAX).build().expect("the pattern is valid")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex("(KEYS?|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTH|_PASS|_PWD|_PAT)[0-9]*(_|$)")
});
/// Such a variable says where a secret is.
static NAME_OF_A_PLACE: LazyLock<Regex> = LazyLock::new(|| regex("_(PATH|FILE|DIR|SOCK|URL)$"));

/// In each, the group is kept and the rest is secret. None reaches across a separator of CSV or JSON.
static CREDENTIALS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"(://)(?:[^/\s"',;\\|]+|[^/\s"',;\\|:]+:[^\s"',;\\|@]+)@"#,
        r"(bearer[ \t]+)[a-z0-9._~+/=-]{6,}",
        r#"(authorization["']?[ \t]*[:=][ \t]*["']?(?:[a-z-]+ )?)[a-z0-9._~+/=-]{8,}"#,
        r"()hf_[a-z0-9]{30,}",
    ]
    .map(regex)
});
static QUERY: LazyLock<Regex> = LazyLock::new(|| regex(r#"[?#][a-z0-9_.%-]+=[^\s"',;\\|<>)\]}]*"#));
/// In a message, a password may have any character, and its address may lack a scheme.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r#"([a-z0-9_.%+-]:)[^\s/"']+@([a-z0-9\[])"#));

/// The values of the environment's secret variables, for which `is_wanted` holds.
fn keys(is_wanted: fn(&str) -> bool) -> Option<Regex> {
    let mut keys = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_secret = SECRET_NAME.is_match(&name) && !NAME_OF_A_PLACE.is_match(&name);
        let fewest_chars = if OWN_VARIABLES.contains(&&*name) { 1 } else { FEWEST_KEY_CHARS };
        // A key of several lines may be quoted line by line.
        let lines = value.lines().map(str::trim).filter(|line| is_secret && line.len() >= fewest_chars);
        keys.extend(lines.filter(|line| is_wanted(line)).map(str::to_owned));
    }
    // One key may begin with another.
    keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
    // An error may quote a key as in a URL, or with a backslash before a sign.
    let any_form = |letter: char| match regex::escape(letter.encode_utf8(&mut [0; 4])) {
        escaped if letter.is_ascii_punctuation() => format!(r"(?:\\?{escaped}|%{:02x})", u32::from(letter)),
        escaped => escaped,
    };
    let alternatives: Vec<String> = keys.iter().map(|key| key.chars().map(any_form).collect()).collect();
    (!keys.is_empty()).then(|| regex(&alternatives.join("|")))
}

static ALL_KEYS: LazyLock<Option<Regex>> = LazyLock::new(|| keys(|_| true));
/// A password such as `timeout` or `123456` must not change what a log says of its calls.
static UNMISTAKABLE_KEYS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    keys(|key| {
        key.len() >= 16
            || (key.len() >= 8 && key.parse::<f64>().is_err() && !key.chars().all(char::is_alphabetic))
    })
});

fn replace<'a>(text: Cow<'a, str>, pattern: &Regex, hide: impl Fn(&Captures) -> String) -> Cow<'a, str> {
    if pattern.is_match(&text) {
        pattern.replace_all(&text, |found: &Captures| hide(found)).into_owned().into()
    } else {
        text
    }
}

/// Different values stay different, because a log may tell its variants apart by them.
fn without_values(query: &str) -> String {
    let hide = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if !value.is_empty() && !value.starts_with("[key") => {
            format!("{name}=[key-{:.4x}]", Sha256::digest(value))
        }
        _ => pair.to_owned(),
    };
    query.split('&').map(hide).collect::<Vec<_>>().join("&")
}

fn without_credentials(mut text: Cow<'_, str>) -> Cow<'_, str> {
    for pattern in CREDENTIALS.iter() {
        text = replace(text, pattern, |found| {
            format!("{}{HIDDEN}{}", &found[1], if found[0].ends_with('@') { "@" } else { "" })
        });
    }
    replace(text, &QUERY, |found| without_values(&found[0]))
}

fn without<'a>(text: Cow<'a, str>, keys: &Option<Regex>) -> Cow<'a, str> {
    match keys {
        Some(keys) => replace(text, keys, |_| HIDDEN.into()),
        None => text,
    }
}

/// For a command line, where a flag or a parameter may be named for its secret value.
pub fn scrub_command(command: &str) -> String {
    static NAMES_A_SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let names =
            "(api|access|private|secret)[_-]?key|token|secrets?|passw(or)?d|passphrase|credentials?|auth";
        regex(&format!(r#"(({names})|^(--)?key)["']?([=:]|$)"#))
    });
    let (mut shown, mut is_a_secret_next) = (Vec::new(), false);
    for word in shlex::split(command).unwrap_or_default() {
        let is_named = NAMES_A_SECRET.is_match(&word);
        shown.push(match word.split_once('=') {
            _ if is_a_secret_next && !word.starts_with("--") => HIDDEN.into(),
            Some((name, _)) if is_named => format!("{}={HIDDEN}", shell(name)),
            None if is_named && word.contains(':') => HIDDEN.into(),
            _ => shell(&*scrub(&word)),
        });
        is_a_secret_next = is_named && word.starts_with('-') && !word.contains('=');
    }
    shown.join(" ")
}

/// For a message or a name. It must be called before the text is cut short, or a part of a key would remain.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let text = without_credentials(without(text.into(), &ALL_KEYS));
    replace(text, &PASSWORD, |found| format!("{}{HIDDEN}@{}", &found[1], &found[2]))
}

/// For the whole text of a log, whose cells, numbers and words must stay as they are.
pub fn scrub_log(text: &str) -> Cow<'_, str> {
    without_credentials(without(text.into(), &UNMISTAKABLE_KEYS))
}

/// Whether an address or a name has a password, a token or a query in it.
pub fn has_credentials(text: &str) -> bool {
    without_credentials(text.into()) != text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_settings_and_loses_its_secrets() {
        let start =
            "vlaprof run --action-tokens 7 --tokenizer a/b --unnorm-key bridge --param camera_key=wrist";
        for (secret, shown) in [
            ("--param 'password=A B'", "--param password=[key]"),
            (r#"--param 'cfg={"token":"A"}'"#, "--param cfg=[key]"),
            ("-- robot --api-key A --auth=B", "-- robot --api-key [key] --auth=[key]"),
        ] {
            assert_eq!(scrub_command(&format!("{start} {secret}")), format!("{start} {shown}"));
        }
    }

    #[test]
    fn credentials_go_and_the_rest_stays() {
        for (text, expected) in [
            ("cannot reach https://me:hunter2@host/act", "cannot reach https://[key]@host/act"),
            ("proxy me:a,b@host:80 refused", "proxy me:[key]@host:80 refused"),
            ("{'Authorization': 'Bearer abc.DEF-123'}", "{'Authorization': 'Bearer [key]'}"),
            ("Authorization: Api-Key abcdefgh1", "Authorization: Api-Key [key]"),
            // printf hunter2 | sha256sum
            ("url: /act?token=hunter2&empty= (refused)", "url: /act?token=[key-f52f]&empty= (refused)"),
            ("why? latency=20 ms, mail me@host, 16 tokens", "why? latency=20 ms, mail me@host, 16 tokens"),
        ] {
            assert_eq!(scrub(text), expected);
            assert_eq!(scrub(expected), expected);
        }
    }

    #[test]
    fn a_log_keeps_its_cells() {
        assert_eq!(
            scrub_log("http://host,12,me@host\nhttp://h/?a=hunter2,13,x"),
            "http://host,12,me@host\nhttp://h/?a=[key-f52f],13,x"
        );
    }
}
