//! Reading and exploring a model in the PRISM language or in JANI.

use warpla::distributed::Ranks;
use warpla::markov::Chain;
use warpla::{DeviceChoice, Error, Result};
use warpla_models::{Constants, ExploreOptions, Model, Source};

use super::Flags;
use crate::output::counted;
use crate::progress::Progress;

pub fn read(flags: &Flags) -> Result<Source> {
    flags.props.iter().try_fold(Source::read(&flags.model)?, Source::with_properties)
}

/// The first rank prints the model's warnings.
pub fn explore(
    flags: &Flags,
    source: &Source,
    constants: &Constants,
    ranks: &Ranks,
) -> Result<Model> {
    let model = Progress::show("exploring", |progress| {
        let report = |found| progress.advance_to(0.0, || counted(found, "state"));
        let mut options = ExploreOptions::default();
        options.memory_budget = flags.memory_budget;
        options.progress = Some(&report);
        source.explore(constants, options)
    })?;
    if let Some(kind) = flags.kind.filter(|&kind| kind != model.kind()) {
        return Err(Error::InvalidInput(format!(
            "the model is a {}, but the kind {kind} was given",
            model.kind()
        )));
    }
    if ranks.rank() == 0 {
        model.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    }
    Ok(model)
}

pub fn build(flags: &Flags, model: &Model, device: DeviceChoice, ranks: &Ranks) -> Result<Chain> {
    let chain = Progress::show("building", |_| model.distributed_builder(ranks)?.build(device))?;
    flags.initial.map_or(Ok(chain.clone()), |state| chain.starting_at(state))
}
