//! `token --keep --format pgpass`, read by psql for a real PostgreSQL.
//!
//! Like Azure's, the server takes the token as a password in clear. It passes that to a directory, as an
//! LDAP bind, and ours admits only a live token of the person's for the databases' resource.

use std::io::{Read, Write};
use std::net::TcpListener;

use kit::rig::*;
use kit::*;

const RESOURCE: &str = "https://ossrdbms-aad.database.windows.net";

/// Returns its port.
fn start_directory() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut server in listener.incoming().flatten() {
            // A bind with a token needs two bytes for its length, and ends with the password.
            let mut head = [0; 4];
            server.read_exact(&mut head).unwrap();
            let mut bind = vec![0; u16::from_be_bytes([head[2], head[3]]).into()];
            server.read_exact(&mut bind).unwrap();
            let text = String::from_utf8_lossy(&bind);
            let claims = text.find("eyJ").and_then(|at| Claims::parse(&text[at..]));
            let is_good = claims.is_some_and(|it| {
                it.is(&Identity::person()) && it["aud"] == RESOURCE && !it.expired()
            });
            let (id, result) = (bind[2], if is_good { 0 } else { 49 });
            let reply = [0x30, 12, 2, 1, id, 0x61, 7, 10, 1, result, 4, 0, 4, 0];
            server.write_all(&reply).unwrap();
        }
    });
    port
}

/// PostgreSQL refuses to be root, so it runs in a namespace in which we are an ordinary user.
fn start_server(sandbox: &mut Sandbox) -> Process {
    let (address, _) = fix_port(&mut Sandbox::new());
    let data = sandbox.path("data");
    sandbox
        .set("PGPORT", address.port().to_string())
        .set("PGDATA", data);
    let as_user = |program: &str| {
        let mut command = sandbox.program("/usr/bin/unshare");
        command.args([
            "--map-user=65534",
            &tools::installed(&format!("daily/bin/{program}")),
        ]);
        command
    };
    Process::spawn(as_user("initdb").args(["--no-sync", "--username=dev"]))
        .wait_within(CLIENT_PATIENCE)
        .success();
    let rule = format!(
        "host all all 127.0.0.1/32 ldap ldapserver=127.0.0.1 ldapport={} ldapprefix=cn=",
        start_directory()
    );
    sandbox.write("data/pg_hba.conf", rule);
    let server = Process::spawn(as_user("postgres").args(["-h", "127.0.0.1", "-k", ""]));
    server.wait_for_line("ready to accept connections");
    server
}

#[test]
fn a_new_connection_works_after_the_first_token_has_expired() {
    let (mut sandbox, az) = laptop();
    let server = start_server(&mut sandbox);
    let (file, once) = (sandbox.path("kept"), sandbox.path("once"));
    let pgpass = [
        "token",
        "--format",
        "pgpass",
        "--host",
        "127.0.0.1",
        "--user",
        "dev",
    ];
    az.set_lifetime(seconds(20));
    let keeper = Process::spawn(sandbox.command(pgpass).arg("--keep").arg(&file));
    keeper.wait_for_line("until Ctrl-C");
    az.set_lifetime(seconds(3600));
    std::fs::copy(&file, &once).unwrap();
    let psql = |file: &std::path::Path, host: &str| {
        let mut psql = sandbox.program(tools::installed("daily/bin/psql"));
        psql.env("PGPASSFILE", file)
            .args(["-wAt", "-h", host, "-U", "dev", "postgres"]);
        psql
    };
    let query = |file, host| finish(psql(file, host).args(["-c", "select current_user"]));
    assert_eq!(query(&file, "127.0.0.1").success().stdout, "dev\n");
    query(&file, "localhost")
        .exits(2)
        .says(&["no password supplied"]);

    let line = std::fs::read_to_string(&once).unwrap();
    let first = Claims::of(line.rsplit(':').next().unwrap());
    wait_until("the first token to expire", || first.expired());
    query(&once, "127.0.0.1")
        .exits(2)
        .says(&["authentication failed"]);
    assert_eq!(query(&file, "127.0.0.1").success().stdout, "dev\n");
    server.signal(libc::SIGINT);
    server.wait().success();
}
