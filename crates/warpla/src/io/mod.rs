//! Matrices, vectors, batches, Markov chains and truth tables in files, plain or compressed.
//!
//! A file's format is told by its contents when reading, and by its name when writing. The name `-`
//! reads standard input. An output file is written whole or not at all.

mod batch;
mod boeing;
mod collection;
mod config;
mod entry;
mod formats;
mod functions;
mod hypre;
mod input;
mod limits;
mod lines;
mod listed;
mod market;
mod matlab;
mod matrix;
mod model;
mod npy;
mod npz;
mod octave;
mod options;
mod output;
mod petsc;
mod symmetry;
mod system;
mod table;
mod text;
mod variables;
mod vector;

pub use config::read_config;
pub use functions::{
    Content, FunctionFile, FunctionFormat, FunctionOptions, read_functions, write_table,
};
pub use market::{Field, Layout, WriteOptions, write_matrix};
pub use matrix::{MatrixFile, read_matrix};
pub use model::{read_distributed_model, read_model};
pub use options::{Format, ReadOptions};
pub use symmetry::Symmetry;
pub(crate) use vector::write_distributed_columns;
pub use vector::{VectorFile, read_vector, write_distributed_vectors, write_vector};

/// The items that [`crate::internal`] re-exports.
pub(crate) mod internal {
    pub use super::batch::BatchFile;
    pub use super::functions::check_table_path;
    pub use super::hypre::further_files;
    pub use super::input::{check_shared, invalid_line, read_text};
    pub use super::model::model_side_files;
    pub use super::output::{
        check_path, destination_of, remove_unfinished_files, write_bytes, write_pieces,
    };
    pub use super::vector::check_vectors_path;
}
