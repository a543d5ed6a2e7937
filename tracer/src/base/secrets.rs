//! Masks what looks like a credential in a command line. Recordings and reports get passed on.

use serde::{Deserialize, Deserializer};

const MASK: &str = "***";
/// No more of a command line is ever shown, and a job chooses how long its own is.
const MAX_BYTES: usize = 8192;

/// A name with one of these anywhere in it is that of a secret.
const SECRET_PARTS: [&str; 7] =
    ["password", "passwd", "passphrase", "secret", "credential", "authorization", "cookie"];
/// So is one that ends in one of these, as `hf_token` does and `max_tokens` does not.
const SECRET_ENDS: [&str; 4] = ["token", "key", "signature", "apikeys"];
/// Or whose last word is one of these.
const SECRET_WORDS: [&str; 9] = ["pass", "pwd", "pw", "auth", "sig", "ak", "sk", "pat", "jwt"];
/// Unless it only says where the secret is, or is one of a tokenizer's.
const HARMLESS_ENDS: [&str; 9] = [
    "file",
    "path",
    "dir",
    "eostoken",
    "bostoken",
    "padtoken",
    "unktoken",
    "stoptoken",
    "pertoken",
];
/// How the tokens of some services begin.
const TOKEN_STARTS: [&str; 15] = [
    "hf_",
    "sk-",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "ASIA",
    "AIza",
    "nvapi-",
    "eyJ",
];

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-.".contains(letter)
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['_', '-', '.'], "");
    let last_word = name.rsplit(['_', '-', '.']).next();
    let is_secret = SECRET_PARTS.iter().any(|part| joined.contains(part))
        || SECRET_ENDS.iter().any(|end| joined.ends_with(end))
        || last_word.is_some_and(|word| SECRET_WORDS.contains(&word));
    is_secret && !HARMLESS_ENDS.iter().any(|end| joined.ends_with(end))
}

/// Unlike a file called `hf_finetune_v2.py`, a token is a long run with capitals or digits in it.
fn looks_like_token(word: &str) -> bool {
    let rest = TOKEN_STARTS.iter().find_map(|start| word.strip_prefix(start));
    let mut runs = rest.into_iter().flat_map(|rest| rest.split(['_', '-', '.']));
    runs.any(|run| run.len() >= 12 && !run.chars().all(|letter| letter.is_ascii_lowercase()))
}

/// Joins a process's arguments with spaces.
pub fn mask_arguments<'a>(arguments: impl Iterator<Item = &'a str>) -> String {
    let mut command = String::new();
    // The option before this argument, if its value is a secret.
    let mut option: Option<&str> = None;
    for (index, argument) in arguments.enumerate() {
        if command.len() > MAX_BYTES {
            break;
        }
        command.extend((index > 0).then_some(' '));
        let argument = &argument[..argument.floor_char_boundary(MAX_BYTES)];
        if option.is_some() && !argument.starts_with("--") {
            command += MASK;
            // vLLM takes several keys after one option.
            option = option.filter(|name| name.replace('_', "-") == "--api-key");
            continue;
        }
        let (name, rest) = argument
            .split_at(argument.find(|letter| !is_name_letter(letter)).unwrap_or(argument.len()));
        option = Some(name)
            .filter(|name| rest.is_empty() && name.starts_with('-') && is_secret_name(name));
        if rest.len() > 1 && rest.starts_with('=') && is_secret_name(name) {
            command.extend([name, "=", MASK]);
        } else {
            command += &mask_text(argument);
        }
    }
    command
}

/// For text in which the arguments cannot be told apart: a script, JSON, or an old recording's command.
pub fn mask_text(mut rest: &str) -> String {
    let mut masked = String::new();
    while let Some(start) = rest.find(is_name_letter) {
        let length =
            rest[start..].find(|letter| !is_name_letter(letter)).unwrap_or(rest.len() - start);
        let before = &rest[..start];
        let name = &rest[start..][..length];
        let after = &rest[start + length..];
        masked.extend([before, if looks_like_token(name) { MASK } else { name }]);
        let secret = password_in_url(after).or_else(|| secret_value(before, name, after));
        rest = after;
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            masked.extend([&after[..secret.start], MASK]);
            rest = &after[secret.end..];
        }
    }
    masked + rest
}

/// `after` follows a URL's scheme. A user without a password is often a token.
fn password_in_url(after: &str) -> Option<std::ops::Range<usize>> {
    const SEPARATOR: &str = "://";
    let url = after.strip_prefix(SEPARATOR)?.split(char::is_whitespace).next()?;
    let user = &url[..url.find([':', '/', '@', '?'])?];
    let rest = &url[user.len()..];
    // A password may hold a slash, so only digits are taken for a port.
    let is_port = rest.strip_prefix(':').is_some_and(|port| {
        port.trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with(['/', '?'])
            && !port.starts_with(['/', '?'])
    });
    let secret = match rest.chars().next()? {
        ':' if !is_port => user.len() + 1..url.split('?').next()?.rfind('@').or(url.rfind('@'))?,
        '@' => 0..user.len(),
        _ => return None,
    };
    Some(SEPARATOR.len() + secret.start..SEPARATOR.len() + secret.end)
}

