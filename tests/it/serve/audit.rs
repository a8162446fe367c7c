//! `audit_log`: what it records, and what happens when it cannot.

use std::path::{Path, PathBuf};

use kit::*;

const LOST: &str = "audit_lines_lost_total";

fn audit_to(sandbox: &mut Sandbox, name: &str) -> PathBuf {
    let path = sandbox.path(name);
    sandbox.set("AZBROKER_AUDIT_LOG", &path);
    path
}

/// Waits until the file holds `words` and ends in a whole line.
#[track_caller]
fn wait_for_record(path: &Path, words: &str) -> String {
    wait_for(words, || {
        let text = std::fs::read_to_string(path).ok()?;
        (text.contains(words) && text.ends_with('\n')).then_some(text)
    })
}

#[track_caller]
fn records(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    assert_no_secrets(&text);
    json_lines(&text)
}

#[test]
fn each_token_served_or_refused_is_one_line_with_no_secret() {
    let (mut sandbox, _az) = laptop();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    set_key(&mut sandbox, KEY);
    let serve = ready(sandbox.set("AZBROKER_ALLOW_RESOURCES", VAULT));
    let mut first = serve.call(VAULT).start();
    first.reply().unwrap().token();
    with_key(&serve, KEY).send().token();
    with_key(&serve, NEXT_KEY).send().refusal("not_admitted");
    serve.ask(STORAGE).refusal("not_allowed");
    serve.get("/metrics");
    stop(&sandbox, serve);

    let records = records(&path);
    let column = |name| Value::from_iter(records.iter().map(|record| record[name].clone()));
    assert_eq!(
        column("outcome"),
        json!(["served", "served", "not_admitted", "not_allowed"])
    );
    assert_eq!(
        column("admitted_by"),
        json!(["same-user", "key", null, "same-user"])
    );
    assert_eq!(column("resource"), json!([VAULT, VAULT, null, STORAGE]));
    let (record, person) = (&records[0], Identity::person());
    assert_eq!(
        record["caller"],
        first.stream().local_addr().unwrap().to_string()
    );
    assert_eq!(record["principal"]["object_id"], person.object_id);
    assert_eq!(record["principal"]["tenant_id"], TENANT);
    assert_eq!(record["principal"]["name"], person.name());
    let time: jiff::Timestamp = record["time"].as_str().unwrap().parse().unwrap();
    assert!((now() - time.as_second()).abs() < 120);
}

#[test]
fn the_principal_is_the_one_whose_token_was_served() {
    let (mut sandbox, _imds) = virtual_machine();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    let (serve, assigned) = (sandbox.serve(), Identity::assigned(2));
    serve.ask_as(&assigned.client_id, VAULT).token();
    stop(&sandbox, serve);
    let [record] = records(&path).try_into().unwrap();
    assert_eq!(record["asked_identity"], assigned.client_id);
    assert_eq!(record["principal"]["object_id"], assigned.object_id);
}

#[test]
fn callers_text_cannot_forge_a_line_or_a_field() {
    let mut sandbox = emulated();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    let serve = sandbox.serve();
    let sent = send_awkward_texts(&serve);
    stop(&sandbox, serve);
    let records = records(&path);
    assert_eq!(records.len(), sent);
    for outcome in records
        .iter()
        .map(|record| record["outcome"].as_str().unwrap())
    {
        assert!(
            ["served", "invalid_request", "not_admitted"].contains(&outcome),
            "{outcome}"
        );
    }
}

#[test]
fn a_caller_who_hangs_up_is_still_recorded() {
    let (mut sandbox, az) = laptop();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    let serve = ready(&sandbox);
    drop(held_request(&serve, &az));
    az.heal();
    wait_for_record(&path, STORAGE);
}

#[test]
fn exec_records_the_stand_in_too_and_appends_to_what_is_there() {
    let (mut sandbox, _az) = laptop();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    std::fs::write(&path, "{\"earlier\":true}\n").unwrap();
    let exec = sandbox.exec([]);
    exec.cmd
        .run([
            "az",
            "account",
            "get-access-token",
            "--resource",
            VAULT,
            "-o",
            "json",
        ])
        .success();
    exec.finish(0).success();
    wait_for_record(&path, VAULT);
    let [earlier, record] = records(&path).try_into().unwrap();
    assert_eq!(earlier["earlier"], true);
    assert_eq!(record["outcome"], "served");
}

