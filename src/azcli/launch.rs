//! Starts the Python behind the `az.cmd` of Microsoft's installers. A batch file goes through
//! cmd.exe, which cannot pass on a line end or more than 8,191 characters.

use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::model::Failure;
use crate::os::{blocking, files, text};
use crate::vars;

const SCRIPT_LIMIT: u64 = 4096;
const PYTHON_ARGS: [&str; 2] = ["-IBm", "azure.cli"];

pub(crate) struct Launch {
    pub program: PathBuf,
    /// These go before the caller's arguments.
    pub first_args: &'static [&'static str],
    pub env: Env,
}

impl Launch {
    /// Any other program, and an `az.cmd` that someone has changed, is started as it is.
    pub(crate) async fn of(program: PathBuf, mut env: Env) -> Result<Self, Failure> {
        let is_script = program
            .file_name()
            .is_some_and(|name| name.eq_ignore_ascii_case("az.cmd"));
        if is_script
            && let Some((python, installer)) = blocking::run(&program, python_behind).await?
        {
            env.set(vars::AZ_INSTALLER, installer);
            return Ok(Self {
                program: python,
                first_args: &PYTHON_ARGS,
                env,
            });
        }
        Ok(Self {
            program,
            first_args: &[],
            env,
        })
    }
}

fn python_behind(script: &Path) -> Option<(PathBuf, String)> {
    let python = script.parent()?.parent()?.join("python.exe");
    let installer = installer_in(&text::read(script, SCRIPT_LIMIT).ok()?)?;
    files::exists(&python).then_some((python, installer))
}

/// The installer's name, if the script does no more than name that and run the Python above it.
fn installer_in(script: &str) -> Option<String> {
    let only_checks_or_reports = |line: &&str| {
        let line = line.trim_start_matches('@').to_ascii_lowercase();
        ["", ")", ") else (", r#"if exist "%~dp0\..\python.exe" ("#].contains(&line.as_str())
            || ["::", "echo ", "exit "]
                .iter()
                .any(|start| line.starts_with(start))
    };
    let steps = script
        .lines()
        .map(str::trim)
        .filter(|line| !only_checks_or_reports(line));
    let [naming, running] = Vec::from_iter(steps)[..] else {
        return None;
    };
    let installer = naming.strip_prefix(&format!("SET {}=", vars::AZ_INSTALLER))?;
    (running == format!(r#""%~dp0\..\python.exe" {} %*"#, PYTHON_ARGS.join(" ")))
        .then(|| installer.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = ":: A comment\r\n\r\n@IF EXIST \"%~dp0\\..\\python.exe\" (\r\n  SET AZ_INSTALLER=ZIP\r\n  \
        \"%~dp0\\..\\python.exe\" -IBm azure.cli %*\r\n) ELSE (\r\n  echo No Python\r\n  exit /b 1\r\n)\r\n";

    #[tokio::test]
    async fn only_an_installers_own_script_with_its_python_is_skipped() {
        let root = tempfile::tempdir().unwrap();
        let (script, python) = (
            root.path().join("wbin").join("az.cmd"),
            root.path().join("python.exe"),
        );
        std::fs::create_dir(root.path().join("wbin")).unwrap();
        let launch = async |content: &str| {
            std::fs::write(&script, content).unwrap();
            let launch = Launch::of(script.clone(), Env::default()).await.unwrap();
            (
                launch.program,
                launch.first_args.len(),
                launch.env.text(vars::AZ_INSTALLER),
            )
        };
        let as_it_is = (script.clone(), 0, None);

        assert_eq!(launch(SCRIPT).await, as_it_is);
        std::fs::write(&python, "").unwrap();
        assert_eq!(launch(SCRIPT).await, (python, 2, Some("ZIP".into())));
        assert_eq!(
            launch(&SCRIPT.replace("-IBm", "-X utf8 -IBm")).await,
            as_it_is
        );
        assert_eq!(
            launch(&format!("SET HTTPS_PROXY=proxy\r\n{SCRIPT}")).await,
            as_it_is
        );
    }
}
