//! The real Terraform and the real `az`, on a laptop whose IMDS is silent.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use super::table::{Line, Target, Unit};
use super::{Effort, PROBE_TIMEOUT, alternate, timed};
use kit::measure::azbroker;
use kit::rig::{Cloud, Machine, Project, tools};
use kit::*;

const ROUNDS: usize = 5;
const SCRIPTS_CALL: &str = "az account get-access-token --query accessToken -o tsv";

struct Laptop {
    machine: Machine,
    cloud: Cloud,
}

/// A `serve` that has cached the ARM and Graph tokens, and the variables that `azbroker env` gives for it.
struct Warm {
    _serve: Serve,
    changes: Value,
}

impl Laptop {
    /// `az` has the ARM and Graph tokens in its own cache.
    fn start() -> Self {
        let cloud = Cloud::start();
        let mut machine = Machine::laptop(&cloud);
        machine.sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
        let laptop = Self { machine, cloud };
        for resource in laptop.resources() {
            timed(&mut laptop.az_token(&resource)).1.success();
        }
        laptop
    }

    fn resources(&self) -> [String; 2] {
        [self.cloud.arm.url(), self.cloud.graph.url()]
    }

    fn az_token(&self, resource: &str) -> Command {
        let mut az = self.machine.sandbox.program("az");
        az.args(["account", "get-access-token", "--output", "json"]);
        az.args(["--resource", resource]);
        az
    }

    fn alone(&self, words: &[String]) -> Command {
        let mut command = self.machine.sandbox.program(&words[0]);
        command.args(&words[1..]);
        command
    }

    fn under_exec(&self, words: &[String]) -> Command {
        let mut command = azbroker(&self.machine.sandbox, &["exec", "--"]);
        command.args(words);
        command
    }

    /// Seconds for a Terraform command, which must have reached ARM as the person.
    fn terraform(&self, command: &mut Command) -> f64 {
        let (elapsed, output) = timed(command);
        output.success();
        self.cloud.assert_arm_called_only_by(&self.machine.identity);
        elapsed
    }

    fn warm(&self, env_flags: &[&str]) -> Warm {
        let sandbox = &self.machine.sandbox;
        let serve = Serve::start(&mut azbroker(sandbox, &["serve"]));
        for resource in self.resources() {
            serve.ask(&resource).token();
        }
        let address = serve.url.trim_start_matches("http://");
        let mut env = azbroker(sandbox, &["env", "--format", "json", "--listen", address]);
        Warm {
            changes: timed(env.args(env_flags)).1.json(),
            _serve: serve,
        }
    }

    /// Wraps `az`. The function that is returned gives the number of runs since it was last called.
    fn count_az_runs(&self) -> impl Fn() -> f64 {
        let sandbox = &self.machine.sandbox;
        let (log, real) = (sandbox.write("az-runs", ""), sandbox.path("real-az"));
        std::os::unix::fs::symlink(tools::installed("az/path/az"), real).unwrap();
        std::fs::remove_file(sandbox.path("bin/az")).unwrap();
        let script = "#!/bin/sh\necho >>\"$HOME/../az-runs\"\nexec \"$HOME/../real-az\" \"$@\"\n";
        let wrapper = sandbox.write("bin/az", script);
        std::fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
        move || {
            let runs = std::fs::read(&log).unwrap().len();
            std::fs::write(&log, "").unwrap();
            runs as f64
        }
    }
}

impl Warm {
    fn serving(&self, mut command: Command) -> Command {
        for (name, value) in self.changes["set"].as_object().unwrap() {
            command.env(name, value.as_str().unwrap());
        }
        for name in self.changes["unset"].as_array().unwrap() {
            command.env_remove(name.as_str().unwrap());
        }
        command
    }
}

