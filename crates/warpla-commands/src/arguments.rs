//! The commands and their flags.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use warpla::{DeviceChoice, Method, PreconditionerConfig};

use crate::markov;
use crate::nodes::NodeFlags;
use crate::preconditioner::IluFlags;
use crate::reading::{MatrixFlags, VectorFlags};
use crate::spectral::{analyze, transform};

const EXAMPLES: &str = "\
Examples:
  warpla solve gallery:poisson3d:100
  warpla solve A.mtx.gz --rhs b.npy -o x.npy --device cuda
  warpla invert batch.npy -o inverses.npy
  warpla markov model.drn steady --target up
  warpla transform reed-muller f.pla --expression
  warpla analyze sbox.txt

Exit status: 0 done, 1 the numerics failed, 2 bad input or usage, 130 interrupted.";

const SOLVE_EXAMPLES: &str = "\
Examples:
  warpla solve gallery:poisson3d:100 --plot residuals.png
  warpla solve A.mtx.gz --rhs b.npy -o x.npy --device cuda
  warpla solve sherman3.tar.gz --stored-rhs -o x.csv
  warpla solve A.npz --levels 1 --subdomains 64 --overlap 1
  mpirun -n 4 warpla solve A.mtx --json";

const INFO_EXAMPLES: &str = "\
Examples:
  warpla info A.mtx --spy A.png
  bzcat A.rua.bz2 | warpla info - --json";

const SPMV_EXAMPLES: &str = "\
Examples:
  warpla spmv A.mtx x.npy -o y.npy
  warpla spmv triplets.csv x.txt -o y.txt --transpose";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(warpla completions bash)
  warpla completions fish > ~/.config/fish/completions/warpla.fish";

const MATRICES: &str = "\
Files, told by their contents, and packed with gzip or xz or not:
  Matrix Market, Harwell-Boeing, Rutherford-Boeing, .npz, .npy, .mat, SuiteSparse's .tar.gz,
  PETSc's binary, hypre's IJ, Octave's text, and tables of triplets, of rows or of a vector

Generated problems, N cells a side:
  gallery:poisson1d:N  poisson2d:N  poisson3d:N
  gallery:diffusion2d:N[:SIGMA]  diffusion3d:N[:SIGMA]  diffusion27:N[:SIGMA]
  gallery:convection2d:N[:PECLET]  convection3d:N[:PECLET]";

/// Fast, verified linear algebra on NVIDIA GPUs and CPUs
#[derive(Parser)]
#[command(name = "warpla", bin_name = "warpla", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// auto, cpu, cuda or cuda:N. auto takes a GPU when one is usable and the job is large
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,

    /// Print one JSON object instead of the report
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the CPU and the GPUs, and say what a GPU is missing
    Devices,
    /// Describe a matrix
    #[command(after_help = [INFO_EXAMPLES, MATRICES].join("\n\n"))]
    Info(Info),
    /// Solve A x = b, and verify the residual
    #[command(after_help = [SOLVE_EXAMPLES, MATRICES].join("\n\n"))]
    Solve(Box<Solve>),
    /// Multiply a matrix by a vector
    #[command(after_help = [SPMV_EXAMPLES, MATRICES].join("\n\n"))]
    Spmv(Box<Spmv>),
    /// Invert a batch of small dense matrices
    #[command(after_help = "Example:\n  warpla invert covariances.npy -o inverses.npy")]
    Invert(Invert),
    /// Answer a question on a Markov chain, with the answer's error
    #[command(after_help = markov::EXAMPLES)]
    Markov(Box<markov::Flags>),
    /// Compute the spectrum of a binary or multiple-valued function
    #[command(after_help = transform::EXAMPLES)]
    Transform(Box<transform::Flags>),
    /// Report the cryptographic and logic properties of a function or an S-box
    #[command(after_help = analyze::EXAMPLES)]
    Analyze(Box<analyze::Flags>),
    /// Print a script that completes warpla's commands and flags in a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Info {
    /// A matrix file, - for standard input, or a problem such as gallery:poisson3d:100
    pub matrix: PathBuf,

    /// Draw where the entries are, to a .svg or .png file
    #[arg(long, value_name = "FILE")]
    pub spy: Option<PathBuf>,

    #[command(flatten)]
    pub reading: MatrixFlags,
}

