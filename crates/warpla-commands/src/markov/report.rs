//! What `warpla markov` prints.

use serde_json::{Value, json};
use warpla::internal::listed;
use warpla::markov::{Answer, Chain, PerState};
use warpla::{Array, Result};

use super::flags::{Flags, Question};
use crate::output::{Output, bytes, count, counted, float, list};
use crate::ranks::add_devices;

/// The most probabilities that go into the JSON object, and that are searched for the likeliest.
const MOST_LISTED: usize = 1 << 22;
const LIKELIEST: usize = 5;

/// The quantity that the flags ask for, in words.
pub fn meaning(flags: &Flags) -> String {
    let [target, reward] =
        [&flags.target, &flags.reward].map(|name| name.as_deref().unwrap_or_default());
    let subject = match () {
        () if flags.wants_distribution() => "distribution".into(),
        () if flags.target.is_some() => format!("probability of {target}"),
        () => format!("expected {reward}"),
    };
    let since =
        flags.after.map_or(String::new(), |after| format!(", from time {} on", number(after)));
    match (flags.query, &flags.avoid) {
        (Question::Check | Question::Export, _) => flags.query_name(),
        (Question::Steady, _) => format!("long-run {subject}"),
        (Question::Transient, _) => subject,
        (Question::Cumulative, _) => format!("accumulated {reward}"),
        (Question::Reach, None) => format!("probability of reaching {target}{since}"),
        (Question::Reach, Some(avoid)) => {
            format!("probability of reaching {target} before {avoid}{since}")
        }
        (Question::TimeTo, _) => format!("expected time until {target}"),
        (Question::RewardTo, _) => format!("expected {reward} until {target}"),
    }
}

pub fn of_chain(flags: &Flags, chain: &Chain) -> Result<Output> {
    let all_bytes: usize = chain.ranks().gather(&[chain.bytes()])?.iter().sum();
    let mut output = Output::new(json!({
        "model": flags.model.to_string_lossy(),
        "kind": chain.kind().to_string(),
        "states": chain.states(),
        "transitions": chain.transitions(),
        "labels": chain.labels(),
        "rewards": chain.rewards(),
        "nbytes": all_bytes,
        "device": chain.device().to_string(),
        "query": flags.query_name(),
        "times": (!flags.time.is_empty()).then_some(&flags.time),
    }));
    let sizes = [counted(chain.states(), "state"), counted(chain.transitions(), "transition")];
    let model = flags.model.display();
    let size = bytes(all_bytes as u64);
    output.line("model", format!("{model}: {}, {}, {size}", chain.kind(), sizes.join(", ")));
    add_start(&mut output, flags, chain)?;
    add_devices(&mut output, chain.ranks(), chain.device())?;
    output.line("query", meaning(flags));
    Ok(output)
}

fn add_start(output: &mut Output, flags: &Flags, chain: &Chain) -> Result<()> {
    if !chain.has_start() {
        output.json["initial"] = Value::Null;
        output.line("start", "not given by the file");
        return Ok(());
    }
    let (state, reason) = match flags.initial {
        Some(state) => (state, ""),
        None if chain.labels().contains(&"init") => {
            let everywhere = chain.ranks().gather(&[chain.states_where("init")?.iter().sum()])?;
            (everywhere.iter().sum::<usize>(), ", labelled init")
        }
        None => (0, ", as no label init was found. --initial chooses another"),
    };
    output.json["initial"] = state.into();
    output.line("start", format!("state {state}{reason}"));
    Ok(())
}