pub fn refresh(effort: Effort) -> Vec<Line> {
    let (laptop, project) = (Laptop::start(), Project::empty());
    for alias in ["a", "b", "c", "d"] {
        project.read_a_group(alias, "");
    }
    let words = project.terraform(["apply", "-refresh-only", "-auto-approve"]);
    let warm = laptop.warm(&[]);
    // Writes the state, and brings the programs into memory.
    laptop.terraform(&mut warm.serving(laptop.alone(&words)));
    let az_runs = laptop.count_az_runs();
    let measure = |mut command| (laptop.terraform(&mut command), az_runs());
    let results = alternate(
        effort.of(ROUNDS),
        [
            &|| measure(laptop.under_exec(&words)),
            &|| measure(laptop.alone(&words)),
            &|| measure(warm.serving(laptop.alone(&words))),
        ],
    );
    let [(cold, cold_runs), (alone, alone_runs), (served, warm_runs)]: [(Vec<_>, Vec<_>); 3] =
        results.map(|rounds| rounds.into_iter().unzip());
    let faster = |work, times, factor| {
        Line::new(work, Unit::Seconds, times, Target::TimesFaster(factor))
            .beside("az alone", &alone)
    };
    let runs = |runs: Vec<f64>, bound| {
        let most = runs.into_iter().fold(0.0, f64::max);
        Line::new(
            "most runs of az",
            Unit::Count,
            &[most],
            Target::AtMost(bound),
        )
        .beside("az alone", &alone_runs)
    };
    vec![
        faster("refresh of 4 aliases, cold `exec`", &cold, 3.0),
        runs(cold_runs, laptop.resources().len() as f64),
        faster("refresh of 4 aliases, warm `serve`", &served, 3.5),
        runs(warm_runs, 0.0),
    ]
}

pub fn plan(effort: Effort) -> Vec<Line> {
    let laptop = Laptop::start();
    let imds = &laptop.machine.identity_host;
    let projects = [(); 2].map(|()| Project::reading_a_group(""));
    let [words, hanging_words] = projects.each_ref().map(|it| it.terraform(["plan"]));

    // Once this plan has asked IMDS it only waits, so the other plans run meanwhile.
    let mut alone = laptop.alone(&hanging_words);
    alone.env("ARM_USE_MSI", "true").process_group(0);
    alone.env("ARM_MSI_ENDPOINT", imds.url() + TOKEN_PATH);
    let cut_off = seconds(effort.of(60) as u64);
    let (mut alone, started) = (Process::spawn(&mut alone), Instant::now());
    wait_until("azurerm to ask IMDS", || imds.count() > 0);

    let plan = || laptop.under_exec(&words);
    let told = || laptop.terraform(plan().env("ARM_USE_MSI", "true"));
    let [told, plain] = alternate(effort.of(11), [&told, &|| laptop.terraform(&mut plan())]);
    std::thread::sleep(cut_off.saturating_sub(started.elapsed()));
    assert!(alone.is_running(), "azurerm gave up: {}", alone.stderr());
    alone.signal_group(libc::SIGKILL);

    let line = |work, target| Line::new(work, Unit::Seconds, &told, target);
    let hung = format!("azurerm alone: no end in {cut_off:?}");
    let target = Target::MoreByAtMost(PROBE_TIMEOUT);
    vec![
        line("plan, `ARM_USE_MSI`, IMDS silent", target).beside("unset", &plain),
        line("the same", Target::None).beside(&hung, &[]),
    ]
}

pub fn stand_in(effort: Effort) -> Vec<Line> {
    let laptop = Laptop::start();
    let warm = laptop.warm(&["--stand-in"]);
    let (az_runs, upstream_calls) = (laptop.count_az_runs(), laptop.cloud.entra.count());
    let token = |mut command: Command, real_runs: f64| {
        let (elapsed, output) = timed(&mut command);
        output.claims().assert_is(&laptop.machine.identity);
        assert_eq!(az_runs(), real_runs, "runs of the real az");
        elapsed
    };
    let az = || laptop.alone(&Vec::from_iter(SCRIPTS_CALL.split(' ').map(String::from)));
    let (stand_in, real) = (|| token(warm.serving(az()), 0.0), || token(az(), 1.0));
    let [ours, theirs] = alternate(effort.of(11), [&stand_in, &real]);
    let mut since = laptop.cloud.entra.requests().split_off(upstream_calls);
    since.retain(|request| request.method == "POST");
    assert!(since.is_empty(), "az did not answer from its cache");
    let (work, target) = (&format!("`{SCRIPTS_CALL}`"), Target::TimesFaster(50.0));
    vec![Line::new(work, Unit::Seconds, &ours, target).beside("real az", &theirs)]
}
