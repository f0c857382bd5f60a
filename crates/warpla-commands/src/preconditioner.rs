//! The preconditioner of `warpla solve`: from flags to its dictionary, and from a summary to words.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::{Value, json};
use warpla::{Error, IluSummary, Ordering, Precision, PreconditionerConfig, Report, Result};

use crate::output::{self, counted};

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "ILU and ILUT")]
pub struct IluFlags {
    /// The k of ILU(k) [default: 0]
    #[arg(long, value_name = "K")]
    levels: Option<usize>,

    /// ILUT: the most entries in a row of L and of U [default: twice the mean row, at least 10]
    #[arg(long, value_name = "P")]
    fill: Option<usize>,

    /// ILUT: drop entries up to this share of their row's norm [default: 1e-3]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    drop_tol: Option<f64>,

    /// ILUT: swap columns for larger pivots, and add what is dropped to the diagonal
    #[arg(long)]
    enhanced: bool,

    /// The share of what is dropped that --enhanced adds [default: 0.9]
    #[arg(long, value_name = "SHARE", requires = "enhanced", allow_hyphen_values = true)]
    compensation: Option<f64>,

    /// auto, natural, rcm, amd, multicolor or tiles
    #[arg(long)]
    ordering: Option<Ordering>,

    /// Cut the matrix into this many subdomains (additive Schwarz)
    #[arg(long, value_name = "COUNT")]
    subdomains: Option<usize>,

    /// The rings of neighbours by which each subdomain or rank grows [default: 0]
    #[arg(long, value_name = "RINGS")]
    overlap: Option<usize>,

    /// Whether to take the form that suits CG [default: if the matrix looks definite]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    symmetric: Option<bool>,

    /// How the factors are stored: auto, full or single
    #[arg(long)]
    precision: Option<Precision>,

    /// Whether rows are scaled and matched, and pivots shifted, where needed [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    safeguards: Option<bool>,

    /// The same as --safeguards false
    #[arg(long, conflicts_with = "safeguards")]
    no_safeguards: bool,
}

/// The preconditioner with the flags added. Any flag of ILU's turns `auto` into that ILU.
pub fn with_flags(
    given: PreconditionerConfig,
    flags: IluFlags,
    block_size: Option<usize>,
) -> Result<PreconditionerConfig> {
    let Value::Object(mut options) = json!({
        "levels": flags.levels,
        "block_size": block_size,
        "fill": flags.fill,
        "drop_tol": flags.drop_tol.map(output::float),
        "enhanced": flags.enhanced.then_some(true),
        "compensation": flags.compensation.map(output::float),
        "ordering": flags.ordering,
        "subdomains": flags.subdomains,
        "overlap": flags.overlap,
        "symmetric": flags.symmetric,
        "precision": flags.precision,
        "safeguards": flags.safeguards.or(flags.no_safeguards.then_some(false)),
    }) else {
        unreachable!("it is written as an object")
    };
    options.retain(|_, value| !value.is_null());
    let has_threshold = flags.fill.is_some() || flags.drop_tol.is_some() || flags.enhanced;
    let mut config = match given.name() {
        "auto" if has_threshold => json!({ "type": "ilut" }),
        "auto" if !options.is_empty() => json!({ "type": "ilu" }),
        _ => given.to_json(),
    };
    for (key, value) in options {
        if given.name() != "auto" && config.get(&key).is_none() {
            return Err(Error::InvalidInput(format!(
                "flags such as --{} belong to {}, not to the preconditioner {}",
                key.replace('_', "-"),
                if has_threshold { "ILUT" } else { "ILU" },
                given.name()
            )));
        }
        config[key] = value;
    }
    PreconditionerConfig::from_json(config)
}

pub fn describe(report: &Report) -> String {
    if let Some(ilu) = report.ilu {
        return format!("{ilu}, {}, {} precision", counted(ilu.stages, "stage"), ilu.precision);
    }
    let facts = &report.summary.to_json()["preconditioner"];
    let word = |key: &str| facts[key].as_str().unwrap_or_default();
    match report.preconditioner {
        "direct" => {
            let (kind, order) = (word("factorisation"), word("ordering"));
            return format!("direct, {kind} with {} entries, by {order}", facts["nnz"]);
        }
        "cpr" => {
            let (size, place) = (&facts["block_size"], &facts["pressure"]);
            return format!("cpr, blocks of {size} with the pressure at {place}");
        }
        "field-split" => {
            return format!("field-split, {}, rows {}", word("form"), facts["field_rows"]);
        }
        _ => {}
    }
    let Some(rows) = facts["level_rows"].as_array() else { return report.preconditioner.into() };
    let rows: Vec<_> = rows.iter().map(Value::to_string).collect();
    format!(
        "amg, {}, levels of {} rows, operator complexity {:.2}, {} precision",
        word("coarsening"),
        rows.join(", "),
        facts["operator_complexity"].as_f64().unwrap_or_default(),
        word("precision")
    )
}

pub fn describe_repairs(ilu: IluSummary) -> Option<String> {
    let counts = [
        (ilu.matched_rows, "row", "matched"),
        (ilu.added_diagonals, "missing diagonal", "added"),
        (ilu.swapped_columns, "column", "swapped"),
        (ilu.shifted_pivots, "zero pivot", "shifted"),
    ];
    let counted = counts
        .into_iter()
        .filter(|&(count, ..)| count > 0)
        .map(|(count, what, how)| format!("{} {how}", counted(count, what)));
    let shift = (ilu.diagonal_shift > 0.0)
        .then(|| format!("diagonal shifted by a relative {:.1e}", ilu.diagonal_shift));
    let made: Vec<_> = ilu
        .equilibrated
        .then(|| "equilibrated".into())
        .into_iter()
        .chain(counted)
        .chain(shift)
        .collect();
    (!made.is_empty()).then(|| made.join(", "))
}