/// Where in `after` the value of a secret name is: `--name value`, `name=value` or `"name": "value"`.
fn secret_value(before: &str, name: &str, after: &str) -> Option<std::ops::Range<usize>> {
    let is_scheme = ["Bearer", "Basic"].contains(&name);
    (is_scheme || is_secret_name(name)).then_some(())?;
    let value = match after.trim_start_matches(['\\', '"', '\'']).strip_prefix(['=', ':']) {
        Some(value) if after.starts_with('=') => value,
        Some(value) => value.trim_start(),
        None if is_scheme || name.starts_with('-') => after.strip_prefix(' ')?.trim_start(),
        None => return None,
    };
    // The scheme stays, and is the next name.
    let is_value = !["--", "Bearer ", "Basic ", MASK].iter().any(|start| value.starts_with(start));
    let quote =
        value.trim_start_matches('\\').chars().next().filter(|letter| "\"'".contains(*letter));
    let value = match quote {
        Some(quote) => value.split_once(quote)?.1,
        None => Some(value).filter(|_| is_value)?,
    };
    let is_in_query = before.ends_with(['?', '&']);
    let ends_value = |letter: char| match quote {
        Some(quote) => letter == quote,
        None => letter.is_whitespace() || (is_in_query && letter == '&'),
    };
    let start = after.len() - value.len();
    Some(start..start + value.find(ends_value).unwrap_or(value.len()))
}

/// Release 0.1 stored command lines as they were.
pub fn deserialize_command<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    String::deserialize(from)
        .map(|command| mask_text(&command[..command.floor_char_boundary(MAX_BYTES)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` separates arguments, and each secret has `X` in it.
    const WITH_SECRETS: &[(&str, &str)] = &[
        (
            "train.py|--hf-token=X1|--password|X2|data.csv",
            "train.py --hf-token=*** --password *** data.csv",
        ),
        ("env|WANDB_API_KEY=X|PGPASSWORD=X|job", "env WANDB_API_KEY=*** PGPASSWORD=*** job"),
        ("job|+logger.wandb.apiKey=X|-secret|X", "job +logger.wandb.apiKey=*** -secret ***"),
        ("job|--db|postgres://me:X/X@X@db:5432/runs", "job --db postgres://me:***@db:5432/runs"),
        (
            "job|redis://:X@cache|https://X@git.test/a",
            "job redis://:***@cache https://***@git.test/a",
        ),
        (
            "job|https://s3.test/a?b=1&Amz-Signature=X&c=2",
            "job https://s3.test/a?b=1&Amz-Signature=***&c=2",
        ),
        (r#"job|--extra|{"api_key": "X X", "n": 2}"#, r#"job --extra {"api_key": "***", "n": 2}"#),
        (
            "sh|-c|export HF_TOKEN=X; job --pass 'X X' -v",
            "sh -c export HF_TOKEN=*** job --pass '***' -v",
        ),
        ("curl|-H|Authorization: Bearer X", "curl -H Authorization: Bearer ***"),
        ("login|hf_XaB3dEfGhIjKlMnOpQrStUv", "login ***"),
    ];

    #[test]
    fn secrets_are_masked_in_arguments_and_in_an_old_recordings_command() {
        for (arguments, expected) in WITH_SECRETS {
            assert_eq!(mask_arguments(arguments.split('|')), *expected);
            assert_eq!(mask_text(&arguments.replace('|', " ")), *expected);
            assert_eq!(mask_text(expected), *expected);
        }
    }

    #[test]
    fn a_whole_argument_is_masked_whatever_it_holds() {
        let arguments =
            ["--password", "a b", "--token=c d", "--api-key", "k1", "k2", "--port", "80"];
        assert_eq!(
            mask_arguments(arguments.into_iter()),
            "--password *** --token=*** --api-key *** *** --port 80"
        );
    }

    #[test]
    fn ordinary_arguments_stay() {
        let command = "python hf_finetune_llama_v2.py --max-tokens 4096 --tokenizer gpt2 --eos-token </s> \
            --key-file /etc/tls.pem --use-auth-token --url http://head:8265/a@b tcp://10.0.0.1:29500 é=ü";
        assert_eq!(mask_arguments(command.split(' ')), command);
        assert_eq!(mask_text(command), command);
    }

    #[test]
    fn no_text_is_a_trap_and_a_secret_after_any_is_masked() {
        let pieces =
            ["token", "=", ":", "://", "@", " ", "é", "-", "?", "&", "a", "/", "\\", "Bearer", "1"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text =
                String::from_iter((0..random.usize(..10)).map(|_| random.choice(pieces).unwrap()));
            let masked = mask_arguments([&text, "--", "--password=X"].into_iter());
            assert!(
                !masked.contains('X')
                    && !mask_text(&format!("{text} -- --password=X")).contains('X'),
                "{text}"
            );
        }
    }
}
