//! Azure Arc's challenge: the agent names a key file, and the caller proves that it can read it.

use std::path::{Path, PathBuf};

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde_json::Value;

use crate::env::Env;
use crate::model::{Claims, Code, Failure, Secret, Selector, Token};
use crate::os::{blocking, text};
use crate::vars;

const KEY_LIMIT: u64 = 4096;

pub(crate) fn key_folder(env: &Env) -> PathBuf {
    if cfg!(windows) {
        let data = env
            .path(vars::PROGRAM_DATA)
            .unwrap_or_else(|| r"C:\ProgramData".into());
        return data.join(r"AzureConnectedMachineAgent\Tokens");
    }
    "/var/opt/azcmagent/tokens".into()
}

/// Only a key in `folder` is read. Otherwise whoever answers at the endpoint could make us send any file.
pub(crate) async fn answer_challenge(
    headers: &HeaderMap,
    folder: &Path,
) -> Result<Secret, Failure> {
    let named = headers
        .get(WWW_AUTHENTICATE)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Basic realm="));
    let in_folder = |path: &&Path| {
        path.parent() == Some(folder) && path.extension().is_some_and(|end| end == "key")
    };
    let path = named
        .map(|path| Path::new(path.trim_matches('"')))
        .filter(in_folder)
        .ok_or_else(|| {
            Failure::upstream(
                format!(
                    "the Arc agent's challenge does not name a .key file in {}",
                    folder.display()
                ),
                "check that IDENTITY_ENDPOINT is the Arc agent's",
            )
        })?;
    #[expect(
        clippy::disallowed_methods,
        reason = "it runs on a thread for blocking calls"
    )]
    let read = |path: &Path| {
        if path.is_symlink() {
            Err(std::io::Error::other("it is a link, not a .key file"))
        } else {
            text::read(path, KEY_LIMIT)
        }
    };
    let key = blocking::run(path, read).await?.map_err(|error| {
        Failure::upstream(
            format!("cannot read Arc's key file: {error}"),
            "run as root or in the himds group (on Windows, in Hybrid Agent Extension Applications)",
        )
    })?;
    Ok(Secret::new(key.trim_end()))
}

/// Older agents ignore a selector and answer as the machine. The broker checks a token's claims,
/// so only a token without them needs the reply to repeat the selector.
pub(crate) fn check_selector_was_honoured(
    reply: &Value,
    token: &Token,
    selector: &Selector,
) -> Result<(), Failure> {
    let repeats = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.eq_ignore_ascii_case(selector.value()))
    };
    let claims = Claims::read(token.secret());
    let checkable = match selector {
        Selector::Client(_) => claims.principal.client_id.is_some(),
        Selector::Object(_) => claims.principal.object_id.is_some(),
        Selector::ArmPath(_) => claims.arm_path.is_some(),
    };
    if checkable
        || reply
            .as_object()
            .is_some_and(|fields| fields.values().any(repeats))
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!("the Arc agent did not confirm the {selector}"),
        "update the agent, or use the machine's own identity",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_small_key_file_in_arcs_folder_is_read() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("tokens");
        std::fs::create_dir(&folder).unwrap();
        let answer = async |name: &str, content: &str| {
            let path = folder.join(name);
            std::fs::write(&path, content).unwrap();
            let challenge = format!("Basic realm={}", path.display()).parse().unwrap();
            answer_challenge(
                &HeaderMap::from_iter([(WWW_AUTHENTICATE, challenge)]),
                &folder,
            )
            .await
        };
        assert_eq!(
            answer("a.key", "the-key").await.unwrap().expose(),
            "the-key"
        );
        assert!(answer("../outside.key", "x").await.is_err());
        assert!(answer("a.txt", "x").await.is_err());
        assert!(answer("big.key", &"x".repeat(4097)).await.is_err());
    }
}
