//! docs/tutorial.md, typed into one shell, with the real Terraform.

use std::path::Path;

use super::docs::{block, commands_and_output, script_of};
use kit::rig::*;
use kit::*;

#[test]
fn the_tutorial_prints_what_it_shows() {
    let mut machine = Machine::laptop(&Cloud::start());
    let path = format!("{}:/usr/bin:/bin", machine.sandbox.var("PATH"));
    let sandbox = machine.sandbox.set("PATH", path);
    std::os::unix::fs::symlink(azbroker(), sandbox.bin().join("azbroker")).unwrap();
    let example = Path::new(azbroker()).with_file_name("examples/mocks");
    let mocks = Process::spawn(sandbox.program(example).arg("target/tutorial"));
    wait_until("the mocks", || mocks.stdout().contains("are up"));
    sandbox.write("target/tutorial/main.tf", block("tutorial.md", "hcl"));

    let page = std::fs::read_to_string(in_repository("docs/tutorial.md")).unwrap();
    let (commands, shown) = commands_and_output(&page);
    let script = format!("exec 2>&1\n{}", script_of(&commands));
    let typed = machine.run_without_broker(words(["/bin/bash", "-c", &script]));

    let output = typed.success().stdout;
    let mut rest = output.as_str();
    for line in shown {
        let (_, after) = rest
            .split_once(line)
            .unwrap_or_else(|| panic!("no {line:?} in:\n{output}"));
        rest = after;
    }
}
