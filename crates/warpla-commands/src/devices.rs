//! `warpla devices`

use serde_json::json;
use warpla::{Device, DeviceChoice, DeviceInfo, Result};

use crate::output::{Output, bytes};

pub fn run(choice: DeviceChoice) -> Result<Output> {
    // With `--device cuda`, the exit status tells a script whether that GPU works.
    choice.resolve(Device::CPU, 0)?;
    let devices = warpla::devices();
    let describe = |DeviceInfo { device, name, memory, problem, .. }: &DeviceInfo| {
        json!({
            "device": device,
            "name": name,
            "memory": memory,
            "usable": problem.is_none(),
            "problem": problem,
        })
    };
    let mut output =
        Output::new(json!({"devices": devices.iter().map(describe).collect::<Vec<_>>()}));
    for DeviceInfo { device, name, memory, problem, .. } in devices {
        let memory = if memory > 0 { format!(", {}", bytes(memory)) } else { String::new() };
        let problem = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
        output.line(&device, format!("{name}{memory}{problem}"));
    }
    Ok(output)
}
