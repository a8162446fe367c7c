//! `env` for the shells of Windows.

use std::os::windows::process::CommandExt;

use kit::*;

use super::typed_puppet;

fn script(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox
        .run([&["env", "--stand-in"], flags].concat())
        .success()
        .stdout
}

#[test]
fn git_bash_gets_sh_and_a_path_in_its_own_form() {
    let mut sandbox = Sandbox::new();
    assert_mentions(&script(&sandbox, &[]), &["$env:PATH = "]);
    let for_bash = script(sandbox.set("MSYSTEM", "MINGW64"), &[]);
    assert_mentions(&for_bash, &["export AZBROKER_URL='", "=$(cygpath -up '"]);
    assert!(!for_bash.contains("export PATH='"), "{for_bash}");
}

#[test]
fn a_dotenv_file_holds_paths_but_no_backslash_that_could_be_an_escape() {
    let mut sandbox = Sandbox::new();
    let file = script(sandbox.set("PATH", r"C:\a\\b;C:\c\"), &["--format=dotenv"]);
    assert_mentions(&file, &[r"\stand-in;", ";C:\\a\\b;C:\\c'\n"]);
    for value in [r"a\\b", r"\\a"] {
        sandbox
            .set("NO_PROXY", value)
            .run(["env", "--format=dotenv"])
            .exits(1)
            .says(&["NO_PROXY"]);
    }
}

#[test]
fn values_stay_text_in_cmd() {
    let (mut sandbox, stage) = (Sandbox::new(), Stage::open());
    fix_port(&mut sandbox);
    let value = "a & echo (b) | c > d ^ 'é'";
    sandbox.set("NO_PROXY", value).use_secret(&Identity::app());
    // The script is in the console's code page, so it must not pass through a string.
    let mut env = sandbox.command(["env", "--stand-in", "--format=cmd"]);
    let file = std::fs::File::create(sandbox.path("exports.cmd")).unwrap();
    Process::spawn_as_is(env.stdout(file)).wait().success();
    drop(env);
    let mut cmd = sandbox.program(sandbox.var("ComSpec"));
    let _shell = Process::spawn(cmd.raw_arg(format!(
        r"/c call .\exports.cmd && {}",
        typed_puppet(&stage)
    )));

    let puppet = stage.wait();
    assert_eq!(
        puppet.var("NO_PROXY"),
        Some(&*format!("{value},127.0.0.1,localhost"))
    );
    assert_eq!(puppet.var("ARM_CLIENT_SECRET"), None);
    assert_mentions(puppet.var("PATH").unwrap(), &[r"\stand-in;"]);
}

/// A program that cmd starts after `env FLAGS`, which it runs as the docs say.
fn after_env_in_cmd(sandbox: &Sandbox, flags: &str) -> (Puppet, Process) {
    let (stage, broker) = (Stage::open(), azbroker().replace('/', "\\"));
    let mut quoted = include_str!("../../../docs/daemon.md").split('`');
    let line = quoted.find(|text| text.starts_with("for /f")).unwrap();
    // A batch file doubles the percent signs. Wine's cmd runs `set` from a loop's variable only with `call`.
    let line = line
        .replace("@%i", "@call %i")
        .replace("%i", "%%i")
        .replace("azbroker env", &format!("{broker} env {flags}"));
    let script = format!("@{line}\r\n@{}\r\n", typed_puppet(&stage));
    sandbox.write("enter.cmd", script);
    let shell = Process::spawn(
        sandbox
            .program(sandbox.var("ComSpec"))
            .raw_arg(r"/c .\enter.cmd"),
    );
    (stage.wait(), shell)
}

#[test]
fn cmd_becomes_a_profile_or_else_nobody() {
    let (mut sandbox, _az, _entra) = with_profiles();
    // Wine's `for /f` looks for cmd on PATH.
    let path = sandbox.var("PATH") + ";" + &sandbox.var("ComSpec").replace("cmd.exe", "");
    fix_port(sandbox.set("PATH", path));
    let _daemon = sandbox.serve();
    let (tool, _shell) = after_env_in_cmd(&sandbox, "-p deploy");
    tool.ask_as_provider().claims().assert_is(&Identity::app());
    let (tool, _shell) = after_env_in_cmd(&sandbox, "-p typo");
    assert_mentions(
        tool.var("ARM_MSI_ENDPOINT").unwrap(),
        &["/profiles/typo.0/"],
    );
}

#[test]
fn in_git_bash_the_users_shell_is_not_cmd() {
    let ((mut sandbox, _az, _entra), stage) = (with_profiles(), Stage::open());
    let [program, _, address] = stage.command();
    sandbox
        .set("SHELL", program)
        .set("PUPPET_PUPPET", address)
        .set("MSYSTEM", "MINGW64");
    let _exec = Process::spawn(&mut sandbox.command(["exec", "-p", "deploy"]));
    assert_eq!(stage.wait().var("AZBROKER_PROFILE"), Some("deploy"));
}
