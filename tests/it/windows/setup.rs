//! The logon script, and the helpers as Docker and git start them.

use kit::*;

#[test]
fn the_logon_script_is_installed_and_removed() {
    let (mut sandbox, _az) = laptop();
    fix_port(&mut sandbox);
    let script =
        sandbox.path("home/.config/Microsoft/Windows/Start Menu/Programs/Startup/azbroker.cmd");
    sandbox
        .run(["service", "install"])
        .success()
        .says(&["next logon"]);
    let listen = format!("\"serve\" \"--listen={}\"", sandbox.var("AZBROKER_LISTEN"));
    assert_mentions(&std::fs::read_to_string(&script).unwrap(), &[&listen]);

    let daemon = sandbox.serve();
    let status = sandbox.run(["service", "status"]).success().stdout;
    assert_mentions(&status, &[script.to_str().unwrap(), &daemon.url]);
    sandbox.run(["service", "uninstall"]).success();
    assert!(!script.exists());
}

#[test]
fn dockers_helper_for_a_profile_answers_as_that_profile() {
    let ((mut sandbox, _az, _entra), registry) = (with_profiles(), Registry::start());
    sandbox
        .attach(&registry)
        .run(["setup", "docker", "-p", "deploy", Registry::HOST])
        .success();
    let mut helper =
        sandbox.program(sandbox.path("home/.local/bin/docker-credential-azbroker-deploy.cmd"));
    let reply = Process::spawn_with_input(helper.arg("get"), Registry::HOST)
        .wait()
        .json();
    Claims::of(reply["Secret"].as_str().unwrap()).assert_is(&Identity::app());
}

#[test]
fn gits_helper_gives_a_token_where_git_lists_no_other_helper() {
    let (sandbox, _az) = laptop();
    sandbox.write("bin/git.cmd", "@exit /b 1\r\n");
    let request = "protocol=https\r\nhost=dev.azure.com\r\n\r\n";
    let mut helper = sandbox.command(["credential", "git", "get"]);
    let reply = Process::spawn_with_input(&mut helper, request)
        .wait()
        .success()
        .stdout;
    let token = reply
        .lines()
        .find_map(|line| line.strip_prefix("password="));
    Claims::of(token.unwrap()).assert_is(&Identity::person());
}
