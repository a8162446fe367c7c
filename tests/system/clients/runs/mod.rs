//! Terraform and `az` get their own run's identity or an error, whatever else runs on the machine.

mod own_sign_in;
mod port_holder;
mod routing;

use kit::rig::*;

/// A machine in a network of its own, whose brokers all want the standard port.
fn sharing_the_port(start: fn(&Cloud) -> Machine) -> (Cloud, Machine) {
    own_network();
    let cloud = Cloud::start();
    let machine = start(&cloud).on_the_standard_port();
    (cloud, machine)
}
