//! An application's run never falls back on the person's `az login`, or on the machine's identity.

use std::path::Path;

use kit::rig::*;
use kit::*;

const GET_TOKEN: [&str; 3] = ["az", "account", "get-access-token"];

/// A person is signed in to the real `az`, and an application's secret is in the environment.
fn laptop_with_a_secret(cloud: &Cloud) -> Machine {
    let mut laptop = Machine::laptop(cloud);
    laptop.identity = Identity::app();
    laptop.sandbox.use_secret(&laptop.identity);
    laptop.sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    laptop
}

#[track_caller]
fn token_claims(output: Output) -> Claims {
    Claims::of(output.json()["accessToken"].as_str().unwrap())
}

#[track_caller]
fn assert_gets_no_token(caller: &Puppet) {
    let output = caller.run(["/usr/bin/env"].into_iter().chain(GET_TOKEN));
    assert!(output.code != Some(0), "{:?}", token_claims(output));
    assert_eq!(output.stdout, "");
}

#[test]
fn a_child_that_outlives_its_run_gets_an_error_from_az() {
    let cloud = Cloud::start();
    let laptop = laptop_with_a_secret(&cloud);
    let mut run = laptop.sandbox.exec([]);
    run.cmd.leave_child();
    let orphan = run.stage.wait();
    token_claims(orphan.run(GET_TOKEN)).assert_is(&laptop.identity);

    run.cmd.exit(0);
    wait_until("the run to end", || !run.process.is_running());
    wait_until("its broker to end", || {
        Connection::try_open(&run.url).is_err()
    });
    // The broker removes its files last.
    std::thread::sleep(seconds(1));

    assert_gets_no_token(&orphan);
}

#[test]
fn removing_the_binary_in_mid_run_does_not_uncover_the_persons_az() {
    let cloud = Cloud::start();
    let (laptop, stage) = (laptop_with_a_secret(&cloud), Stage::open());
    let binary = laptop.sandbox.path("azbroker");
    // A copy that this process wrote could still be open in another test's child, and fail to start.
    finish(
        std::process::Command::new("cp")
            .arg(azbroker())
            .arg(&binary),
    )
    .success();
    let mut command = laptop.sandbox.program(&binary);
    command.args(["exec", "--"]).args(stage.command());
    let run = Exec::meet(Process::spawn(&mut command), stage);

    std::fs::remove_file(binary).unwrap();

    let output = run.cmd.run(["/usr/bin/env"].into_iter().chain(GET_TOKEN));
    match output.code {
        Some(0) => drop(token_claims(output).assert_is(&laptop.identity)),
        _ => assert_eq!(output.stdout, ""),
    }
}

#[test]
fn a_login_shell_that_puts_the_real_az_first_is_never_the_person() {
    let cloud = Cloud::start();
    let (laptop, project) = (laptop_with_a_secret(&cloud), Project::reading_a_group(""));
    let real_az = tools::installed("az/path");
    let profile = format!("PATH={real_az:?}:$PATH\n");
    laptop.sandbox.write("home/.profile", profile);
    let in_a_login_shell = |command: Words| {
        let shell = words(["/bin/bash", "-lc", r#""$@""#, "bash"]);
        laptop.exec(&["--via", "cli"], [shell, command].concat())
    };
    let found = in_a_login_shell(words(["command", "-v", "az"])).success();
    assert_eq!(
        Path::new(found.stdout.trim()).parent(),
        Some(real_az.as_ref())
    );

    // Either outcome is right: the run's identity, or an `az` that is signed out.
    let plan = in_a_login_shell(project.terraform(["plan"]));
    match plan.code {
        Some(0) => cloud.assert_subscription_used_only_by(SUBSCRIPTION, &laptop.identity),
        _ => drop(plan.says(&["az login"])),
    }
    let token = in_a_login_shell(words(GET_TOKEN));
    match token.code {
        Some(0) => drop(token_claims(token).assert_is(&laptop.identity)),
        _ => drop(token.says(&["az login"])),
    }
}

/// az 2.72 and older ignore `IDENTITY_ENDPOINT`, and sign in at IMDS unless `MSI_ENDPOINT` is set.
#[test]
fn az_2_45_signs_in_to_the_broker_and_not_as_the_machine() {
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud);
    let az = RealAz::install_old(&pipeline.sandbox, &cloud);
    // az has no setting for IMDS's address, so this wrapper sends it to a mock where it would go to IMDS.
    let machines_own = ManagedIdentity::cloud_shell();
    machines_own.set_identities([Identity::system()]);
    let wrapper = format!(
        "#!/bin/sh\nexport MSI_ENDPOINT=\"${{MSI_ENDPOINT:-{}/oauth2/token}}\"\nexec {:?} \"$@\"\n",
        machines_own.url(),
        az.program
    );
    std::fs::remove_file(pipeline.sandbox.path("bin/az")).unwrap();
    set_mode(&pipeline.sandbox.write("bin/az", wrapper), 0o755);

    let groups = pipeline.exec(&[], words(["az", "group", "list"])).success();

    assert_mentions(&groups.stdout, &[EXISTING_GROUP]);
    cloud.assert_arm_called_only_by(&pipeline.identity);
    assert_eq!(machines_own.count(), 0);
}
