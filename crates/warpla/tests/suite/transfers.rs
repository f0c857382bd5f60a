//! Copies between the host and a GPU.

use warpla::View;

use crate::machine::devices;

/// The lengths are on both sides of the least that is staged, with whole and broken last pieces.
#[test]
fn a_long_array_arrives_whole_and_in_order() {
    const MIB: u32 = 1 << 18;
    for device in devices().into_iter().skip(1) {
        std::thread::scope(|scope| {
            for len in [2 * MIB - 1, 2 * MIB, 4 * MIB + 1, 16 * MIB, 37 * MIB + 5] {
                scope.spawn(move || {
                    let given: Vec<u32> = (len..2 * len).collect();
                    let there = View::from(&given).to_device(device).unwrap();
                    assert!(there.to_vec().unwrap() == given, "{len} words");
                });
            }
        });
    }
}
