//! What sources say, when they give a token and when they do not.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{assert_clear_message, assert_one_line, assert_printable, first_line, now};
use crate::azcli::{self, AZ};
use crate::model::{Claims, Secret, TOKEN_LIMIT, rfc3339, without_secrets};
use crate::os::supervised::Output;
use crate::upstream::entra_errors::explain;
use crate::upstream::token_reply::{json, token};

/// The input is read as a reply, and again as a token's claims.
pub fn replies(data: &[u8]) {
    let jwt = Secret::new(format!("e30.{}.x", URL_SAFE_NO_PAD.encode(data)));
    assert_printable(&Claims::read(&jwt).principal);
    match token("IMDS", &json(data), now()) {
        Ok(token) => {
            let text = token.secret().expose();
            assert_eq!(serde_json::to_string(text).unwrap(), format!("\"{text}\""));
            assert!(!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(token.expires_on <= now() + Duration::from_secs(48 * 3600));
            assert!(rfc3339(token.expires_on).ends_with('Z'));
            assert_printable(&Claims::read(token.secret()).principal);
        }
        Err(failure) => {
            let oversized = serde_json::json!({"token": "x".repeat(TOKEN_LIMIT + 1)});
            let fixed = [json(b""), oversized]
                .map(|reply| token("IMDS", &reply, now()).unwrap_err().message());
            assert!(
                fixed.contains(&failure.message()),
                "a reply is never quoted"
            );
        }
    }
}

/// A tool's stdout on the first line, then its stderr. `@` stands for a secret that we sent it, and
/// `^` for a JWT.
pub fn complaints(data: &[u8]) {
    // The rare letters are kept out of the input, so only the planted values can bring them in.
    const SENT: &str = "Qq~ Qq+Qq";
    const JWT: &str = "eyJZz.eyJZz.Zz";

    let text = String::from_utf8_lossy(data)
        .replace(['Q', 'Z'], "")
        .replace("\\u005", "");

    let echo = text.replace('@', SENT).replace('^', JWT);
    let said = without_secrets(&echo, &[&Secret::new(SENT)]);
    assert!(!said.contains(['Q', 'Z']), "{said}");
    assert!(said.chars().count() <= 303, "{said}");
    assert_one_line(&said);
    explain(&said, Some("az login")).inspect(assert_clear_message);

    let text = text.replace('^', JWT);
    let (stdout, stderr) = first_line(text.as_bytes());
    let failure = azcli::explain(
        AZ,
        &Output {
            success: false,
            killed: false,
            stdout: stdout.into(),
            stderr: String::from_utf8_lossy(stderr).into(),
        },
        &[],
        &azcli::LoginAdvice::Plain,
    );
    assert_clear_message(&failure);
    assert!(!failure.message().contains("Zz"), "{failure}");
}
