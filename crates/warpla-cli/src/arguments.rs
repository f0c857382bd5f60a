//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use warpla::{DeviceChoice, Method};

use crate::markov;
use crate::preconditioner::IluFlags;
use crate::spectral::{analyze, transform};

const EXAMPLES: &str = "\
Examples:
  warpla solve gallery:poisson3d:100
  warpla solve A.mtx.gz --rhs b.npy -o x.npy --device cuda
  warpla solve A.mtx --levels 1 --subdomains 64 --overlap 1
  warpla spmv A.mtx x.npy -o y.npy
  warpla invert batch.npy -o inverses.npy
  warpla markov model.drn steady --target up
  warpla transform reed-muller f.pla --expression
  warpla analyze sbox.txt
  warpla info A.mtx --json

Generated problems, N cells a side:
  gallery:poisson1d:N  poisson2d:N  poisson3d:N
  gallery:diffusion2d:N[:SIGMA]  diffusion3d:N[:SIGMA]  diffusion27:N[:SIGMA]
  gallery:convection2d:N[:PECLET]  convection3d:N[:PECLET]

Exit status: 0 done, 1 the numerics failed, 2 bad input or usage, 130 interrupted.";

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
    Info {
        /// A Matrix Market file, gzipped or not, or a problem such as gallery:poisson3d:100
        matrix: PathBuf,
    },
    /// Solve A x = b, and verify the residual
    #[command(after_help = EXAMPLES)]
    Solve(Box<Solve>),
    /// Multiply a matrix by a vector
    Spmv(Spmv),
    /// Invert a batch of small dense matrices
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
}

#[derive(Args)]
pub struct Invert {
    /// A .npy file of the shape (..., n, n), which may be larger than memory
    pub batch: PathBuf,

    /// Write the inverses to a .npy file. One that does not exist is NaN, and the exit status is 1
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Spmv {
    /// A Matrix Market file, gzipped or not, or a problem such as gallery:poisson3d:100
    pub matrix: PathBuf,

    /// The vector x, as .npy or Matrix Market
    pub vector: PathBuf,

    /// Write the product to a .npy, .mtx or .mtx.gz file
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,

    /// Multiply by the transpose
    #[arg(long)]
    pub transpose: bool,

    /// Multiply by the conjugate transpose
    #[arg(long, conflicts_with = "transpose")]
    pub adjoint: bool,
}

#[derive(Args)]
pub struct Solve {
    /// A Matrix Market file, gzipped or not, or a problem such as gallery:poisson3d:100
    pub matrix: PathBuf,

    /// The right-hand side b, as .npy or Matrix Market [default: A times a vector of ones]
    #[arg(long, value_name = "FILE")]
    pub rhs: Option<PathBuf>,

    /// The starting guess [default: zero]
    #[arg(long, value_name = "FILE")]
    pub x0: Option<PathBuf>,

    /// Write x to a .npy, .mtx or .mtx.gz file, if the solve converges
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Write the best iterate even if the solve fails. The exit status is still 1
    #[arg(long)]
    pub no_check: bool,

    /// auto, cg, bicgstab or gmres
    #[arg(long, default_value = "auto")]
    pub method: Method,

    /// The preconditioner. auto is ILU(0), and then ever stronger ILUTs if that stalls
    #[arg(long, default_value = "auto", value_parser = ["auto", "none", "jacobi", "ilu", "ilut"])]
    pub preconditioner: String,

    /// Converged means |b - A x| <= max(rtol |b|, atol) [default: 1e-8]
    #[arg(long, allow_hyphen_values = true)]
    pub rtol: Option<f64>,

    /// The absolute tolerance
    #[arg(long, default_value_t = 0.0, allow_hyphen_values = true)]
    pub atol: f64,

    /// The most inner steps [default: 10 per row, from 1,000 to 100,000]
    #[arg(long)]
    pub maxiter: Option<usize>,

    /// The steps in a GMRES cycle
    #[arg(long, default_value_t = 30)]
    pub restart: usize,

    /// The most bytes for fill and overlap [default: half of the available memory]
    #[arg(long, value_name = "BYTES")]
    pub memory_budget: Option<usize>,

    /// The size of the dense blocks of block Jacobi or block ILU(k) [default: 1]
    #[arg(long, value_name = "SIZE")]
    pub block_size: Option<usize>,

    #[command(flatten)]
    pub ilu: IluFlags,
}
