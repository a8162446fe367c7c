//! The time limit on `az` is no setting, so this test takes a real minute.

use kit::*;

#[test]
fn is_ended_with_its_children_after_its_own_limit_and_not_its_callers() {
    let (sandbox, az) = laptop();
    az.before_token(Puppet::leave_child);
    az.fail(Fault::Silent);
    let _serve = sandbox.serve();
    let (run, child) = (az.wait_for_run(), az.wait_for_left_child());
    std::thread::sleep(seconds(35));
    assert!(run.is_alive(), "az was ended with its caller's deadline");
    run.wait_until_gone();
    child.wait_until_gone();
}
