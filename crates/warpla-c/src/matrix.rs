//! Sparse matrices.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpla::erased::{self, DType, Vectors};
use warpla::{Complex64, Result, Transpose, internal};

use crate::arguments::{hand_over, require, required, size, take_back, text};
use crate::compressed::Csr;
use crate::layout::Layout;
use crate::memory::Memory;
use crate::ranks::Ranks;
use crate::status::{Status, guarded, together};

/// A sparse matrix on one device, or on one for each rank. Threads may share it.
pub struct Matrix {
    /// A change replaces it whole, so that no thread sees a mixture of the old and the new.
    current: Mutex<erased::Matrix>,
    /// The length of the array of values that it was made from.
    value_count: usize,
}

impl Matrix {
    fn lock(&self) -> MutexGuard<'_, erased::Matrix> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn current(&self) -> erased::Matrix {
        self.lock().clone()
    }
}

/// The body of a function that changes a matrix. After an error nothing has changed.
fn change(
    matrix: Option<&Matrix>,
    changed: impl FnOnce(&erased::Matrix) -> Result<erased::Matrix>,
) -> Status {
    guarded(|| {
        let mut current = required(matrix, "matrix")?.lock();
        *current = together(&current.ranks(), || changed(&current))?;
        Ok(())
    })
}

/// The letter that chooses among A, Aᵀ and Aᴴ, unless it is 0.
pub(crate) fn transpose(letter: c_char) -> Result<Option<Transpose>> {
    let letter = char::from(letter as u8).to_ascii_uppercase();
    (letter != '\0').then(|| letter.to_string().parse()).transpose()
}

/// Makes a matrix with its own copy of the arrays.
///
/// `device` is "cpu", "cuda" or "cuda:N". Null or "auto" means where the arrays are, or for a large
/// matrix on the host a usable GPU. With `ranks`, the arrays hold this rank's rows, and the ranks'
/// rows follow each other. Null means this process alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_create(
    csr: Option<&Csr>,
    device: *const c_char,
    ranks: Option<&Ranks>,
    matrix: Option<&mut *mut Matrix>,
) -> Status {
    let ranks = ranks.map(|ranks| ranks.0.clone()).unwrap_or_default();
    hand_over(matrix, "matrix", |has_place| {
        together(&ranks, || {
            has_place?;
            let csr = required(csr, "csr")?;
            // SAFETY: the caller's promise. The matrix shares nothing with the arrays.
            let assembled = unsafe {
                let choice = text(device, "device")?.unwrap_or("auto").parse()?;
                csr.memory.lend(|arrays| csr.wrap(arrays)?.assemble(choice, &ranks))
            }?;
            Ok(Matrix { current: assembled.into(), value_count: csr.value_count()? })
        })
    })
}

/// Frees a matrix. Its solvers stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_matrix_destroy(matrix: Option<Box<Matrix>>) {
    take_back(matrix);
}

/// Replaces the values by as many, in the order that the matrix was made from. That is much cheaper
/// than a new matrix. A solver keeps the old values until `warpla_solver_update`.
///
/// A null `memory` means the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_update_values(
    matrix: Option<&Matrix>,
    values: *const c_void,
    memory: Option<&Memory>,
) -> Status {
    let shape = (matrix.map_or(0, |matrix| matrix.value_count), 1);
    let memory = memory.copied().unwrap_or_default();
    // SAFETY: the caller's promise. A prepared matrix copies the values.
    change(matrix, |a| unsafe {
        memory.lend(|arrays| {
            a.with_values(arrays.vectors(a.facts().dtype, values, shape, "values")?)
        })
    })
}

/// Tells multigrid and CPR that each node or cell has so many adjacent rows. BSR says so by itself.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_matrix_set_block_size(matrix: Option<&Matrix>, block_size: i32) -> Status {
    change(matrix, |a| a.with_nodes(Some(size(block_size, "block_size")?), None, None))
}

