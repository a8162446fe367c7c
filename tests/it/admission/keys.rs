//! `key_file`: how a key is presented, rotated and refused.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use kit::*;

fn key_only(sandbox: &mut Sandbox) -> Serve {
    sandbox.set("AZBROKER_CALLERS", "key").serve()
}

fn each_way(broker: &Endpoint, key: &str) -> [Call; 3] {
    let basic = STANDARD.encode(format!("azbroker:{key}"));
    let authorized = |value: String| broker.call(VAULT).header("Authorization", &value);
    [
        with_key(broker, key).without("Metadata"),
        authorized(format!("Bearer {key}")).without("Metadata"),
        authorized(format!("Basic {basic}")),
    ]
}

/// Tells, for each of the two keys, whether it gets a token.
fn accepted(broker: &Endpoint) -> [bool; 2] {
    [KEY, NEXT_KEY].map(|key| with_key(broker, key).send().status == 200)
}

/// Checks that `serve` and `env` both refuse the key file and name it.
#[track_caller]
fn assert_unusable(sandbox: &Sandbox, path: &Path, why: &str) {
    for command in ["serve", "env"] {
        let output = sandbox.run([command]).exits(2);
        assert_eq!(output.says(&[path.to_str().unwrap(), why]).stdout, "");
    }
}

#[test]
fn the_key_is_taken_as_a_header_a_bearer_key_or_a_basic_password() {
    let mut sandbox = emulated();
    let key = format!("{KEY}:/+=%");
    set_key(&mut sandbox, &key);
    let serve = key_only(&mut sandbox);
    for call in each_way(&serve, &key) {
        call.send().token();
    }
}

#[test]
fn azd_presents_the_key_as_a_bearer_key() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    let serve = key_only(&mut sandbox);
    let body = json!({"scopes": [format!("{VAULT}/.default")]}).to_string();
    let call = Call::post(&format!("{}/token", serve.url), "application/json", &body);
    for (key, status) in [(KEY, "success"), (NEXT_KEY, "error")] {
        let reply = call
            .clone()
            .header("Authorization", &format!("Bearer {key}"))
            .send();
        assert_eq!(reply.value()["status"], status);
        assert_eq!(reply.value()["token"].is_string(), key == KEY);
    }
}

#[test]
fn a_wrong_key_is_refused_in_every_mode_and_reaches_no_log_and_no_source() {
    let (mut sandbox, az) = laptop();
    set_key(&mut sandbox, KEY);
    sandbox.set("RUST_LOG", "trace");
    let (longer, upper) = (format!("{KEY}0"), KEY.to_uppercase());
    for callers in ["same-user", "loopback", "key"] {
        let serve = sandbox.set("AZBROKER_CALLERS", callers).serve();
        for wrong in [NEXT_KEY, &KEY[..KEY.len() - 1], &longer, &upper, ""] {
            for call in each_way(&serve, wrong) {
                call.send().refusal("not_admitted");
            }
        }
        let garbled = serve.call(VAULT).header("Authorization", "Basic !");
        garbled.send().refusal("not_admitted");
        stop(&sandbox, serve);
    }
    assert_eq!(az.count_for(VAULT), 0);
}

#[test]
fn the_key_excuses_no_other_check_and_covers_only_its_own_request() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    let serve = key_only(&mut sandbox);
    let mut connection = with_key(&serve, KEY).start();
    connection.reply().unwrap().token();
    let [_, _, basic] = each_way(&serve, KEY);
    for call in [
        serve.call(VAULT),
        serve.call(VAULT).query("key", KEY),
        basic.without("Metadata"),
        with_key(&serve, KEY).header("Host", "site.mock.test"),
        with_key(&serve, KEY).header("Origin", "https://site.mock.test"),
        with_key(&serve, KEY).header("X-Forwarded-For", "127.0.0.1"),
    ] {
        connection
            .send(call.text())
            .reply()
            .unwrap()
            .refusal("not_admitted");
    }
}

#[test]
fn a_key_file_reads_the_same_however_it_was_saved() {
    let mut sandbox = emulated();
    for content in saved_forms(KEY) {
        set_key(&mut sandbox, content);
        assert_eq!(accepted(&key_only(&mut sandbox)), [true, false]);
    }
}

