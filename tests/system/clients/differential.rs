//! The stand-in `az` against the real one, on lines that scripts and providers use. The intended
//! differences are in docs/mechanisms.md.

use kit::rig::*;
use kit::*;

/// They run in order, since `account set` changes later answers. A `~` is a space within a word.
const LINES: &str = "
account show
account show -o json
account show -o=json
account show --output JSON
account show -o none
account show -o tsv
account show --only-show-errors
Account Show --query id
account show --query id -o tsv
account show --query id -otsv
account show --query=tenantId --out tsv
account show --query name -o tsv
account show --query user.name -o tsv
account show --query user.type -o tsv
account show --query user
account show --query user -o tsv
account show --query isDefault -o tsv
account show --query state -o tsv
account show --query environmentName -o tsv
account show --query missing
account show --query missing -o tsv
account show --query managedByTenants
account show --query managedByTenants -o tsv
account show --query [id,tenantId] -o tsv
account show --query [[name,isDefault,missing]] -o tsv
account show --query {subscriptionId:id,~tenantId:tenantId,~a:name}
account show --query {z:name,a:id,m:isDefault} -o tsv
account show --query join('/',[tenantId,id]) -o tsv
account show -s $SECOND --query name -o tsv
account show --subscription Mock~Two
account show -n mock~two --query isDefault
account show --sub $SECOND --query id -o tsv
account show -s Nowhere
account show -s 99999999-0000-0000-0000-000000000009
account show --query [[
account list
account list --all
account list -o tsv
account list --query [].id -o tsv
account list --query [0].id -o tsv
account list --query [-1].name
account list --query length(@)
account list --query length([]) -o tsv
account list --query [?isDefault].id -o tsv
account list --query [?isDefault==`true`].name~|~[0] -o tsv
account list --query [?name=='Mock~Two'].id -o tsv
account list --query [?name=='Nowhere']
account list --query [?contains(name,'Mock')].[name,id] -o tsv
account list --query [?state=='Enabled'].{name:name,id:id} -o tsv
account list --query sort_by([].{n:name,i:id},&n)~|~reverse(@) -o tsv
account list --query [].tenantId~|~sort(@)
account list --query [?state==`Enabled`].name
account list --query [?name==`~Mock~Two`].[id,`a\\`b`,'`c`',`null`]
account list --query [?name>'Mock~P'].name -o tsv
account list --query [?length(name)<=`8`].name
account list --query [].[missing<'a',isDefault>=`true`]
account list --query [?name>`1`]
account list --query [1::2147483647].name
account list --query [::-2147483647].name
account show --query name -o jsonc
account get-access-token --query tokenType -o tsv
account get-access-token --query [tenant,subscription] -o tsv
account get-access-token --query [subscription,tenant,expiresOn>'2000']
account get-access-token --query type(expires_on)
account get-access-token -o none
account get-access-token --tenant $TENANT --query [subscription,tenant]
account get-access-token -s $SECOND --query subscription -o tsv
account get-access-token --query accessToken -o tsv
account get-access-token --resource https://vault.azure.net --query accessToken --output tsv
account get-access-token --scope https://storage.azure.com/.default --query accessToken -o tsv
account get-access-token --resource-type ms-graph --query accessToken -o tsv
account get-access-token --resource-type arm --query accessToken -o tsv
account get-access-token --resource https://unknown.mock.test
account set -s Nowhere
account set -s $SECOND -o table
account set --subscription Mock~Two
account show --query id -o tsv
account list --query [].isDefault -o tsv
account get-access-token --query subscription -o tsv
";

/// The stand-in hands these to the real az.
const HANDED_ON: &str = "
account show --query user -o yaml
account show --query user -o table
account list -o table
account list --query sum([].length(name))
account show --query user.*
account show --query to_string(user)
account list --query [-0].id
ad signed-in-user show --query id
";

/// The exit code and the output, in which a token is replaced by whom and what it is for.
fn outcome(output: Output) -> (Option<i32>, String) {
    let shown = match Claims::parse(output.stdout.trim_end()) {
        Some(claims) => ["oid", "tid", "aud"]
            .map(|name| claims.text(name))
            .join(" "),
        // The broker knows the mock cloud by its addresses, and az by this name.
        None => output
            .stdout
            .replace("\"Mock\"", "\"AzureCloud\"")
            .replace("Mock\t", "AzureCloud\t")
            .replace("Mock\n", "AzureCloud\n"),
    };
    (output.code, shown)
}

/// `real` runs a line with no broker. Under `exec`, the stand-in has no real az to pass a call to.
fn compare<'a>(
    lines: impl Iterator<Item = &'a str>,
    exec: &Exec,
    real: impl Fn(&[&str]) -> Output,
) {
    compare_on_path("AZBROKER_STAND_IN", lines, exec, real);
}

/// Under `exec`, `PATH` has the value of `variable`.
fn compare_on_path<'a>(
    variable: &str,
    lines: impl Iterator<Item = &'a str>,
    exec: &Exec,
    real: impl Fn(&[&str]) -> Output,
) {
    let path = format!("PATH={}", exec.cmd.var(variable).unwrap());
    let lines = Vec::from_iter(lines.map(|line| {
        line.replace("$SECOND", SECOND_SUBSCRIPTION)
            .replace("$TENANT", TENANT)
    }));
    let words = |line: &str| Vec::from_iter(line.split(' ').map(|word| word.replace('~', " ")));
    let run = |line: &String| {
        outcome(
            exec.cmd.run(
                [
                    vec!["/usr/bin/env".into(), path.clone(), "az".into()],
                    words(line),
                ]
                .concat(),
            ),
        )
    };
    let ours = Vec::from_iter(lines.iter().map(run));
    let mut differences = String::new();
    for (line, ours) in lines.iter().zip(ours) {
        let theirs = outcome(real(&Vec::from_iter(
            words(line).iter().map(String::as_str),
        )));
        if ours != theirs {
            differences += &format!("az {line}\n  ours: {ours:?}\n  real: {theirs:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn a_person_gets_the_same_answers() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    assert!(LINES.trim().lines().count() >= 50);
    compare(LINES.trim().lines(), &laptop.sandbox.exec([]), |args| {
        laptop.run_without_broker(words([&["az"], args].concat()))
    });
}

#[test]
fn an_application_gets_the_same_answers_from_arm() {
    let cloud = Cloud::start();
    let (pipeline, alone) = (
        Machine::pipeline(&cloud),
        Machine::bare(&cloud, Identity::app()),
    );
    let az = RealAz::install(&alone.sandbox, &cloud);
    let login = format!(
        "login --service-principal -u {} -p {CLIENT_SECRET} --tenant $TENANT --query [].[id,state,user.type]",
        Identity::app().client_id
    );
    let shaped = LINES
        .trim()
        .lines()
        .filter(|line| line.contains("--query") || line.starts_with("account set"));
    let lines = [&*login, "account show", "account list -o json"]
        .into_iter()
        .chain(shaped.step_by(3));
    compare(lines, &pipeline.sandbox.exec([]), |args| {
        az.run(&alone.sandbox, args)
    });
}

#[test]
fn an_application_gets_the_same_answers_where_the_real_az_gives_them() {
    let cloud = Cloud::start();
    let (pipeline, alone) = (Machine::pipeline(&cloud), Machine::az_pipeline(&cloud));
    RealAz::install(&pipeline.sandbox, &cloud);
    compare_on_path(
        "PATH",
        HANDED_ON.trim().lines(),
        &pipeline.sandbox.exec([]),
        |args| alone.run_without_broker(words([&["az"], args].concat())),
    );
}

#[test]
fn the_format_in_azs_config_is_the_same() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let real = |args: &[&str]| laptop.run_without_broker(words([&["az"], args].concat()));
    let exec = laptop.sandbox.exec([]);
    for format in ["tsv", "yaml"] {
        real(&["config", "set", &format!("core.output={format}")]).success();
        let lines = [
            "account show --query [id,name]",
            "account show --query id -o json",
        ];
        compare_on_path("PATH", lines.into_iter(), &exec, real);
    }
}

#[test]
fn each_cloud_is_described_as_the_real_az_does() {
    let cloud = Cloud::start();
    for name in ["AzureCloud", "AzureUSGovernment", "AzureChinaCloud"] {
        let (mut ours, mut alone) = (emulated(), Machine::bare(&cloud, Identity::app()).sandbox);
        let az = RealAz::install(alone.set("AZURE_CLOUD_NAME", name), &cloud);
        // The emulator calls no host, so the cloud's own addresses are only printed.
        ours.unset("AZBROKER_ARM_URL").set("AZBROKER_CLOUD", name);
        let lines = [
            "cloud show",
            "cloud show --query suffixes.storageEndpoint -o tsv",
        ];
        compare(lines.into_iter(), &ours.exec([]), |args| {
            az.run(&alone, args)
        });
    }
}