/// Gives multigrid the positions of the nodes, and so the rigid-body modes of an elastic part.
///
/// `points` has a row for each of the `nodes`, and the layout's `count` is their dimension: 2 or 3.
/// They take the place of any near-null space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_set_coordinates(
    matrix: Option<&Matrix>,
    nodes: i64,
    points: *const f64,
    layout: Option<&Layout>,
) -> Status {
    change(matrix, |a| {
        let layout = required(layout, "layout")?;
        let kind = (DType::Float64, size(nodes, "nodes")?);
        // SAFETY: the caller's promise. The matrix copies the table.
        unsafe {
            layout.memory.lend(|arrays| {
                let points = layout.table(arrays, kind, points.cast(), "points")?;
                a.with_nodes(None, Some(&points.into_interleaved()?), None)
            })
        }
    })
}

/// Gives multigrid up to 32 vectors that the matrix nearly annihilates, with an element for each
/// row. They take the place of any coordinates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_set_near_nullspace(
    matrix: Option<&Matrix>,
    vectors: *const f64,
    layout: Option<&Layout>,
) -> Status {
    let layout = layout.copied().unwrap_or_default();
    // SAFETY: the caller's promise. The matrix copies the table.
    change(matrix, |a| unsafe {
        layout.memory.lend(|arrays| {
            let kind = (DType::Float64, a.facts().local_rows.len());
            let vectors = layout.table(arrays, kind, vectors.cast(), "vectors")?;
            a.with_nodes(None, None, Some(&vectors.into_interleaved()?))
        })
    })
}

/// Gives a field split each row's field, counting from 0 whatever the index base. In a saddle point
/// the constraints come last. A null `memory` means the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_set_fields(
    matrix: Option<&Matrix>,
    fields: *const i32,
    memory: Option<&Memory>,
) -> Status {
    let memory = memory.copied().unwrap_or_default();
    change(matrix, |a| {
        let rows = a.facts().local_rows.len();
        // SAFETY: the caller's promise.
        let fields = unsafe {
            memory.lend(|arrays| arrays.array::<i32>(fields.cast(), rows, "fields")?.to_vec())
        }?;
        a.with_fields(&Vectors::new(internal::listed(fields.into_iter().map(f64::from))?, 1))
    })
}

/// y = alpha op(A) x + beta y. With beta = 0, whatever y held is ignored, even NaN.
///
/// `trans` is 'N' or 0 for A, 'T' for its transpose and 'H' for its conjugate transpose. The matrix
/// keeps a transpose until it is changed. x and y have the same layout, and must not overlap.
///
/// For vectors on a GPU the host does not wait, but later work on the layout's stream does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_matrix_multiply(
    matrix: Option<&Matrix>,
    trans: c_char,
    alpha: f64,
    x: *const c_void,
    beta: f64,
    y: *mut c_void,
    layout: Option<&Layout>,
) -> Status {
    let layout = layout.copied().unwrap_or_default();
    let multiply = |a: &erased::Matrix| {
        let a = match transpose(trans)?.unwrap_or_default() {
            Transpose::None => a.clone(),
            other => a.transposed(other == Transpose::Conjugate)?,
        };
        let facts = a.facts();
        // SAFETY: the caller's promise.
        unsafe {
            layout.memory.lend_in_stream_order(|arrays| {
                let x = layout.table(arrays, (facts.dtype, facts.local_columns.len()), x, "x")?;
                let mut y = layout.table(arrays, (facts.dtype, facts.local_rows.len()), y, "y")?;
                require!(!x.overlaps(&y), "x and y overlap: write to another array");
                let x = x.into_interleaved()?;
                y.change(|y| a.multiply_add([alpha, beta].map(Complex64::from), &x, y))
            })
        }
    };
    guarded(|| {
        let a = required(matrix, "matrix")?.current();
        together(&a.ranks(), || multiply(&a))
    })
}