#[derive(Args)]
pub struct Invert {
    /// A .npy file of the shape (..., n, n), which may be larger than memory
    pub batch: PathBuf,

    /// Write the inverses to a .npy file. One that does not exist is NaN, and the exit status is 1
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,

    /// Invert integers exactly modulo this number. The inverses are int64, and one that does not exist is zeros
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u64).range(2..1 << 31))]
    pub modulus: Option<u64>,
}

#[derive(Args)]
pub struct Spmv {
    /// A matrix file, - for standard input, or a problem such as gallery:poisson3d:100
    pub matrix: PathBuf,

    /// A file with the vector x
    pub vector: PathBuf,

    /// Write the product to a .npy, .mtx, .mtx.gz, .txt or .csv file
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,

    /// Multiply by the transpose
    #[arg(long)]
    pub transpose: bool,

    /// Multiply by the conjugate transpose
    #[arg(long, conflicts_with = "transpose")]
    pub adjoint: bool,

    #[command(flatten)]
    pub reading: MatrixFlags,

    #[command(flatten)]
    pub reading_vector: VectorFlags,
}

#[derive(Args)]
pub struct Solve {
    /// A matrix file, - for standard input, or a problem such as gallery:poisson3d:100
    pub matrix: PathBuf,

    /// A file with the right-hand side b [default: A times a vector of ones]
    #[arg(long, value_name = "FILE")]
    pub rhs: Option<PathBuf>,

    /// Take b from the matrix's file. Of several, take number K, counting from 0
    #[arg(long, value_name = "K", num_args = 0..=1, require_equals = true, default_missing_value = "0", conflicts_with = "rhs")]
    pub stored_rhs: Option<usize>,

    /// The starting guess [default: zero]
    #[arg(long, value_name = "FILE")]
    pub x0: Option<PathBuf>,

    /// Write x to a .npy, .mtx, .mtx.gz, .txt or .csv file, if the solve converges
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Draw the residual of each iteration, to a .svg or .png file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,

    /// Write the best iterate even if the solve fails. The exit status is still 1
    #[arg(long)]
    pub no_check: bool,

    /// On several ranks, give each a compact part of the matrix's graph. x keeps the file's order
    #[arg(long)]
    pub repartition: bool,

    /// A JSON file of options, such as the config in a report. Other flags take precedence
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Solve with A (N), its transpose (T) or its conjugate transpose (H) [default: N]
    #[arg(long)]
    pub trans: Option<warpla::Transpose>,

    /// auto, cg, minres, bicgstab, gmres or direct [default: auto]
    #[arg(long)]
    pub method: Option<Method>,

    /// The preconditioner [default: auto, which is whichever is predicted to be the quickest]
    #[arg(long, value_parser = PossibleValuesParser::new(PreconditionerConfig::NAMES.iter().copied()))]
    pub preconditioner: Option<String>,

    /// Converged means |b - A x| <= max(rtol |b|, atol), and a small residual in each row
    /// [default: 1e-8, or as near as rounding allows]
    #[arg(long, allow_hyphen_values = true)]
    pub rtol: Option<f64>,

    /// The absolute tolerance [default: 0]
    #[arg(long, allow_hyphen_values = true)]
    pub atol: Option<f64>,

    /// The most inner steps [default: 10 per row, from 1,000 to 100,000]
    #[arg(long)]
    pub maxiter: Option<usize>,

    /// The steps in a GMRES cycle [default: 30]
    #[arg(long)]
    pub restart: Option<usize>,

    /// The most bytes for the preconditioner [default: half of the available memory]
    #[arg(long, value_name = "BYTES")]
    pub memory_budget: Option<usize>,

    /// The size of the dense blocks of block Jacobi or block ILU(k), or the unknowns of a node in
    /// multigrid or CPR [default: 1, or for multigrid what the pattern shows]
    #[arg(long, value_name = "SIZE")]
    pub block_size: Option<usize>,

    #[command(flatten)]
    pub nodes: NodeFlags,

    #[command(flatten)]
    pub ilu: IluFlags,

    #[command(flatten)]
    pub reading: MatrixFlags,

    #[command(flatten)]
    pub reading_vector: VectorFlags,
}
