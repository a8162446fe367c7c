//! nginx with one worker, returning a broker's reply from memory.

use std::net::TcpListener;

use super::load::{Core, Loaded, pinned};
use kit::*;

pub struct Nginx {
    pub server: Loaded,
    master: Process,
    _sandbox: Sandbox,
}

impl Nginx {
    pub fn copying(broker: &Loaded) -> Self {
        let resource = &broker.resources[0];
        let body = broker.endpoint.ask(resource).text();
        let free = TcpListener::bind("127.0.0.1:0").and_then(|port| port.local_addr());
        let address = free.unwrap();
        let spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let spools = spools.map(|name| format!("{name}_temp_path tmp;")).concat();
        // Root is the only user that an unprivileged namespace has.
        let settings = format!(
            "daemon off; user root; pid nginx.pid; worker_processes 1;
            events {{ worker_connections 1024; }}
            http {{
                {spools}
                access_log off;
                server_tokens off;
                keepalive_requests 1000000000;
                default_type application/json;
                server {{ listen {address}; return 200 '{body}'; }}
            }}"
        );
        let sandbox = Sandbox::new();
        let program = std::env::var_os("BENCH_NGINX").expect("BENCH_NGINX");
        let mut command = pinned(&sandbox, Core::Server, program);
        command.args(["-e", "stderr", "-p"]).arg(sandbox.root());
        let mut master = Process::spawn(command.arg("-c").arg(sandbox.write("conf", settings)));

        let endpoint = Endpoint {
            url: format!("http://{address}"),
        };
        wait_until("nginx to listen", || {
            assert!(master.is_running(), "nginx ended");
            Connection::try_open(&endpoint.url).is_ok()
        });
        assert!(endpoint.ask(resource).text() == body, "the bodies differ");
        let pid = master.pid();
        let worker = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        let server = Loaded {
            endpoint,
            pids: vec![pid, worker.trim().parse().expect("one worker")],
            resources: vec![resource.clone()],
        };
        Self {
            server,
            master,
            _sandbox: sandbox,
        }
    }
}

impl Drop for Nginx {
    /// Killing the master would leave its worker.
    fn drop(&mut self) {
        self.master.signal(libc::SIGTERM);
        wait_until("nginx to end", || !self.master.is_running());
    }
}
