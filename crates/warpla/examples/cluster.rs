//! The availability of a cluster of servers that fail, and share one repair crew.

use warpla::markov::{Builder, Kind, Measure};
use warpla::{DeviceChoice, Result};

const SERVERS: usize = 16;
const NEEDED: usize = 13;
/// Per hour.
const FAILURE: f64 = 1.0 / 2000.0;
const REPAIR: f64 = 1.0 / 8.0;

pub(crate) fn main() -> Result<()> {
    // A state is the number of servers that are broken.
    let mut cluster = Builder::new(Kind::Ctmc, SERVERS + 1)?;
    cluster.add_states(|broken, moves| {
        if broken < SERVERS {
            moves.to(broken + 1, (SERVERS - broken) as f64 * FAILURE);
        }
        if broken > 0 {
            moves.to(broken - 1, REPAIR);
        }
    })?;
    cluster.label("down", |broken| SERVERS - broken < NEEDED);
    let cluster = cluster.build(DeviceChoice::Auto)?;

    let down = cluster.query().steady_state(Measure::target("down"))?;
    let outage = cluster.query().reach_within(&[8760.0], "down", None)?;
    println!("unavailable {:.3e} ± {:.0e} of the time", down.value, down.error);
    println!("an outage within a year has the probability {:.4}", outage[0].value);
    println!(
        "the first comes after {:.0} hours on average",
        cluster.query().time_to("down")?.value
    );

    // A chain this simple has a closed form.
    let weight =
        |broken| (0..broken).map(|k| (SERVERS - k) as f64 * FAILURE / REPAIR).product::<f64>();
    let from = |least| (least..=SERVERS).map(weight).sum::<f64>();
    assert!((down.value * from(0) / from(SERVERS - NEEDED + 1) - 1.0).abs() < 1e-9);
    Ok(())
}
