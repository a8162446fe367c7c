//! wrk on one core against a server on another. One socket error or error status fails the row.

use std::process::Command;

use rustix::process::{Resource, getrlimit, setrlimit};

use super::Effort;
use kit::measure::{binary, cpu_time, status};
use kit::*;

const SECONDS: usize = 3;

/// Prints the totals. With no `response` function, wrk spends no time in Lua on replies.
const REPORT: &str = r#"
function done(summary, latency)
  local e = summary.errors
  io.write(string.format(
    '{"requests":%d,"micros":%d,"bytes":%d,"p99":%d,"errors":%d}\n',
    summary.requests, summary.duration, summary.bytes, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"#;

const ROTATE: &str = r#"
local requests, sent = {}, 0
function init()
  for i, path in ipairs(paths) do requests[i] = wrk.format(nil, path) end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"#;

#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Load,
}

/// A server that is ready for load.
pub struct Loaded {
    pub endpoint: Endpoint,
    pub pids: Vec<u32>,
    /// The load asks for these in rotation.
    pub resources: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub connections: usize,
    pub keep_alive: bool,
}

/// Times are in seconds.
pub struct Sample {
    pub rate: f64,
    pub p99: f64,
    pub cpu_per_request: f64,
}

/// `program` in the sandbox, held to the first or the second core that we may use.
pub fn pinned(sandbox: &Sandbox, core: Core, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.split("Cpus_allowed_list:").nth(1).unwrap();
    let ranges = list.split_whitespace().next().unwrap().split(',');
    let mut cores = ranges.flat_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse::<u32>().unwrap()..=last.parse().unwrap()
    });
    let number = cores.nth(core as usize).expect("two cores");
    let mut command = sandbox.program(on_path("taskset"));
    command.arg("-c").arg(number.to_string()).arg(program);
    command
}

impl Loaded {
    /// Starts `serve` with these resources in its cache. It ends when the process is dropped.
    pub fn broker(sandbox: &Sandbox, resources: Vec<String>) -> (Self, Process) {
        let mut command = pinned(sandbox, Core::Server, binary().unwrap());
        let serve = Serve::start(command.arg("serve"));
        for resource in &resources {
            assert!(serve.ask(resource).token().len() > 1900, "a short token");
        }
        let loaded = Self {
            endpoint: serve.endpoint,
            pids: vec![serve.process.pid()],
            resources,
        };
        (loaded, serve.process)
    }

    /// The highest resident size so far, in KiB.
    pub fn peak_memory(&self) -> f64 {
        self.pids
            .iter()
            .map(|pid| status(*pid, "VmHWM") as f64)
            .sum()
    }

    fn cpu_seconds(&self) -> f64 {
        let times = self.pids.iter().map(|pid| cpu_time(*pid).as_secs_f64());
        times.sum()
    }

    fn path(&self, resource: &str) -> String {
        let request = self.endpoint.call(resource).text();
        request.split(' ').nth(1).unwrap().into()
    }
}

impl Load {
    pub const USUAL: Self = Self {
        connections: 64,
        keep_alive: true,
    };

    pub fn on(self, server: &Loaded, effort: Effort) -> Sample {
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).unwrap();

        let paths: Vec<_> = server.resources.iter().map(|r| server.path(r)).collect();
        let script = match paths.len() {
            1 => REPORT.into(),
            _ => format!("local paths = {{'{}'}}{ROTATE}{REPORT}", paths.join("','")),
        };
        let sandbox = Sandbox::new();
        let mut wrk = pinned(&sandbox, Core::Load, on_path("wrk"));
        wrk.args(["--threads", "1", "--header", "Metadata: true"])
            .args(["--connections", &self.connections.to_string()])
            .args(["--duration", &effort.of(SECONDS).to_string()])
            .arg("--script")
            .arg(sandbox.write("wrk.lua", script));
        if !self.keep_alive {
            wrk.args(["--header", "Connection: close"]);
        }
        wrk.arg(server.endpoint.url.clone() + &paths[0]);

        let cpu_before = server.cpu_seconds();
        let report = Process::spawn(&mut wrk).wait().success().stdout;
        let cpu = server.cpu_seconds() - cpu_before;
        let totals: Value = serde_json::from_str(report.lines().last().unwrap()).expect(&report);
        let [requests, micros, bytes, p99, errors] =
            ["requests", "micros", "bytes", "p99", "errors"].map(|n| totals[n].as_f64().unwrap());
        assert!(errors == 0.0, "wrk saw errors:\n{report}");
        assert!(
            bytes / requests > 2000.0,
            "replies held no token:\n{report}"
        );
        Sample {
            rate: requests / micros * 1e6,
            p99: p99 / 1e6,
            cpu_per_request: cpu / requests,
        }
    }
}