#[test]
fn a_rotated_key_is_in_force_at_the_next_request() {
    let mut sandbox = emulated();
    let path = set_key(&mut sandbox, KEY);
    let serve = key_only(&mut sandbox);
    let mut kept_alive = with_key(&serve, KEY).start();
    kept_alive.reply().unwrap().token();

    // The file keeps its length and modification time, as it would under `cp -p` or `rsync -t`.
    let next = sandbox.write("next.key", NEXT_KEY);
    let file = std::fs::File::options().write(true).open(&next).unwrap();
    let old = path.metadata().unwrap();
    file.set_permissions(old.permissions()).unwrap();
    if cfg!(unix) {
        file.set_modified(old.modified().unwrap()).unwrap();
    }
    std::fs::rename(next, &path).unwrap();
    assert_eq!(accepted(&serve), [false, true]);
    let again = kept_alive.send(with_key(&serve, KEY).text()).reply();
    again.unwrap().refusal("not_admitted");

    std::fs::write(&path, format!("{KEY}\n")).unwrap();
    assert_eq!(accepted(&serve), [true, false]);
}

#[test]
fn while_the_file_is_unusable_no_key_is_accepted() {
    let mut sandbox = emulated();
    let path = set_key(&mut sandbox, KEY);
    let serve = key_only(&mut sandbox);
    for content in ["", "short"] {
        std::fs::write(&path, content).unwrap();
        assert_eq!(accepted(&serve), [false, false]);
        with_key(&serve, content).send().refusal("not_admitted");
    }
    std::fs::remove_file(&path).unwrap();
    assert_eq!(accepted(&serve), [false, false]);
    serve.ask(VAULT).refusal("not_admitted");
    serve.process.wait_for_line("broker.key");
    set_key(&mut sandbox, NEXT_KEY);
    assert_eq!(accepted(&serve), [false, true]);
}

#[test]
fn a_key_file_that_is_short_missing_or_no_key_is_named_and_exits_2() {
    let mut sandbox = emulated();
    for (content, why) in [
        (String::new(), "32"),
        (format!("{}\r\n", &KEY[..31]), "32"),
        (format!("{KEY}\n{NEXT_KEY}\n"), "one word"),
        (KEY.repeat(10_000), "limit"),
    ] {
        let path = set_key(&mut sandbox, content);
        assert_unusable(&sandbox, &path, why);
    }
    for path in [sandbox.path("missing.key"), sandbox.home()] {
        assert_unusable(sandbox.set("AZBROKER_KEY_FILE", &path), &path, "key_file");
    }
}

#[cfg(unix)]
#[test]
fn a_key_file_that_others_can_write_is_refused_at_the_start_and_later() {
    let mut sandbox = emulated();
    let path = set_key(&mut sandbox, KEY);
    let serve = key_only(&mut sandbox);
    for mode in [0o620, 0o602] {
        set_mode(&path, mode);
        assert_unusable(&sandbox, &path, "chmod");
        assert_eq!(accepted(&serve), [false, false]);
        // Kubernetes mounts a secret with this mode.
        set_mode(&path, 0o644);
        assert_eq!(accepted(&serve), [true, false]);
    }
}

/// Kubernetes rotates a secret by pointing a link at a new folder.
#[cfg(unix)]
#[test]
fn a_key_behind_a_link_is_rotated_with_the_link() {
    let mut sandbox = emulated();
    let point_at = |sandbox: &Sandbox, folder: &str, key: &str| {
        set_mode(&sandbox.write(&format!("{folder}/key"), key), 0o644);
        std::os::unix::fs::symlink(folder, sandbox.path("new")).unwrap();
        std::fs::rename(sandbox.path("new"), sandbox.path("data")).unwrap();
    };
    point_at(&sandbox, "first", KEY);
    let serve = key_only(sandbox.set("AZBROKER_KEY_FILE", "data/key"));
    assert_eq!(accepted(&serve), [true, false]);
    point_at(&sandbox, "second", NEXT_KEY);
    assert_eq!(accepted(&serve), [false, true]);
}
