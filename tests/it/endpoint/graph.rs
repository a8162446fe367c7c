//! A Graph token for a request that cannot name its tenant.

use kit::*;

fn ask(exec: &Exec, resource: &str) -> Reply {
    let url = exec.cmd.var("ARM_MSI_ENDPOINT").unwrap();
    exec.cmd.try_ask_with(url, resource, "").unwrap()
}

#[test]
fn a_person_with_several_tenants_gets_one_only_after_choosing() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let (graph, person) = (sandbox.graph_resource(), Identity::person());
    let unchosen = sandbox.exec([]);
    for spelling in [
        &graph,
        &format!("{graph}/"),
        "00000003-0000-0000-c000-000000000000",
    ] {
        assert_mentions(
            &ask(&unchosen, spelling).refusal("wrong_identity"),
            &["--tenant-id"],
        );
    }
    ask(&unchosen, VAULT).claims().assert_is(&person);
    az_token(&unchosen, &format!("--resource {graph}")).assert_is(&person);

    for (flags, identity) in [
        (
            ["--tenant-id", OTHER_TENANT],
            person.in_tenant(OTHER_TENANT),
        ),
        (["--subscription-id", SECOND_SUBSCRIPTION], person.clone()),
        (["--via", "endpoint"], person.clone()),
    ] {
        let chosen = sandbox.exec(flags);
        ask(&chosen, &graph).claims().assert_is(&identity);
        ask(&chosen.nest(&sandbox, [], &[]), &graph)
            .claims()
            .assert_is(&identity);
    }
}

#[test]
fn everyone_else_gets_one() {
    let ((person, _az), (application, _entra)) = (laptop(), runner());
    for sandbox in [person, application] {
        ask(&sandbox.exec([]), &sandbox.graph_resource()).token();
    }
}

#[test]
fn in_a_daemons_shell_the_choice_is_the_shells() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    for (flags, status) in [(&[][..], 403), (&["--via", "endpoint"], 200)] {
        let (tool, _process) = sandbox.eval_env(flags).puppet();
        let reply = tool.try_ask_with(
            tool.var("ARM_MSI_ENDPOINT").unwrap(),
            &sandbox.graph_resource(),
            "",
        );
        assert_eq!(reply.unwrap().status, status, "{flags:?}");
    }
}
