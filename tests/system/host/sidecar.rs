//! A daemon that shares the network but cannot see the job's processes, as a sidecar does.

use kit::*;

use super::namespaces::in_pid_namespace;

#[test]
fn a_job_keeps_the_standard_url_unless_it_restricts_and_can_stop_the_sidecar() {
    for callers in ["loopback", "same-user"] {
        let (mut pod, _entra) = runner();
        let (address, standard) = fix_port(&mut pod);
        let daemon = Serve::start(&mut in_pid_namespace(
            &pod,
            &["serve", "--callers", callers],
        ));
        let mut job = Sandbox::new();
        job.set("AZBROKER_LISTEN", address.to_string())
            .eval_env(&["--callers", callers]);

        let restricted = job.exec(["--allow-resources", STORAGE]);
        restricted.cmd.ask_as_provider().refusal("not_allowed");
        restricted.finish(0).success().says(&["a URL of their own"]);

        let run = job.exec([]);
        for run in [&run, &run.nest(&job, [], &[])] {
            assert_eq!(
                run.cmd.var("ARM_MSI_ENDPOINT").unwrap(),
                standard.url.clone() + TOKEN_PATH
            );
            run.cmd
                .ask_as_provider()
                .claims()
                .assert_is(&Identity::app());
        }
        run.cmd.run([azbroker(), "stop"]).success();
        daemon.process.wait().success();
        // The run must not take the port from a sidecar that is restarting.
        std::thread::sleep(millis(300));
        assert!(is_free(address));
        assert_eq!(run.finish(0).success().stderr.lines().count(), 1);
    }
}
