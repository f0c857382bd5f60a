//! The flags of `warpla markov`, and which go together.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use warpla::markov::Kind;
use warpla::{Error, Result};

pub const EXAMPLES: &str = "\
Examples:
  warpla markov cluster.prism check --props cluster.props --const N=64,T=2000
  warpla markov cluster.jani check --property qos1 --const N=2:2:16,T=2000 --plot qos.svg
  warpla markov cluster.drn.gz steady --target 'premium & !repairing'
  warpla markov cluster.tra transient --time 1 10 100 --reward percent_op --plot curve.svg
  warpla markov cluster.umb reach --target down --avoid fixed --time 2000
  warpla markov Q.mtx steady --kind ctmc -o distribution.npy
  warpla markov gallery:ncd:100 time-to --target cpu_busy --json

Generated chains:
  gallery:mutex:N:R  ncd:N  twod:X[:Y]  tandem:N

Exit status: 0 done, 1 no answer can be trusted, 2 bad input or usage, 130 interrupted.";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Question {
    /// The properties of a model in the PRISM language or JANI
    Check,
    /// The long-run share of --target, average of --reward, or distribution
    Steady,
    /// The same at each --time
    Transient,
    /// The expected --reward from 0 to each --time
    Cumulative,
    /// The probability of reaching --target before --avoid, by each --time or else ever
    Reach,
    /// The expected time until --target
    TimeTo,
    /// The expected --reward until --target
    RewardTo,
    /// Write the chain of such a model to -o, as a .drn file
    Export,
}

#[derive(Args)]
pub struct Flags {
    /// A .prism, .pm, .sm or .jani model; a .tra, .pexp, .drn, .umb or Matrix Market file; either
    /// packed; or a chain such as gallery:ncd:100
    pub model: PathBuf,

    /// What to compute
    pub query: Question,

    /// Values of the model's constants. For check, FIRST:STEP:LAST sweeps one
    #[arg(long = "const", value_name = "NAME=VALUE", value_delimiter = ',')]
    pub constants: Vec<String>,

    /// A file of properties, with their constants and labels
    #[arg(long, value_name = "FILE")]
    pub props: Option<PathBuf>,

    /// The properties to check, by name or as text [default: all]
    #[arg(long, value_name = "PROPERTY", num_args = 1..)]
    pub property: Vec<String>,

    /// Stop exploring a model at so many bytes [default: half of the available memory]
    #[arg(long, value_name = "BYTES")]
    pub memory_budget: Option<usize>,

    /// A set of states: labels, or conditions on a model's variables, joined by !, & and |
    #[arg(long, value_name = "SET")]
    pub target: Option<String>,

    /// The states that must not come before the target
    #[arg(long, value_name = "SET")]
    pub avoid: Option<String>,

    /// One of the model's rewards
    #[arg(long, value_name = "NAME")]
    pub reward: Option<String>,

    /// Times, or in discrete time numbers of steps. They share their work
    #[arg(long, value_name = "T", num_args = 1.., allow_negative_numbers = true)]
    pub time: Vec<f64>,

    /// Count only being in the target at this time or later
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    pub after: Option<f64>,

    /// Also find the value from every state as the start, for -o or --json
    #[arg(long)]
    pub all_states: bool,

    /// ctmc or dtmc, where the file does not tell
    #[arg(long)]
    pub kind: Option<Kind>,

    /// The state to start in [default: the one labelled init, or else 0]
    #[arg(long, value_name = "STATE")]
    pub initial: Option<usize>,

    /// An answer's error may be up to max(rtol |value|, atol)
    #[arg(long, default_value_t = 1e-6, allow_hyphen_values = true)]
    pub rtol: f64,

    /// The absolute tolerance
    #[arg(long, default_value_t = 0.0, allow_hyphen_values = true)]
    pub atol: f64,

    /// Write the values or the distribution to a .npy, .mtx, .mtx.gz, .txt or .csv file. Several
    /// times of a distribution or of --all-states are the rows of a .npy file. For check it is a .csv table
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Draw the value from time 0 to the latest --time, or over a swept constant, as a .svg or .png file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
}

impl Flags {
    pub fn query_name(&self) -> String {
        self.query.to_possible_value().expect("none is hidden").get_name().into()
    }

    /// Whether the model is in the PRISM language or JANI.
    pub fn is_source(&self) -> bool {
        warpla_models::Source::is_named(&self.model)
    }

    pub fn wants_distribution(&self) -> bool {
        self.target.is_none() && self.reward.is_none()
    }

    /// A flag that would be ignored is an error, like one that is missing.
    pub fn check(&self) -> Result<()> {
        use Question::*;
        let (needed, optional): (&[_], &[_]) = match self.query {
            Check => (&[], &["property"]),
            Export => (&[], &[]),
            Steady => (&[], &["target", "reward"]),
            Transient => (&["time"], &["target", "reward"]),
            Cumulative => (&["time", "reward"], &[]),
            Reach => (&["target"], &["avoid", "time", "after"]),
            TimeTo => (&["target"], &[]),
            RewardTo => (&["target", "reward"], &[]),
        };
        let name = self.query_name();
        let fail = |message| Err(Error::InvalidInput(message));
        let [target, avoid, reward] =
            [&self.target, &self.avoid, &self.reward].map(Option::is_some);
        let has_times = !self.time.is_empty();
        let after = self.after.is_some();
        for (flag, is_given) in [
            ("target", target),
            ("avoid", avoid),
            ("reward", reward),
            ("time", has_times),
            ("after", after),
            ("property", !self.property.is_empty()),
        ] {
            match (is_given, needed.contains(&flag)) {
                (false, true) => return fail(format!("{name} needs --{flag}")),
                (true, false) if !optional.contains(&flag) => {
                    return fail(format!("{name} takes no --{flag}"));
                }
                _ => {}
            }
        }
        let is_for_a_model =
            !self.constants.is_empty() || self.props.is_some() || self.memory_budget.is_some();
        if (is_for_a_model || [Check, Export].contains(&self.query)) && !self.is_source() {
            let what = if is_for_a_model {
                "--const, --props and --memory-budget are".into()
            } else {
                format!("{name} is")
            };
            return fail(format!(
                "{what} for a model whose name ends in .prism, .pm, .sm or .jani"
            ));
        }
        let ends_in = |ending: &str| {
            self.output
                .as_ref()
                .map(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)))
        };
        match self.query {
            Check | Export if self.all_states => {
                return fail(format!("{name} takes no --all-states"));
            }
            Check if ends_in("csv") == Some(false) => {
                return fail("check writes its table to a .csv file".into());
            }
            Check => return Ok(()),
            Export if ends_in("drn") != Some(true) => {
                return fail("export needs -o with a .drn file".into());
            }
            _ => {}
        }
        if target && reward && self.query != RewardTo {
            return fail(format!("{name} takes --target or --reward, not both"));
        }
        if self.all_states && self.wants_distribution() {
            return fail("--all-states needs --target or --reward".into());
        }
        if self.all_states && self.plot.is_some() {
            return fail(
                "--plot draws the value from one start, and so takes no --all-states".into(),
            );
        }
        if self.plot.is_some() && (!has_times || self.wants_distribution()) {
            return fail(
                "--plot draws a value over time, and so needs --time, and --target or --reward"
                    .into(),
            );
        }
        Ok(())
    }
}
