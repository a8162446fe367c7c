//! Secrets are planted in every source, and looked for in all output, files and command lines.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::every_source::{CREDENTIAL_FILE, SourceSetup, on_every_machine};
use kit::*;

/// Text that must hold no secret, as pairs of its origin and its content.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<(String, String)>>>);

impl Written {
    fn add(&self, place: impl ToString, text: impl ToString) {
        self.0.lock().push((place.to_string(), text.to_string()));
    }

    /// Leaves out the stdout of a successful command whose job is to print a token.
    fn add_output(&self, line: &str, output: &Output) {
        self.add(line, &output.stderr);
        if !(line.contains("token") && output.code == Some(0)) {
            self.add(line, &output.stdout);
        }
    }

    fn add_files(&self, root: &Path) {
        for entry in walkdir::WalkDir::new(root).into_iter().flatten() {
            let is_program = entry.path().extension().is_some_and(|end| end == "exe");
            let is_input = ["ca.pem", CREDENTIAL_FILE].map(|name| root.join(name));
            if entry.file_type().is_file()
                && !is_program
                && !is_input.contains(&entry.path().into())
            {
                let bytes = std::fs::read(entry.path()).unwrap_or_default();
                self.add(entry.path().display(), String::from_utf8_lossy(&bytes));
            }
        }
    }

    /// Adds the command line of every process that runs the binary under test with `home` as its home.
    /// Other tests pass secrets as arguments on purpose. Returns how many there were, which is none without `/proc`.
    fn add_command_lines(&self, home: &Path) -> usize {
        let binary = std::fs::canonicalize(azbroker()).unwrap();
        let (own_home, mut count) = (format!("HOME={}", home.display()), 0);
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let read = |name| {
                let bytes = std::fs::read(entry.path().join(name)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).into_owned()
            };
            if std::fs::read_link(entry.path().join("exe")).is_ok_and(|exe| exe == binary)
                && read("environ")
                    .split('\0')
                    .any(|variable| variable == own_home)
            {
                self.add("a command line", read("cmdline"));
                count += 1;
            }
        }
        count
    }

    #[track_caller]
    fn assert_free_of(&self, keys: &[String]) {
        // `eyJ` starts any JWT, ours too, and `MII` any key or PFX in base64.
        let known = [PLANTED, PFX_PASSWORD, "eyJ0", "eyJh", "MIIE", "MIIJ"];
        for (place, text) in self.0.lock().iter() {
            for secret in keys.iter().map(String::as_str).chain(known) {
                assert!(
                    !text.contains(secret),
                    "a secret leaked: {secret} is in {place}: {text}"
                );
            }
        }
    }
}

fn log_everything(sandbox: &mut Sandbox, proxy: &str) {
    let with_password = proxy.replace("://", "://user:PLANTED-proxy-password@");
    let audit_log = sandbox.path("audit.log");
    sandbox
        .set("RUST_LOG", "trace")
        .set("AZBROKER_AUDIT_LOG", audit_log)
        .set("HTTPS_PROXY", with_password);
}

/// An upstream refusal that echoes the secrets, both as plain text and as they were encoded.
fn echo(machine: &SourceSetup) -> Fault {
    let token = machine.identity.token(VAULT, now(), now() + 3600);
    let request = match machine.upstream.server() {
        Ok(server) => server.requests().pop().unwrap(),
        Err(_) => {
            let proxy = machine.sandbox.var("HTTPS_PROXY");
            return Fault::body(400, &format!("ERROR: echo {proxy} Bearer {token}\n"));
        }
    };
    let sent = [
        request.form("client_secret"),
        request.form("client_assertion"),
        request.header("x-identity-header"),
        request.bearer(),
        Some(&token),
    ];
    let both_ways = |secret: &str| format!(" '{secret}' ({})", encode(secret));
    let text: String = sent.into_iter().flatten().map(both_ways).collect();
    let body = json!({"error_description": format!("echo{text}"), "access_token": token});
    Fault::Reply(Reply::json(400, &body))
}

fn run(sandbox: &Sandbox, written: &Written, line: &str) -> Output {
    let output = sandbox.run(line.split(' '));
    written.add_output(line, &output);
    output
}

/// The commands that choose a source for themselves.
fn run_alone(sandbox: &Sandbox, written: &Written, code: i32) {
    for line in ["whoami", "token --format kube"] {
        run(sandbox, written, line).exits(code);
    }
    for line in ["doctor", "doctor --json"] {
        assert_ne!(run(sandbox, written, line).stdout, "", "{line}");
    }
}

