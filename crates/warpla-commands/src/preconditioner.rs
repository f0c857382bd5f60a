//! The preconditioner of `warpla solve`: from flags to options, and from a summary to words.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::{Value, json};
use warpla::distributed::Matrix;
use warpla::{Error, IluOptions, IluSummary, Ordering, Precision, Preconditioner, Result, Scalar};

use crate::arguments::Solve;
use crate::output::counted;

#[derive(Args, Clone, Copy, Default, PartialEq)]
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

/// What the flags ask for. Any flag of ILU's turns `auto` into that ILU.
pub enum Wanted {
    Named(String),
    BlockJacobi(usize),
    Ilu(IluOptions),
}

impl Wanted {
    pub fn new(arguments: &Solve) -> Result<Self> {
        let Solve { ilu: flags, block_size, memory_budget, .. } = *arguments;
        let (name, has_flags) = (arguments.preconditioner.as_str(), flags != IluFlags::default());
        let has_threshold = flags.fill.is_some() || flags.drop_tol.is_some() || flags.enhanced;
        let refuse = |flags: &str| {
            Err(Error::InvalidInput(format!("{flags}, not to --preconditioner {name}")))
        };
        let kind = match (name, block_size) {
            ("auto" | "none" | "jacobi", None) if !has_flags => {
                return Ok(Self::Named(name.into()));
            }
            ("jacobi", Some(size)) if !has_flags => return Ok(Self::BlockJacobi(size)),
            ("none" | "jacobi", _) => {
                return refuse("flags such as --levels and --ordering belong to ILU");
            }
            ("ilu", _) if has_threshold => {
                return refuse("--fill, --drop-tol and --enhanced belong to ILUT");
            }
            _ if name == "ilut" || has_threshold => {
                let ilut = IluOptions::ilut().fill(flags.fill).enhanced(flags.enhanced);
                let ilut = flags.compensation.map_or(ilut, |share| ilut.compensation(share));
                flags.drop_tol.map_or(ilut, |drop_tol| ilut.drop_tol(drop_tol))
            }
            _ => IluOptions::new(),
        };
        Ok(Self::Ilu(
            kind.levels(flags.levels.unwrap_or(0))
                .block_size(block_size.unwrap_or(1))
                .ordering(flags.ordering.unwrap_or_default())
                .subdomains(flags.subdomains)
                .overlap(flags.overlap.unwrap_or(0))
                .symmetric(flags.symmetric)
                .precision(flags.precision.unwrap_or_default())
                .safeguards(flags.safeguards.unwrap_or(!flags.no_safeguards))
                .memory_budget(memory_budget),
        ))
    }

    pub fn for_matrix<T: Scalar>(&self, a: &Matrix<T>) -> Result<Preconditioner<T>> {
        match self {
            Self::Named(name) => name.parse(),
            Self::BlockJacobi(size) => a.jacobi(*size).map(Preconditioner::from),
            Self::Ilu(options) => Ok(Preconditioner::ilu(*options)),
        }
    }
}

pub fn as_json(ilu: IluSummary) -> Value {
    json!({
        "levels": ilu.levels,
        "block_size": ilu.block_size,
        "fill": ilu.fill,
        "drop_tol": ilu.drop_tol,
        "enhanced": ilu.enhanced,
        "symmetric": ilu.symmetric,
        "ordering": ilu.ordering.to_string(),
        "subdomains": ilu.subdomains,
        "overlap": ilu.overlap,
        "precision": ilu.precision.to_string(),
        "nnz": ilu.nnz,
        "stages": ilu.stages,
        "added_diagonals": ilu.added_diagonals,
        "equilibrated": ilu.equilibrated,
        "matched_rows": ilu.matched_rows,
        "swapped_columns": ilu.swapped_columns,
        "shifted_pivots": ilu.shifted_pivots,
        "diagonal_shift": ilu.diagonal_shift,
    })
}

pub fn describe(ilu: IluSummary) -> String {
    format!("{ilu}, {}, {} precision", counted(ilu.stages, "stage"), ilu.precision)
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
