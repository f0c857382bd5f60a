//! A model in either language, and a property after a form feed, must give a result or an error.

#![no_main]

use warpla::DeviceChoice;
use warpla_models::{CheckOptions, Constants, ExploreOptions, Source};

/// Larger models are legal, but only slow the search down.
const BUDGET: usize = 1 << 16;

fn check(text: &str) -> warpla::Result<()> {
    let (text, property) = text.split_once('\x0c').unwrap_or((text, "true"));
    let parse = if text.starts_with('{') { Source::from_jani } else { Source::from_prism };
    let mut options = ExploreOptions::default();
    options.memory_budget = Some(BUDGET);
    let model = parse("input", text)?.explore(&Constants::new(), options)?;
    let chain = model.builder()?.build(DeviceChoice::Cpu)?;
    for property in model.properties().into_iter().chain([property]) {
        let _ = model.check(&chain, property, CheckOptions::default());
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = check(text);
});
