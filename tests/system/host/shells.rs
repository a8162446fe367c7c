//! The output of `azbroker env`, run in the shell that it is for.

use std::collections::BTreeMap;

use kit::*;

const VALUE: &str = "it's \"a\" $HOME $(echo x) (echo x) `echo x` \\ \\' \\\\ \\n !! #;\n* ‘b’ ü\\";
const AWKWARD_KEY: &str = r#"PLANTED'"$HOME$(echo)`echo`;&|<>!#~{a,b}*\'\\"#;

const SH: &str = r#"eval "$("$BROKER" env --stand-in)"; /usr/bin/env -0"#;

fn shell_command(sandbox: &Sandbox, shell: &str) -> std::process::Command {
    let mut command = sandbox.program(on_path(shell));
    command.env("BROKER", azbroker()).env("LANG", "C.UTF-8");
    if shell == "pwsh" {
        command.args(["-NoProfile", "-NonInteractive"]);
        command
            .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
            .env("POWERSHELL_UPDATECHECK", "Off");
        command.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    }
    command
}

/// The variables that a child of `shell` gets. `script` ends by printing them.
fn variables_after(sandbox: &Sandbox, shell: &str, script: &str) -> BTreeMap<String, String> {
    let output = finish(shell_command(sandbox, shell).args(["-c", script])).success();
    assert_eq!(output.stderr, "");
    let pairs = output
        .stdout
        .split('\0')
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn assert_values_arrive(shell: &str, script: &str) {
    let mut sandbox = Sandbox::new();
    fix_port(&mut sandbox);
    set_key(&mut sandbox, AWKWARD_KEY);
    let data = sandbox.path(VALUE);
    sandbox.set("XDG_DATA_HOME", &data).set("NO_PROXY", VALUE);
    sandbox.use_secret(&Identity::app()).set("MSI_ENDPOINT", "");

    let variables = variables_after(&sandbox, shell, script);
    assert_eq!(variables["IDENTITY_HEADER"], AWKWARD_KEY);
    assert_eq!(
        variables["no_proxy"],
        format!("{VALUE},127.0.0.1,localhost")
    );
    assert!(variables["PATH"].starts_with(data.to_str().unwrap()));
    assert!(variables["PATH"].ends_with(&format!(":{}", sandbox.var("PATH"))));
    for name in ["ARM_CLIENT_SECRET", "MSI_ENDPOINT"] {
        assert_eq!(variables.get(name), None, "{name}");
    }
    let wanted = sandbox
        .run(["env", "--stand-in", "--format", "json"])
        .json();
    for (name, value) in wanted["set"].as_object().unwrap() {
        // PowerShell adds its own folder to PATH, and each shell gets a run id of its own.
        let (arrived, may_differ) = (
            &variables[name],
            ["PATH", "AZBROKER_RUN", "AZBROKER_EXPORTED"],
        );
        assert!(
            may_differ.contains(&name.as_str()) || arrived == value,
            "{name}"
        );
    }
}

#[test]
fn values_stay_text_in_bash_dash_and_zsh() {
    for shell in ["bash", "dash", "zsh"] {
        assert_values_arrive(shell, SH);
    }
}

#[test]
fn values_stay_text_in_fish() {
    assert_values_arrive(
        "fish",
        "$BROKER env --stand-in --format fish | source; /usr/bin/env -0",
    );
}

#[test]
fn values_stay_text_in_powershell() {
    let script = "& $env:BROKER env --stand-in --format powershell | Out-String | Invoke-Expression
                  /usr/bin/env -0";
    assert_values_arrive("pwsh", script);
}

#[test]
fn powershell_keeps_its_own_path_behind_the_stand_in_in_any_code_page() {
    let mut sandbox = Sandbox::new();
    let data = sandbox.path("données 'x'");
    fix_port(sandbox.set("XDG_DATA_HOME", &data));
    let evaluate =
        "& $env:BROKER env --stand-in --format powershell | Out-String | Invoke-Expression";
    let script = format!(
        "[Console]::OutputEncoding = [Text.Encoding]::GetEncoding(437)
         $env:PATH += ':/José'; $env:BEFORE = $env:PATH
         {evaluate}; $env:ONCE = $env:PATH; {evaluate}
         [Console]::OutputEncoding = [Text.Encoding]::UTF8; /usr/bin/env -0"
    );
    let variables = variables_after(&sandbox, "pwsh", &script);
    let added = variables["PATH"]
        .strip_suffix(&variables["BEFORE"])
        .unwrap();
    assert!(
        added.starts_with(&format!("{}:", variables["AZBROKER_STAND_IN"])),
        "{added}"
    );
    assert!(
        added
            .split_terminator(':')
            .all(|folder| folder.starts_with(data.to_str().unwrap())),
        "{added}"
    );
    assert_eq!(variables["PATH"], variables["ONCE"]);
}

/// fish keeps a universal variable on disk for all shells, and cannot hide it from one.
#[test]
fn in_fish_a_universal_credential_is_named_and_not_erased() {
    let sandbox = Sandbox::new();
    let fish = |script| {
        finish(
            sandbox
                .program(on_path("fish"))
                .args(["-c", script, azbroker()]),
        )
    };
    fish("set -Ux ARM_CLIENT_SECRET PLANTED").success();
    let output = fish("$argv[1] env --format fish | source");
    assert_eq!(fish("printf %s $ARM_CLIENT_SECRET").stdout, PLANTED);
    output.says(&["ARM_CLIENT_SECRET", "universal"]);
}

#[test]
fn a_dotenv_file_can_be_sourced() {
    let (mut sandbox, value) = (Sandbox::new(), "\"a\" $HOME `echo x` #;");
    fix_port(&mut sandbox);
    let script = r#""$BROKER" env --format dotenv >file; set -a; . ./file; /usr/bin/env -0"#;
    let variables = variables_after(sandbox.set("NO_PROXY", value), "dash", script);
    assert_eq!(
        variables["no_proxy"],
        format!("{value},127.0.0.1,localhost")
    );
}

#[test]
fn a_variables_name_stays_text_too() {
    let (mut sandbox, name) = (Sandbox::new(), "A;echo");
    let first = sandbox.run(["env", "--format", "json"]).json();
    let record = first["set"]["AZBROKER_EXPORTED"].as_str().unwrap();
    sandbox
        .set("AZBROKER_EXPORTED", record.replace("ARM_USE_MSI", name))
        .set(name, "true");
    let script = sandbox.run(["env"]).success().stdout;
    assert_eq!(
        finish(sandbox.program("/bin/sh").args(["-c", &script]))
            .success()
            .stdout,
        ""
    );
}

#[test]
fn the_documented_lines_work_in_either_order() {
    let mut sandbox = Sandbox::new();
    let _az = sandbox.signed_in_az();
    fix_port(&mut sandbox);
    let (serve, env) = (r#""$0" serve &"#, r#"eval "$("$0" env)""#);
    for (first, second) in [(serve, env), (env, serve)] {
        let script =
            format!("{first}\n{second}\n\"$0\" wait && \"$0\" token\n\"$0\" stop\nwait $!");
        let output = finish(sandbox.program("/bin/sh").args(["-c", &script, azbroker()]));
        output.claims().assert_is(&Identity::person());
    }
}

#[test]
fn unset_gives_each_shell_its_own_values_back_and_no_child_sees_them_meanwhile() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = sandbox.serve();
    sandbox
        .set("RUST_LOG", "error")
        .set("ARM_CLIENT_SECRET", AWKWARD_KEY)
        .set("ARM_TENANT_ID", OTHER_TENANT)
        .set("NO_PROXY", VALUE)
        .set("AZURE_CONFIG_DIR", VALUE);
    for (shell, evaluate) in [
        ("bash", r#"eval "$("$BROKER" env FLAGS)"; "#),
        ("dash", r#"eval "$("$BROKER" env FLAGS)"; "#),
        ("zsh", r#"eval "$("$BROKER" env FLAGS)"; "#),
        ("fish", "$BROKER env FLAGS --format fish | source; "),
        (
            "pwsh",
            "& $env:BROKER env FLAGS --format powershell | Out-String | Invoke-Expression; ",
        ),
    ] {
        let after = |steps: &[&str]| {
            let script =
                String::from_iter(steps.iter().map(|flags| evaluate.replace("FLAGS", flags)));
            let mut variables =
                variables_after(&sandbox, shell, &format!("{script}/usr/bin/env -0; exit"));
            variables.remove("_");
            variables
        };
        let meanwhile = after(&["-p admin", "-p deploy"]);
        assert_eq!(meanwhile["AZBROKER_PROFILE"], "deploy");
        assert_no_secrets(&format!("{meanwhile:?}"));
        assert_eq!(
            after(&["-p admin", "-p deploy", "--unset"]),
            after(&[]),
            "{shell}"
        );
    }
}

#[test]
fn a_shell_that_exports_everything_keeps_its_copy_of_a_secret_to_itself() {
    let mut sandbox = Sandbox::new();
    fix_port(sandbox.set("ARM_CLIENT_SECRET", CLIENT_SECRET));
    let script = r#"set -ea; eval "$("$0" env)"; /usr/bin/env; eval "$("$0" env --unset)"
        LATER=exported; /usr/bin/printenv LATER; /usr/bin/printenv ARM_CLIENT_SECRET | /usr/bin/wc -c"#;
    for shell in ["bash", "dash", "zsh"] {
        let mut command = sandbox.program(on_path(shell));
        let stdout = finish(command.args(["-c", script, azbroker()]))
            .success()
            .stdout;
        assert_no_secrets(&stdout);
        let ending = format!("exported\n{}\n", CLIENT_SECRET.len() + 1);
        assert!(stdout.ends_with(&ending), "{shell}: {stdout}");
    }
}

#[test]
fn unset_changes_nothing_and_fails_in_a_shell_that_has_no_copy_of_a_secret() {
    let mut sandbox = Sandbox::new();
    fix_port(sandbox.set("ARM_CLIENT_SECRET", CLIENT_SECRET));
    let unset = r#"eval "$("$BROKER" env --unset)" || echo "failed at $AZBROKER_URL""#;
    let fish = r#"$BROKER env --unset --format fish | source; or echo "failed at $AZBROKER_URL""#;
    let pwsh = r#"try { & $env:BROKER env --unset --format powershell | Out-String | Invoke-Expression }
        catch { [Console]::Error.WriteLine($_); "failed at $env:AZBROKER_URL" }"#;
    let traced = format!(r#"set -x; eval "$("$BROKER" env)"; {unset}"#);
    let assert_fails = |sandbox: &Sandbox, shell: &str, script: &str| {
        let output = finish(shell_command(sandbox, shell).args(["-c", script])).success();
        let output = output.says(&["no copy of your own ARM_CLIENT_SECRET"]);
        assert_mentions(&output.stdout, &["failed at http://127.0.0.1"]);
    };
    assert_fails(&sandbox, "bash", &traced);
    assert_fails(&sandbox, "dash", &traced);
    // Each of these is a child of the shell that evaluated `env`.
    sandbox.eval_env(&[]);
    for (shell, script) in [
        ("bash", unset),
        ("zsh", unset),
        ("fish", fish),
        ("pwsh", pwsh),
    ] {
        assert_fails(&sandbox, shell, script);
    }
    let set_again = format!(r#"export ARM_CLIENT_SECRET=new; {unset}; echo "[$AZBROKER_URL]""#);
    let output = finish(shell_command(&sandbox, "dash").args(["-c", &set_again]));
    assert_eq!(output.success().stdout, "[]\n");
}
