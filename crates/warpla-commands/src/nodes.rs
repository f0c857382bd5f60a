//! What `warpla solve` is told of a matrix's nodes and fields.

use std::path::{Path, PathBuf};

use clap::Args;
use warpla::erased::{DType, Matrix, Vectors};
use warpla::io::VectorFile;
use warpla::{Error, Result};

#[derive(Args)]
#[command(next_help_heading = "Multigrid and field splits")]
pub struct NodeFlags {
    /// A table with each node's 2 or 3 coordinates, which give an elastic part's rigid-body modes
    #[arg(long, value_name = "FILE")]
    pub coordinates: Option<PathBuf>,

    /// A table whose columns are the vectors that the matrix nearly annihilates
    #[arg(long, value_name = "FILE", conflicts_with = "coordinates")]
    pub near_nullspace: Option<PathBuf>,

    /// A vector with each row's field, counting from 0. In a saddle point the constraints come last
    #[arg(long, value_name = "FILE")]
    pub fields: Option<PathBuf>,
}

/// The table that one of the flags names.
pub struct NodeTable {
    file: VectorFile,
    holds_coordinates: bool,
    /// The matrix's rows for each of its own.
    rows_per_line: usize,
}

impl NodeFlags {
    pub fn path(&self) -> Option<&Path> {
        self.coordinates.as_deref().or(self.near_nullspace.as_deref())
    }

    /// For a matrix with so many rows.
    pub fn open(&self, rows: usize) -> Result<Option<NodeTable>> {
        let Some(path) = self.path() else { return Ok(None) };
        let file = VectorFile::open_table(path)?;
        let holds_coordinates = self.coordinates.is_some();
        let lines = file.size();
        if lines != rows && !(holds_coordinates && lines > 0 && rows.is_multiple_of(lines)) {
            return Err(Error::InvalidInput(format!(
                "{} has {lines} rows, which do not fit the matrix's {rows}",
                path.display()
            )));
        }
        Ok(Some(NodeTable { file, holds_coordinates, rows_per_line: rows / lines.max(1) }))
    }
}

impl NodeTable {
    /// The rows that must stay together on one rank.
    pub fn node_size(&self) -> usize {
        self.rows_per_line.max(1)
    }

    /// The matrix with this rank's part of the table.
    pub fn attach(self, a: &Matrix, block_size: Option<usize>) -> Result<Matrix> {
        let size = self.node_size();
        let rows = &a.facts().local_rows;
        let own = self.file.rows(rows.start / size..rows.end / size);
        let table = Vectors::read(own, DType::new(false, true))?;
        match self.holds_coordinates {
            true => a.with_nodes(block_size, Some(&table), None),
            false => a.with_nodes(block_size, None, Some(&table)),
        }
    }
}
