//! Listeners on an address outside 127.0.0.0/8, which `tests/system/run` adds to the loopback device.

use std::net::TcpListener;

use kit::*;

#[test]
fn a_caller_off_loopback_needs_the_key_and_a_listed_host_in_every_mode() {
    use std::io::{Read, Write};

    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    sandbox
        .set("AZBROKER_LISTEN", "192.0.2.1:0")
        .set("AZBROKER_ALLOW_HOSTS", "192.0.2.1");
    for callers in ["same-user", "loopback", "key"] {
        // The daemon can bind only an address of this machine, so the requests cannot reach another host.
        let serve = sandbox.set("AZBROKER_CALLERS", callers).serve();
        let status = |call: Call| {
            let mut stream = std::net::TcpStream::connect(&serve.url["http://".len()..]).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            stream.write_all(call.text().as_bytes()).unwrap();
            let mut start = [0; 12];
            stream.read_exact(&mut start).unwrap();
            String::from_utf8_lossy(&start[9..]).into_owned()
        };
        assert_eq!(status(serve.call(VAULT)), "403");
        assert_eq!(status(serve.call(VAULT).header("Host", "localhost")), "403");
        assert_eq!(
            status(with_key(&serve, KEY).header("Host", "other.mock.test")),
            "403"
        );
        assert_eq!(status(with_key(&serve, KEY)), "200");
        stop(&sandbox, serve);
    }
}

#[test]
fn a_socket_off_loopback_exits_2_without_a_key() {
    let socket = TcpListener::bind("192.0.2.1:0").unwrap();
    activate(&emulated(), socket, "1")
        .wait()
        .exits(2)
        .says(&["key_file"]);
}

#[test]
fn with_the_dev_containers_settings_the_host_has_its_profiles_and_the_container_none() {
    let (mut sandbox, _az, _entra) = with_profiles();
    set_key(&mut sandbox, KEY);
    let address = format!("192.0.2.1:{}", fix_port(&mut sandbox).0.port());
    sandbox
        .set("AZBROKER_LISTEN", address)
        .set("AZBROKER_ALLOW_HOSTS", "host.docker.internal");
    let daemon = sandbox.serve();
    let secret = ServedProfile::at(&daemon, &sandbox, "admin").key;

    let (shell, _process) = in_shell(&sandbox, &["-p", "admin"], &[]);
    shell
        .run([azbroker(), "token"])
        .claims()
        .assert_is(&Identity::other_person());
    let as_azurerm = format!(
        "Authorization: Basic {}\r\n",
        base64(format!("azbroker:{KEY}"))
    );
    let reply = shell.try_ask_with(&(daemon.url.clone() + TOKEN_PATH), VAULT, &as_azurerm);
    reply.unwrap().claims().assert_is(&Identity::other_person());

    let url = "http://host.docker.internal:16925";
    let recipe = ["env", "--format", "dotenv", "--url", url];
    let file = sandbox.run(recipe).success().stdout;
    assert!(file.contains(KEY) && !file.contains("profile") && !file.contains(&secret));
    let admin = format!("{}/profiles/admin{TOKEN_PATH}", daemon.url);
    let reply = shell.try_ask_with(&admin, VAULT, &format!("X-IDENTITY-HEADER: {KEY}\r\n"));
    reply.unwrap().refusal("not_admitted");
}
