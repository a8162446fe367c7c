//! The real Terraform and the real `az`, on a laptop whose IMDS is silent. `az` is signed in as a person and
//! answers from its own cache. Nothing is pinned to a core, and each Terraform run must reach ARM as that person.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use super::table::{Line, Target, Unit};
use super::{Effort, PROBE_TIMEOUT, alternate, timed};
use kit::measure::azbroker;
use kit::rig::{Cloud, Machine, Project, tools};
use kit::*;

/// One round varies by 10%. The median of this many is good to about 2%.
const ROUNDS: usize = 45;
const NEAR: Target = Target::RatioAtMost(1.05);
const SCRIPTS_CALL: &str = "az account get-access-token --query accessToken -o tsv";

struct Laptop {
    machine: Machine,
    cloud: Cloud,
}

/// A `serve` that has cached the ARM and Graph tokens, and the variables that `azbroker env` gives for it.
struct Warm {
    serve: Serve,
    changes: Value,
}

impl Laptop {
    /// `az` has the ARM and Graph tokens in its own cache.
    fn start() -> Self {
        let cloud = Cloud::start();
        let mut machine = Machine::laptop(&cloud);
        fix_port(machine.sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION));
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

    /// Makes a command of ours miss the daemon, as if none were running.
    fn cold(&self, mut command: Command) -> Command {
        command.env("XDG_DATA_HOME", self.machine.sandbox.path("cold"));
        command.env("AZBROKER_LISTEN", "127.0.0.1:16925");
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
            serve,
        }
    }

    /// An endpoint that answers at once, with the daemon's tokens.
    fn endpoint_in_memory(&self, warm: &Warm) -> Server {
        let replies = self
            .resources()
            .map(|resource| (warm.serve.ask(&resource).value(), resource));
        Server::http(move |request| {
            let found = replies
                .iter()
                .find(|(_, resource)| request.resource() == Some(resource));
            Reply::json(200, &found.expect("ARM or Graph").0)
        })
    }

    fn floor(&self, words: &[String], memory: &Server) -> Command {
        let mut command = self.alone(words);
        command
            .env("ARM_USE_MSI", "true")
            .env("ARM_MSI_ENDPOINT", memory.url() + TOKEN_PATH)
            .env("ARM_TENANT_ID", TENANT);
        command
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

/// The floor is the same Terraform run against an endpoint that answers at once from memory.
pub fn refresh(effort: Effort) -> Vec<Line> {
    let (laptop, project) = (Laptop::start(), Project::empty());
    for alias in ["a", "b", "c", "d"] {
        project.read_a_group(alias, "");
    }
    let words = project.terraform(["apply", "-refresh-only", "-auto-approve"]);
    let warm = laptop.warm(&[]);
    let memory = laptop.endpoint_in_memory(&warm);
    let floor = || laptop.floor(&words, &memory);
    // Writes the state, and brings the programs into memory.
    laptop.terraform(&mut floor());

    let az_runs = laptop.count_az_runs();
    let measure = |mut command: Command, most_runs: f64| {
        let elapsed = laptop.terraform(&mut command);
        assert!(az_runs() <= most_runs, "too many runs of az");
        elapsed
    };
    let via = |route: &str| {
        let mut command = laptop.under_exec(&words);
        command.env("AZBROKER_VIA", route);
        command
    };
    let az = || {
        let elapsed = timed(&mut laptop.az_token(&laptop.resources()[0])).0;
        az_runs();
        elapsed
    };
    // The floor runs in the middle, since the machine's speed drifts within a round.
    let [endpoint, usual, floor, az, cold] = alternate(
        effort.of(ROUNDS),
        [
            &|| measure(via("endpoint"), 0.0),
            &|| measure(via("auto"), 0.0),
            &|| measure(floor(), 0.0),
            &az,
            &|| measure(laptop.cold(via("auto")), 2.0),
        ],
    );
    let [alone] = alternate(
        effort.of(3),
        [&|| (laptop.terraform(&mut laptop.alone(&words)), az_runs())],
    );
    let (alone, runs): (Vec<f64>, Vec<f64>) = alone.into_iter().unzip();

    let with_az = Vec::from_iter(floor.iter().zip(az).map(|(floor, az)| floor + az));
    let line = |work, times| Line::new(work, Unit::Seconds, times, NEAR);
    vec![
        line("refresh of 4 aliases, daemon up", &usual).beside("the floor", &floor),
        line("the same, `--via endpoint`", &endpoint).beside("the floor", &floor),
        line("the same, no daemon", &cold).beside("the floor and one az", &with_az),
        Line::new("the same, no broker", Unit::Seconds, &alone, Target::None)
            .beside(&format!("{} runs of az", runs[0]), &[]),
    ]
}

/// `exec` and the stand-in both read the module, to ask whether `az` can serve it.
pub fn large_module(effort: Effort) -> Vec<Line> {
    let (laptop, project) = (Laptop::start(), Project::reading_a_group(""));
    for number in 0..2000 {
        let tags = String::from_iter(
            (0..30).map(|tag| format!("    tag_{tag} = \"${{var.v{number}}}-of-module-{tag}\"\n")),
        );
        let file = format!(
            "variable \"v{number}\" {{ default = \"a\" }}\nlocals {{\n  tags_{number} = {{\n{tags}  }}\n}}\n"
        );
        project.write(&format!("{number}.tf"), &file);
    }
    let (words, warm) = (project.terraform(["plan"]), laptop.warm(&[]));
    let memory = laptop.endpoint_in_memory(&warm);
    let [ours, floor] = alternate(
        effort.of(15),
        [
            &|| laptop.terraform(&mut laptop.under_exec(&words)),
            &|| laptop.terraform(&mut laptop.floor(&words, &memory)),
        ],
    );
    vec![
        Line::new(
            "plan of a module of 2,000 files",
            Unit::Seconds,
            &ours,
            NEAR,
        )
        .beside("the floor", &floor),
    ]
}

/// Commands in a plain shell, beside one run of the real `az`.
pub fn plain_shell(effort: Effort) -> Vec<Line> {
    let laptop = Laptop::start();
    let (sandbox, _warm) = (&laptop.machine.sandbox, laptop.warm(&[]));
    let token = || azbroker(sandbox, &["token"]);
    let exec = || laptop.under_exec(&[on_path("true").display().to_string()]);
    let time = |mut command: Command| {
        let (elapsed, output) = timed(&mut command);
        output.success();
        elapsed
    };
    let [az, warm_token, warm_exec, cold_token, cold_exec] = alternate(
        effort.of(41),
        [
            &|| time(laptop.az_token(&laptop.resources()[0])),
            &|| time(token()),
            &|| time(exec()),
            &|| time(laptop.cold(token())),
            &|| time(laptop.cold(exec())),
        ],
    );

    let az_runs = laptop.count_az_runs();
    for run in [(); 20].map(|()| Process::spawn(&mut exec())) {
        run.wait().success();
    }
    let line =
        |work, times, target| Line::new(work, Unit::Seconds, times, target).beside("az", &az);
    vec![
        line("`token`, daemon up", &warm_token, Target::TimesFaster(30.0)),
        line(
            "`exec -- true`, daemon up",
            &warm_exec,
            Target::TimesFaster(30.0),
        ),
        line("`token`, no daemon", &cold_token, NEAR),
        line("`exec -- true`, no daemon", &cold_exec, Target::None),
        Line::new(
            "runs of az for 20 `exec`s at once, daemon up",
            Unit::Count,
            &[az_runs()],
            Target::AtMost(0.0),
        ),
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
    let [told, plain] = alternate(effort.of(31), [&told, &|| laptop.terraform(&mut plan())]);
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
