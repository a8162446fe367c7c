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
