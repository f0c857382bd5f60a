//! Each example checks its own result.

#[path = "../../examples/cluster.rs"]
mod cluster;
#[path = "../../examples/covariances.rs"]
mod covariances;
#[path = "../../examples/newton.rs"]
mod newton;
#[path = "../../examples/sbox.rs"]
mod sbox;

#[test]
fn the_examples_run() {
    // The shim must be loaded before anything looks for a driver.
    crate::machine::devices();
    for example in [cluster::main, covariances::main, newton::main, sbox::main] {
        example().unwrap();
    }
}
