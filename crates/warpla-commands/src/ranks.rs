//! What a report says of the ranks.

use warpla::distributed::Ranks;
use warpla::{Device, Result};

use crate::output::Output;

/// Adds `ranks`, and each rank's device as `devices`.
pub fn add_devices(output: &mut Output, ranks: &Ranks, own: Device) -> Result<()> {
    let ordinals = ranks.gather(&[own.cuda_ordinal().map_or(-1, |ordinal| ordinal as i64)])?;
    let name = |&ordinal: &i64| if ordinal < 0 { "cpu".into() } else { format!("cuda:{ordinal}") };
    let mut names: Vec<String> = ordinals.iter().map(name).collect();
    output.json["ranks"] = ranks.size().into();
    output.json["devices"] = names.clone().into();
    names.sort();
    names.dedup();
    output.line("device", names.join(", "));
    if ranks.size() > 1 {
        output.line("ranks", ranks.size());
    }
    Ok(())
}
