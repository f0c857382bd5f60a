//! The library's one error type.

use std::path::PathBuf;

/// The result of anything in this library that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where. Rows and columns count from 0, lines of a file from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape, index or option that cannot be right.
    #[error("{0}")]
    InvalidInput(String),

    /// NaN or infinity where only numbers make sense.
    #[error("{what} holds NaN or infinity in row {row}{} (counting from 0)", in_column(*column))]
    #[non_exhaustive]
    NotFinite {
        /// The argument that holds it.
        what: &'static str,
        /// The first row that holds it.
        row: usize,
        /// Its column, in a matrix.
        column: Option<usize>,
    },

    /// An integer result might not fit its type. Nothing is ever wrapped.
    #[error("{0}")]
    Overflow(String),

    /// A preconditioner would have to divide by zero, or by so little that it overflows.
    #[error("{preconditioner} has a zero pivot in row {row} (counting from 0); {advice}")]
    #[non_exhaustive]
    ZeroPivot {
        /// The preconditioner's name.
        preconditioner: &'static str,
        /// The row, in the caller's numbering.
        row: usize,
        /// What to try instead.
        advice: &'static str,
    },

    /// The direct solver has found that a matrix has no inverse.
    #[error(
        "the matrix is singular to working precision: column {column} (counting from 0) depends \
         on the others, and the null space has {nullity} dimension{}",
        if *nullity == 1 { "" } else { "s" }
    )]
    #[non_exhaustive]
    Singular {
        /// A column that is a combination of others.
        column: usize,
        /// The number of such columns.
        nullity: usize,
    },

    /// A solve ended without reaching its tolerance.
    #[error("{0}")]
    NotConverged(String),

    /// A file's contents are not what its format allows.
    #[error("{}{}: {message}", path.display(), on_line(*line))]
    #[non_exhaustive]
    Parse {
        /// The file.
        path: PathBuf,
        /// The line, in a text file.
        line: Option<u64>,
        /// What is wrong there.
        message: String,
    },

    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's reason.
        source: std::io::Error,
    },

    /// An allocation failed.
    #[error("out of memory on {device}: {bytes} more bytes are needed")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name, such as `cuda:0`.
        device: String,
        /// The size of the allocation that failed.
        bytes: usize,
    },

    /// Factors or a multigrid hierarchy would outgrow the memory budget.
    #[error(
        "the preconditioner would need more than the memory budget of {budget} bytes; {advice}"
    )]
    #[non_exhaustive]
    TooMuchFill {
        /// The budget in bytes.
        budget: usize,
        /// What to change.
        advice: &'static str,
    },

    /// A GPU was asked for and cannot be used. The text says what is missing and how to get it.
    #[error("{0}")]
    DeviceUnavailable(String),

    /// The CUDA driver or compiler reported a failure.
    #[error("{0}")]
    Cuda(String),

    /// The check given to [`interruptible`](crate::interruptible) asked to stop.
    #[error("interrupted")]
    Interrupted,

    /// The caller's own [`Operator`](crate::Operator) failed.
    #[error(transparent)]
    Operator(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// For so many elements that the host had no room for.
    #[cold]
    pub(crate) fn no_room_for<T>(len: usize) -> Self {
        Self::OutOfMemory { device: "cpu".into(), bytes: len.saturating_mul(size_of::<T>()) }
    }

    /// The same error, with its row in another numbering.
    pub(crate) fn with_rows(mut self, renumber: impl Fn(usize) -> usize) -> Self {
        if let Self::NotFinite { row, .. } | Self::ZeroPivot { row, .. } = &mut self {
            *row = renumber(*row);
        }
        self
    }
}

fn in_column(column: Option<usize>) -> String {
    column.map(|column| format!(", column {column}")).unwrap_or_default()
}

fn on_line(line: Option<u64>) -> String {
    line.map(|line| format!(", line {line}")).unwrap_or_default()
}

/// Returns [`Error::InvalidInput`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::InvalidInput(format!($($message)+))),
        }
    };
}
pub(crate) use require;
