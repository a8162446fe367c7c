//! What a person sees, in tmux.

use kit::*;

/// The screen after `azbroker ARGS`. Lines that tmux had to break are joined again, so they show as too long.
fn screen(sandbox: &Sandbox, columns: usize, args: &str, with_colours: bool) -> String {
    let socket = sandbox.path(&unique_id()[..8]);
    let tmux = |words: &[&str]| {
        finish(
            sandbox
                .program(on_path("tmux"))
                .args(["-f", "/dev/null", "-S"])
                .arg(&socket)
                .args(words),
        )
        .success()
        .stdout
    };
    let script = format!("\"$0\" {args}; echo THE-END; read -r _");
    tmux(&[
        "new-session",
        "-d",
        "-x",
        &columns.to_string(),
        "-y",
        "80",
        "/bin/sh",
        "-c",
        &script,
        azbroker(),
    ]);
    let capture = if with_colours { "-peJ" } else { "-pJ" };
    let shown = wait_for("the end", || {
        Some(
            tmux(&["capture-pane", capture])
                .split_once("THE-END")?
                .0
                .to_owned(),
        )
    });
    tmux(&["kill-server"]);
    shown
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let (mut signed_in, _az, _entra) = with_profiles();
    signed_in
        .set("ARM_CLIENT_SECRET", CLIENT_SECRET)
        .set("ARM_CLIENT_ID", "wrong")
        .set("ARM_TENANT_ID", TENANT);
    let cases = [
        "-h",
        "exec -h",
        "doctor",
        "doctor -p admin",
        "profiles",
        "status",
        "status -p admin",
        "logout --help",
        "whoami -p admin",
        "exec -p admin -- /bin/true",
        "token",
        "token -p typo",
    ];
    for columns in [80, 120] {
        for args in cases {
            let shown = screen(&signed_in, columns, args, false);
            println!("{shown}");
            assert!(
                shown.len() > 40
                    && shown
                        .lines()
                        .all(|line| line.trim_end().chars().count() <= columns),
                "{args} at {columns}"
            );
        }
    }
}

#[test]
fn no_credential_is_a_list_on_a_terminal_and_one_line_elsewhere() {
    let sandbox = Sandbox::new();
    let shown = screen(&sandbox, 80, "token", false);
    assert_mentions(
        &shown,
        &[
            "error: no credential found\n",
            "\n  oidc  ",
            "\n  azure-cli  ",
            "`az login`",
        ],
    );
    assert_eq!(sandbox.run(["token"]).stderr.lines().count(), 2);
}

#[test]
fn there_is_colour_on_a_terminal_unless_it_is_turned_off() {
    let mut sandbox = Sandbox::new();
    for args in ["token", "doctor", "-h"] {
        assert!(
            screen(sandbox.unset("NO_COLOR"), 80, args, true).contains("\u{1b}["),
            "{args}"
        );
        let piped = sandbox.run([args]);
        assert!(!(piped.stdout + &piped.stderr).contains('\u{1b}'), "{args}");
        assert!(
            !screen(sandbox.set("NO_COLOR", "1"), 80, args, true).contains("\u{1b}["),
            "{args}"
        );
    }
}

#[test]
fn a_run_is_announced_in_two_lines_that_lead_with_its_profile() {
    let (sandbox, _az, _entra) = with_profiles();
    let long = format!("{}-{}", "customer".repeat(4), "production".repeat(3));
    sandbox
        .run(["login", "ci", "--from", "deploy", "-s", SUBSCRIPTION])
        .success();
    sandbox.run(["login", &long, "--from", "admin"]).success();
    let file = profile_folder(&sandbox, "admin").join("azureProfile.json");
    let profile = std::fs::read_to_string(&file).unwrap();
    std::fs::write(file, profile.replace("Mock 2222", &"本番環境 ".repeat(20))).unwrap();
    for name in ["admin", "deploy", "ci", &long] {
        let shown = screen(&sandbox, 80, &format!("exec -p {name} -- /bin/true"), false);
        println!("{shown}");
        assert!(shown.starts_with(&format!("azbroker: {}", &name[..name.len().min(20)])));
        assert!(
            shown.lines().count() <= 2 && shown.contains("running"),
            "{shown}"
        );
    }
}
