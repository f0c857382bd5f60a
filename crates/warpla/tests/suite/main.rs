//! The library's tests. One body serves every device: see `machine::devices`.

#[macro_use]
mod reference;
mod machine;

mod batched;
mod cases;
mod chain_queries;
mod chains;
mod corpus;
mod coupled;
mod examples;
mod files;
mod formats;
mod ilu;
mod ilut;
mod kernels;
mod large;
mod matrices;
mod model_files;
mod multigrid;
mod nesting;
mod products;
mod ranks;
mod right_hand_sides;
mod solvers;
mod spectral_analyses;
mod symmetric;
mod transfers;
mod transforms;
mod truth_tables;
