//! `warpla markov`

mod check;
mod constants;
mod flags;
mod report;
mod source;

use std::path::Path;
use std::time::Instant;

use constants::Sweep;
use flags::Question;
pub use flags::{EXAMPLES, Flags};
use warpla::distributed::Ranks;
use warpla::markov::{Answer, Chain, Kind, Measure, PerState, Query, Set};
use warpla::{DeviceChoice, Error, Result, gallery, io};
use warpla_models::Model;

use crate::output::{Output, seconds};
use crate::plot::{self, Curve, Picture};
use crate::progress::Progress;

/// The pieces of a plotted curve. Their times share the sweep, and so cost next to nothing.
const SEGMENTS: u32 = 200;

pub fn run(flags: &Flags, device: DeviceChoice, ranks: &Ranks) -> Result<Output> {
    flags.check()?;
    let rows =
        if flags.wants_distribution() || flags.all_states { flags.time.len().max(1) } else { 1 };
    let [own_output, own_plot] =
        [&flags.output, &flags.plot].map(|path| path.as_ref().filter(|_| ranks.rank() == 0));
    own_output.iter().try_for_each(|path| match flags.query {
        Question::Check | Question::Export => warpla::internal::check_path(path),
        _ => warpla::internal::check_vectors_path(path, rows),
    })?;
    own_plot.iter().try_for_each(|path| plot::check_path(path))?;
    // A missing GPU should not be discovered after a long read.
    ranks.together(|| ranks.device(device, 0))?;

    let sweep = Sweep::new(&flags.constants)?;
    if flags.query == Question::Check {
        return check::run(flags, &sweep, device, ranks);
    }
    if let Some(name) = sweep.varied().first() {
        return Err(Error::InvalidInput(format!(
            "only check can sweep a constant: give {name} one value"
        )));
    }

    let started = Instant::now();
    let explore = || source::explore(flags, &source::read(flags)?, &sweep.points()[0], ranks);
    let model = flags.is_source().then(explore).transpose()?;
    let chain = match &model {
        Some(model) => source::build(flags, model, device, ranks)?,
        None => Progress::show("building", |_| load(flags, device, ranks))?,
    };
    let sets = Sets::new(flags, model.as_ref(), &chain)?;
    let setup_seconds = started.elapsed().as_secs_f64();
    let started = Instant::now();
    let mut output = report::of_chain(flags, &chain)?;
    let mut solve_seconds = 0.0;
    if let (Question::Export, Some(model)) = (flags.query, &model) {
        own_output
            .iter()
            .try_for_each(|path| Progress::show("writing", |_| model.write_drn(path)))?;
    } else if flags.wants_distribution() {
        let answers = solving(flags, &chain, |query| match flags.query {
            Question::Steady => Ok(vec![query.steady_distribution()?]),
            _ => query.transient_distributions(&flags.time),
        })?;
        solve_seconds += started.elapsed().as_secs_f64();
        report::add_distributions(&mut output, flags, &chain, &answers)?;
        if let Some(path) = &flags.output {
            let rows: Vec<_> = answers.iter().map(|answer| answer.value.view()).collect();
            Progress::show("writing", |_| io::write_distributed_vectors(ranks, path, &rows))?;
        }
    } else if flags.all_states {
        let answers = solving(flags, &chain, |query| {
            values(query.all_states(), (flags, &sets), &flags.time)
        })?;
        solve_seconds += started.elapsed().as_secs_f64();
        report::add_all_states(&mut output, flags, &answers)?;
        if let Some(path) = &flags.output {
            let rows: Vec<_> = answers.iter().map(|answer| (&answer.value.values).into()).collect();
            Progress::show("writing", |_| {
                io::write_distributed_vectors::<f64>(ranks, path, &rows)
            })?;
        }
    } else {
        let curve =
            if flags.plot.is_some() { curve_times(flags, chain.kind()) } else { Vec::new() };
        let times = [&flags.time[..], &curve].concat();
        let all = solving(flags, &chain, |query| values(query, (flags, &sets), &times))?;
        solve_seconds += started.elapsed().as_secs_f64();
        let answers = &all[..flags.time.len().max(1)];
        report::add_values(&mut output, flags, answers);
        let values: Vec<_> = answers.iter().map(|answer| answer.value).collect();
        own_output.iter().try_for_each(|path| io::write_vector(path, &values))?;
        own_plot.iter().try_for_each(|path| plot(path, flags, chain.kind(), &times, &all))?;
    }
    output.file("output", flags.output.as_ref());
    output.file("plot", flags.plot.as_ref());
    output.json["setup_seconds"] = setup_seconds.into();
    output.json["solve_seconds"] = solve_seconds.into();
    output.line(
        "time",
        format!("{} build, {} solve", seconds(setup_seconds), seconds(solve_seconds)),
    );
    Ok(output)
}

