//! A real Pulumi provider: the Terraform bridge round the real azurerm and azuread.

use std::os::unix::process::CommandExt;

use kit::rig::*;
use kit::*;

fn with_the_bridge(mut machine: Machine) -> Machine {
    let path = format!(
        "{}:{}",
        tools::installed("bridge/bin"),
        machine.sandbox.var("PATH")
    );
    // Pulumi would ask GitHub for the bridge unless it is among the installed plugins.
    let plugin = machine
        .sandbox
        .path("home/.pulumi/plugins/resource-terraform-provider-v1.0.0");
    let program = "pulumi-resource-terraform-provider";
    std::fs::create_dir_all(&plugin).unwrap();
    let built = tools::installed(&format!("bridge/bin/{program}"));
    std::os::unix::fs::symlink(built, plugin.join(program)).unwrap();
    machine.sandbox.set("PATH", path);
    machine
}

/// A YAML program that uses `part` of the provider `package`.
fn stack(machine: &Machine, package: &str, part: &str, program: &str) -> Stack {
    let stack = Stack::project(package, "");
    let backend = stack.backend().display().to_string();
    let head = format!(
        "name: {}\nruntime: yaml\nbackend: {{url: 'file://{backend}'}}\n",
        Stack::PROJECT
    );
    stack.write("Pulumi.yaml", &format!("{head}{program}"));
    // The bridge takes the first program in the folder whose name starts so.
    let provider = format!(
        "{}/terraform-provider-{package}",
        tools::installed("conda/providers")
    );
    let folder = stack.path().display().to_string();
    let declare = [
        &*tools::pulumi(),
        "-C",
        &folder,
        "package",
        "gen-sdk",
        "--language=yaml",
        "--out=sdks",
        "terraform-provider@1.0.0",
        &provider,
        "--",
        "--include",
        part,
    ];
    machine.run_without_broker(words(declare)).success();
    stack.init(machine)
}

/// `settings` are the provider's, as a program that picks its way to sign in would give them.
fn with_a_resource_group(machine: &Machine, settings: &str) -> Stack {
    let program = format!(
        "resources:
  explicit:
    type: pulumi:providers:azurerm
    properties: {{features: [{{}}], resourceProviderRegistrations: none, subscriptionId: {SUBSCRIPTION}, {settings}}}
  group:
    type: azurerm:ResourceGroup
    properties: {{name: {}, location: westeurope}}
    options: {{provider: '${{explicit}}'}}
",
        Stack::GROUP
    );
    stack(machine, "azurerm", "azurerm_resource_group", &program)
}

#[test]
fn cis_stack_hangs_on_a_laptop_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let [mut runner, mut laptop] =
        [Machine::runner(&cloud), Machine::laptop(&cloud)].map(with_the_bridge);
    // azurerm has no other way to be kept from the real metadata address.
    for machine in [&mut runner, &mut laptop] {
        let url = format!("{}{TOKEN_PATH}", machine.identity_host.url());
        machine.sandbox.set("ARM_MSI_ENDPOINT", url);
    }
    let stack = with_a_resource_group(&runner, "useMsi: true");
    runner
        .run_without_broker(stack.pulumi(["up", "-yf"]))
        .success();
    cloud.assert_arm_called_only_by(&runner.identity);
    assert_eq!(stack.stored_inputs("azurerm")["useMsi"], "true");

    let mut hung = Process::spawn(
        laptop
            .command(stack.pulumi(["refresh", "-yf"]))
            .process_group(0),
    );
    wait_for_client(&mut hung, "a call to the metadata service", |_| {
        laptop.identity_host.count() > 0
    });
    std::thread::sleep(seconds(3));
    assert!(hung.is_running(), "{}", hung.stdout());
    hung.signal_group(libc::SIGKILL);
    assert!(stack.is_locked());
    laptop
        .run_without_broker(stack.pulumi(["cancel", "-y"]))
        .success();

    laptop.exec(&[], stack.pulumi(["refresh", "-yf"])).success();
    cloud.assert_arm_called_only_by(&laptop.identity);

    let state = stack.checkpoint().display().to_string();
    let findings = laptop.sandbox.run(["state", "check", &state]).exits(1);
    assert_mentions(&findings.stdout, &["useMsi"]);
    laptop
        .sandbox
        .run(["state", "scrub", "--write", &state])
        .success();
    laptop
        .run_without_broker(stack.pulumi(["refresh", "-yf"]))
        .success();
    cloud.assert_arm_called_only_by(&laptop.identity);
}

#[test]
fn a_laptops_stack_fails_in_ci_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let [runner, laptop] = [Machine::runner(&cloud), Machine::laptop(&cloud)].map(with_the_bridge);
    let stack = with_a_resource_group(&laptop, "useMsi: false");
    laptop
        .run_without_broker(stack.pulumi(["up", "-yf"]))
        .success();
    cloud.assert_arm_called_only_by(&laptop.identity);

    let failed = runner.run_without_broker(stack.pulumi(["refresh", "-yf"]));
    failed.exits(1).says(&["launching Azure CLI"]);

    runner.exec(&[], stack.pulumi(["refresh", "-yf"])).success();
    cloud.assert_arm_called_only_by(&runner.identity);
}

#[test]
fn no_route_leaves_a_way_to_sign_in_in_the_state() {
    let cloud = Cloud::start();
    let pipeline = with_the_bridge(Machine::pipeline(&cloud));
    let program = "resources:
  explicit: {type: 'pulumi:providers:azuread'}
outputs:
  domains:
    fn::invoke: {function: 'azuread:getDomains', options: {provider: '${explicit}'}, return: domains}
";
    let stack = stack(&pipeline, "azuread", "azuread_domains", program);
    let state = stack.checkpoint().display().to_string();
    for route in ["cli", "endpoint"] {
        pipeline
            .exec(&["--via", route], stack.pulumi(["up", "-yf"]))
            .success();
        assert_called_only_by(&cloud.graph, &pipeline.identity);
        let stored = stack.stored_inputs("azuread");
        assert_eq!(
            [&stored["useMsi"], &stored["msiEndpoint"]],
            [&Value::Null; 2]
        );
        pipeline
            .sandbox
            .run(["state", "check", "--fail-on", "info", &state])
            .success();
    }
}