/// Adds each answer's JSON value and text, and what they share.
fn add<V>(output: &mut Output, flags: &Flags, answers: &[Answer<V>], shown: Vec<(Value, String)>) {
    let per_time =
        |mut all: Vec<Value>| if flags.time.is_empty() { all.remove(0) } else { all.into() };
    let (values, texts): (Vec<_>, Vec<_>) = shown.into_iter().unzip();
    let Answer { method, steps, .. } = answers[0];
    output.json["value"] = per_time(values);
    // Every command reserves the key "error" for a failure.
    output.json["absolute_error"] =
        per_time(answers.iter().map(|answer| answer.error.into()).collect());
    output.json["error_is_bound"] = answers.iter().all(|answer| answer.error_is_bound).into();
    output.json["method"] = method.to_string().into();
    output.json["steps"] = steps.into();
    for (k, (answer, text)) in answers.iter().zip(texts).enumerate() {
        let error = error(answer.error, answer.error_is_bound);
        let label =
            flags.time.get(k).map_or("value".into(), |time| format!("at {}", number(*time)));
        output.line(&label, format!("{text} ({error})"));
    }
    let steps = if steps > 0 { format!(", {}", counted(steps, "step")) } else { String::new() };
    output.line("method", format!("{method}{steps}"));
}

pub fn error(error: f64, is_bound: bool) -> String {
    match is_bound {
        true if error == 0.0 => "exact".into(),
        true => format!("error at most {:.1e}", 1.05 * error),
        false => format!("estimated error {error:.1e}"),
    }
}

pub fn number(value: f64) -> String {
    let is_plain = value == 0.0 || (1e-4..1e12).contains(&value.abs());
    if is_plain { value.to_string() } else { format!("{value:e}") }
}

pub fn add_values(output: &mut Output, flags: &Flags, answers: &[Answer]) {
    let shown = answers.iter().map(|&Answer { value, .. }| (float(value), number(value)));
    add(output, flags, answers, shown.collect());
}

pub fn add_all_states(
    output: &mut Output,
    flags: &Flags,
    answers: &[Answer<PerState>],
) -> Result<()> {
    let shown = answers.iter().map(|answer| {
        let PerState { at_start, values, .. } = &answer.value;
        let [least, most] =
            [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
        let range = format!("from {} to {} over all states", number(least), number(most));
        match at_start.is_nan() {
            true => (Value::Null, range),
            false => (float(*at_start), format!("{}, and {range}", number(*at_start))),
        }
    });
    add(output, flags, answers, shown.collect());
    let is_listed = answers.len() * answers[0].value.values.len() <= MOST_LISTED;
    let of_time =
        |answer: &Answer<PerState>| listed(answer.value.values.iter().map(|&value| float(value)));
    output.json["values"] = match (is_listed, flags.time.is_empty()) {
        (false, _) => Value::Null,
        (true, true) => of_time(&answers[0])?.into(),
        (true, false) => answers.iter().map(of_time).collect::<Result<Vec<_>>>()?.into(),
    };
    Ok(())
}

pub fn add_distributions(
    output: &mut Output,
    flags: &Flags,
    chain: &Chain,
    answers: &[Answer<Array<f64>>],
) -> Result<()> {
    let show = |answer: &Answer<Array<f64>>| {
        if chain.states() * answers.len() > MOST_LISTED {
            let advice = if flags.output.is_none() { ", which -o would write" } else { "" };
            return Ok((Value::Null, format!("{} probabilities{advice}", count(chain.states()))));
        }
        let mut probabilities = listed(std::iter::repeat_n(0.0, chain.states()))?;
        let mut rest = &mut probabilities[..];
        chain.ranks().collect(answer.value.view(), |piece| {
            rest.split_off_mut(..piece.len())
                .expect("the pieces make up the states")
                .copy_from_slice(piece);
            Ok(())
        })?;
        let mut states =
            listed((0..probabilities.len()).filter(|&state| probabilities[state] > 0.0))?;
        states.sort_unstable_by(|&a, &b| {
            probabilities[b].total_cmp(&probabilities[a]).then(a.cmp(&b))
        });
        let likeliest = states
            .iter()
            .take(LIKELIEST)
            .map(|&state| format!("{state}: {:.6e}", probabilities[state]));
        let more = (states.len() > LIKELIEST).then(|| "...".into());
        let text = likeliest.chain(more).collect::<Vec<_>>().join(", ");
        Ok((list(probabilities)?, text))
    };
    add(output, flags, answers, answers.iter().map(show).collect::<Result<_>>()?);
    Ok(())
}