fn load(flags: &Flags, device: DeviceChoice, ranks: &Ranks) -> Result<Chain> {
    let mut builder = match flags.model.to_str().and_then(|name| name.strip_prefix("gallery:")) {
        Some(_) if flags.kind == Some(Kind::Dtmc) => {
            return Err(Error::InvalidInput("the gallery's chains are of the kind ctmc".into()));
        }
        Some(name) => gallery::distributed_chain(ranks, name)?,
        None => io::read_distributed_model(ranks, &flags.model, flags.kind)?,
    };
    if let Some(state) = flags.initial {
        builder.initial_state(state)?;
    }
    builder.build(device)
}

fn solving<R>(flags: &Flags, chain: &Chain, ask: impl FnOnce(Query) -> R) -> R {
    Progress::show("solving", |progress| {
        let report = |share| progress.move_to(share);
        ask(chain.query().rtol(flags.rtol).atol(flags.atol).on_progress(&report))
    })
}

/// The own states of `--target` and `--avoid`, where a model's variables may have a say.
struct Sets([Option<Vec<bool>>; 2]);

impl Sets {
    fn new(flags: &Flags, model: Option<&Model>, chain: &Chain) -> Result<Self> {
        let [target, avoid] = [&flags.target, &flags.avoid].map(|given| {
            let condition = given.as_deref().filter(|text| text.trim().parse::<usize>().is_err());
            let mask =
                model.zip(condition).map(|(model, condition)| model.states_where(chain, condition));
            mask.map(|mask| mask.map(|mask| mask[chain.local_states()].to_vec())).transpose()
        });
        Ok(Self([target?, avoid?]))
    }
}

/// The flags must have passed [`Flags::check`].
fn values<V: From<PerState>>(
    query: Query<V>,
    (flags, Sets(masks)): (&Flags, &Sets),
    times: &[f64],
) -> Result<Vec<Answer<V>>> {
    let [target, avoid] =
        [(&masks[0], &flags.target), (&masks[1], &flags.avoid)].map(|(mask, text)| {
            mask.as_deref().map(Set::Mask).or(text.as_deref().map(Set::Expression))
        });
    let reward = flags.reward.as_deref().unwrap_or_default();
    let measure = target.map_or(Measure::reward(reward), Measure::Target);
    let target = target.unwrap_or(Set::States(&[]));
    if let Some(after) = flags.after.filter(|&after| after != 0.0) {
        let times = if times.is_empty() { &[f64::INFINITY] } else { times };
        return query.reach_between(after, times, target, avoid);
    }
    Ok(vec![match flags.query {
        Question::Transient => return query.transient(times, measure),
        Question::Cumulative => return query.cumulative(times, reward),
        Question::Reach if !times.is_empty() => return query.reach_within(times, target, avoid),
        Question::Check | Question::Export => unreachable!("they ask the chain nothing"),
        Question::Reach => query.reach(target, avoid)?,
        Question::Steady => query.steady_state(measure)?,
        Question::TimeTo => query.time_to(target)?,
        Question::RewardTo => query.reward_to(target, reward)?,
    }])
}

fn curve_times(flags: &Flags, kind: Kind) -> Vec<f64> {
    let earliest = flags.after.unwrap_or(0.0);
    let span = flags.time.iter().copied().fold(earliest, f64::max) - earliest;
    let even = (0..=SEGMENTS).map(|k| earliest + span * (f64::from(k) / f64::from(SEGMENTS)));
    even.map(|time| if kind == Kind::Dtmc { time.round() } else { time }).collect()
}

fn plot(path: &Path, flags: &Flags, kind: Kind, times: &[f64], answers: &[Answer]) -> Result<()> {
    let mut line: Vec<_> =
        times.iter().zip(answers).map(|(&time, answer)| (time, answer.value)).collect();
    let marks = line[..flags.time.len()].to_vec();
    line.sort_by(|a, b| a.0.total_cmp(&b.0));
    let title = plot::title_of(&flags.model);
    let across = if kind == Kind::Dtmc { "steps" } else { "time" }.into();
    Curve { title, across, up: report::meaning(flags), line, marks, is_logarithmic: false }
        .write(path)
}