#[test]
fn the_file_can_be_rotated_by_renaming_it() {
    let mut sandbox = emulated();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    let serve = sandbox.serve();
    serve.ask(VAULT).token();
    wait_for_record(&path, VAULT);
    std::fs::rename(&path, sandbox.path("audit.1")).unwrap();
    serve.ask(STORAGE).token();
    assert!(!wait_for_record(&path, STORAGE).contains(VAULT));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077,
        0
    );
}

#[test]
fn neither_a_run_nor_a_daemon_starts_with_a_log_that_cannot_be_opened() {
    let mut sandbox = emulated();
    audit_to(&mut sandbox, "missing/audit.jsonl");
    sandbox.run(["serve"]).exits(2).says(&["audit.jsonl"]);
    failed_exec(&sandbox, []).says(&["audit.jsonl"]);
}

#[test]
fn tokens_are_refused_while_their_lines_would_be_lost() {
    let mut sandbox = emulated();
    let (path, folder) = (
        audit_to(&mut sandbox, "logs/audit.jsonl"),
        sandbox.path("logs"),
    );
    std::fs::create_dir(&folder).unwrap();
    let serve = sandbox.serve();
    serve.ask(VAULT).token();
    std::fs::remove_dir_all(&folder).unwrap();
    for _ in 0..3 {
        assert_mentions(&serve.ask(VAULT).refusal("source_failed"), &["audit.jsonl"]);
    }
    assert_eq!(metric(&serve, LOST), 3.0);
    std::fs::create_dir(&folder).unwrap();
    serve.ask(STORAGE).token();
    assert_eq!(records(&path)[0]["resource"], STORAGE);
    assert_eq!(
        stop(&sandbox, serve).stderr.matches("cannot write").count(),
        1
    );
}

#[test]
fn a_line_names_the_program_and_its_run_on_every_way_in() {
    let mut sandbox = emulated();
    let standard = fix_port(&mut sandbox).1.url + TOKEN_PATH;
    let _holder = sandbox.serve();
    let path = audit_to(&mut sandbox, "audit.jsonl");
    let run = sandbox.exec([]);
    for url in [standard, run.url.clone() + TOKEN_PATH] {
        run.cmd.try_ask(&url).unwrap().token();
    }
    // On Windows the stand-in is a batch file, so a shell stands between it and its caller.
    if cfg!(unix) {
        run.cmd.run(["az", "account", "get-access-token"]).success();
    }
    let records = records(&path);
    assert_eq!(records.len(), 2 + usize::from(cfg!(unix)));
    for record in records {
        assert_eq!(record["pid"], run.cmd.pid, "{record}");
        assert_eq!(record["run"], run.cmd.var("AZBROKER_RUN").unwrap());
        assert!(
            record["program"].as_str().unwrap().starts_with("puppet"),
            "{record}"
        );
    }
}

#[test]
fn a_profile_has_a_log_of_its_own_which_stops_no_other_when_it_fails() {
    let mut sandbox = emulated();
    fix_port(&mut sandbox);
    let table =
        |name, log| format!("[profiles.{name}]\nsource = 'emulator'\naudit_log = '{log}'\n");
    sandbox.write(
        SETTINGS_FILE,
        table("prod", "prod.jsonl") + &table("lost", "missing/log"),
    );
    let own = sandbox.path("home/.config/azbroker/prod.jsonl");
    let run = sandbox.exec(["-p", "prod"]);
    run.ask(VAULT).token();
    let serve = Serve::start(&mut sandbox.command(["serve", "--audit-log", "all.jsonl"]));
    ServedProfile::at(&serve, &sandbox, "lost")
        .ask(VAULT)
        .refusal("source_failed");
    with_key(&serve, "azbroker").send().token();
    let (shell, _process) = in_shell(&sandbox, &["-p", "prod"], &[]);
    shell.ask_as_provider().token();

    let profiles = |path: &Path| {
        let records = records(path).into_iter();
        let of_vault = records.filter(|record| record["resource"] == VAULT);
        Value::from_iter(of_vault.map(|record| record["profile"].clone()))
    };
    assert_eq!(profiles(&own), json!(["prod", "prod"]));
    assert_eq!(profiles(&sandbox.path("all.jsonl")), json!([null, "prod"]));
}

