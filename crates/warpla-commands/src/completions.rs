//! `warpla completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;
use warpla::Result;

use crate::arguments::Arguments;
use crate::output::Output;

pub fn run(shell: Shell) -> Result<Output> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "warpla", &mut script);
    let script = String::from_utf8_lossy(&script);
    let mut output = Output::new(json!({"shell": shell.to_string(), "script": script}));
    output.line("", script.trim());
    Ok(output)
}