/// Uses an `exec` and a daemon while the source works, and then while it fails.
fn run_brokers(machine: &mut SourceSetup, written: &Written) -> Vec<String> {
    let exec = machine.sandbox.exec([]);
    let mut daemon = machine.sandbox.command(["serve", "--log-format", "json"]);
    let serve = Serve::start(&mut daemon);
    serve.wait_until_ready();
    written.add("CMD's command line", exec.cmd.args.join(" "));
    for (resource, code) in [(VAULT, 0), (STORAGE, 1)] {
        if code == 1 {
            machine.upstream.script().fail(echo(machine));
            // The upstream's text does reach the output, so the search for secrets is not vacuous.
            let text = serve.ask(resource).refusal("source_failed");
            assert_mentions(&text, &["echo"]);
            written.add("a refusal", text);
            let scopes = json!({"scopes": [format!("{resource}/.default")]});
            written.add("azd's reply", azd_call(&exec, &scopes).send().text());
        }
        let line = format!("account get-access-token --resource {resource}");
        written.add_output(&line, &az(&exec, &line).exits(code));
    }
    let key = exec.cmd.var("IDENTITY_HEADER").unwrap().to_owned();
    let wrong_key = exec.call(VAULT).header("X-IDENTITY-HEADER", "PLANTED-key");
    written.add("a refusal", wrong_key.send().refusal("not_admitted"));
    written.add("/metrics", serve.get("/metrics").text());
    let brokers = written.add_command_lines(&machine.sandbox.home());
    assert!(brokers >= 2 || !cfg!(target_os = "linux"));
    written.add_files(machine.sandbox.root());
    written.add_output("exec", &exec.finish(0).success());

    let sandbox = &mut machine.sandbox;
    sandbox.set("AZBROKER_URL", &serve.url);
    for line in ["wait", "whoami --json", "flush", "stop"] {
        run(sandbox, written, line).success();
    }
    sandbox.unset("AZBROKER_URL");
    written.add_output("serve", &serve.process.wait().success());
    vec![key]
}

#[test]
fn no_command_leaks_a_secret_of_any_source_when_it_works_or_fails() {
    on_every_machine(|machine| {
        let (written, proxy) = (Written::default(), Proxy::start());
        log_everything(&mut machine.sandbox, &proxy.url());
        // Otherwise an IMDS that refuses is absent, and the commands succeed through `az`.
        machine.sandbox.set("AZBROKER_SOURCE", machine.source);
        if let Err(tool) = machine.upstream.server() {
            let (written, home) = (written.clone(), machine.sandbox.home());
            tool.before_token(move |run| {
                written.add("a tool's command line", run.args.join(" "));
                written.add_command_lines(&home);
            });
        }
        let keys = run_brokers(machine, &written);
        let sandbox = &machine.sandbox;
        run_alone(sandbox, &written, 1);
        run(sandbox, &written, "exec -- absent").exits(125);
        machine.upstream.script().heal();
        run(sandbox, &written, "env --listen 127.0.0.1:1").success();
        run_alone(sandbox, &written, 0);

        let audit = std::fs::read_to_string(sandbox.path("audit.log")).unwrap();
        assert_mentions(&audit, &[VAULT, STORAGE]);
        written.add_files(sandbox.root());
        written.assert_free_of(&keys);
    });
}

#[test]
fn a_proxys_password_is_never_shown() {
    let (proxy, closed) = (Proxy::start(), ClosedPort::reserve());
    for (url, code) in [
        (proxy.url(), 0),
        (closed.url("http"), 1),
        ("http://[not a host".into(), 1),
    ] {
        let (mut sandbox, entra, _arm) = runner_with_arm();
        log_everything(&mut sandbox, &url);
        sandbox.set("AZBROKER_AUTHORITY", entra.url_named(MOCK_HOST));
        if code == 1 {
            sandbox.set("AZBROKER_REQUEST_TIMEOUT", "1s");
        }
        let written = Written::default();
        run_alone(&sandbox, &written, code);
        written.assert_free_of(&[]);
    }
    assert!(!proxy.targets().is_empty());
}

#[test]
fn the_private_sign_in_of_the_real_az_repeats_no_secret() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let (proxy, real) = (Proxy::start(), sandbox.az());
    log_everything(&mut sandbox, &proxy.url());
    real.before_token(|call| {
        let [key, proxy] = ["IDENTITY_HEADER", "HTTPS_PROXY"].map(|name| call.var(name).unwrap());
        call.eprint(format!("ERROR: echo {key} {proxy}\n")).unwrap();
        call.exit(1);
    });
    let (exec, written) = (sandbox.exec([]), Written::default());
    written.add_output("az", &az(&exec, "ad app list").exits(1).says(&["echo"]));
    written.add_files(sandbox.root());
    written.assert_free_of(&[exec.cmd.var("IDENTITY_HEADER").unwrap().into()]);
}