#[cfg(target_os = "linux")]
mod sinks {
    use std::fs::File;
    use std::io::{BufRead, BufReader};
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::os::unix::net::UnixStream;

    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    use super::*;

    /// Makes the audit log a named pipe, and returns the pipe's non-blocking reading end.
    fn pipe(sandbox: &mut Sandbox) -> File {
        let path = audit_to(sandbox, "pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o600.into()).unwrap();
        File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .unwrap()
    }

    /// A limit on the size of files cuts a write short, as a full disk does.
    #[test]
    fn a_full_file_refuses_tokens_and_costs_no_line_once_there_is_room() {
        let mut sandbox = emulated();
        let path = audit_to(&mut sandbox, "audit.jsonl");
        let serve = sandbox.serve();
        let limit_files = |current| {
            let limit = Rlimit {
                current,
                ..getrlimit(Resource::Fsize)
            };
            prlimit(
                Pid::from_raw(serve.process.pid() as i32),
                Resource::Fsize,
                limit,
            )
            .unwrap();
        };
        limit_files(Some(50));
        serve.ask(VAULT).refusal("source_failed");
        serve.process.wait_for_line("audit.jsonl");
        assert_eq!(metric(&serve, LOST), 1.0);
        limit_files(getrlimit(Resource::Fsize).current);
        serve.ask(STORAGE).token();
        let text = wait_for_record(&path, STORAGE);
        assert_eq!(
            json_lines(text.lines().last().unwrap())[0]["resource"],
            STORAGE
        );
    }

    #[test]
    fn a_stalled_pipe_refuses_tokens_in_time_and_does_not_hold_up_the_end() {
        let mut sandbox = emulated();
        let _never_read = pipe(&mut sandbox);
        let serve = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "2s").serve();
        let request = serve.call(&format!("{VAULT}/{}", "a".repeat(400))).text();
        let mut connection = Connection::open(&serve.url);
        let mut replies = (0..10_000).map(|_| connection.send(&request).reply().unwrap());
        let refused = replies
            .find(|reply| reply.status != 200)
            .expect("a full pipe");
        assert_mentions(&refused.refusal("source_failed"), &["audit log"]);
        serve.process.wait_for_line("cannot write the audit log");
        stop(&sandbox, serve);
    }

    /// A reader such as `cat` quits at the first end of file.
    #[test]
    fn a_pipe_stays_open_between_lines() {
        let mut sandbox = emulated();
        let mut reader = BufReader::new(pipe(&mut sandbox));
        let serve = sandbox.serve();
        serve.ask(VAULT).token();
        wait_until("a line", || {
            reader
                .read_line(&mut String::new())
                .is_ok_and(|size| size > 0)
        });
        std::thread::sleep(millis(200));
        let more = reader.read_line(&mut String::new());
        assert!(more.as_ref().is_err_and(is_timeout), "{more:?}");
    }

    /// Under systemd, stdout is a socket, which cannot be opened by name.
    #[test]
    fn stdout_can_be_the_audit_log() {
        let mut sandbox = emulated();
        let (_, broker) = fix_port(&mut sandbox);
        let (journal, stdout) = UnixStream::pair().unwrap();
        journal.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut command = sandbox.command(["serve", "--audit-log", "/dev/stdout"]);
        command
            .stdout(OwnedFd::from(stdout))
            .stderr(std::process::Stdio::piped());
        let _daemon = Process::spawn_as_is(&mut command);
        sandbox.run(["wait"]).success();
        broker.ask(VAULT).token();
        let line = BufReader::new(journal).lines().next().unwrap().unwrap();
        assert_eq!(json_lines(&line)[0]["resource"], VAULT);
    }
}
