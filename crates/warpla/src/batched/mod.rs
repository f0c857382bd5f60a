//! Many small dense matrices at once: inverses, solves, Cholesky factors, determinants and condition
//! numbers, and exact inverses modulo a number.

mod cholesky;
mod cpu;
mod cuda;
mod held_rows;
mod job;
mod lanes;
mod layout;
mod magnitude;
mod modular;
mod pipeline;
pub(crate) mod saturation;
mod scaled_factor;
mod scaled_retry;
mod scaling;
mod team;

use std::marker::PhantomData;

use job::{Job, Members};
use layout::Layout;
pub use modular::{Integer, Modular};

use crate::error::require;
use crate::{Array, Device, DeviceChoice, Result, Scalar, View, ViewMut};

/// The status of a matrix that holds NaN or infinity. Mirrors `pivot.cuh`.
///
/// A status of 0 is fine. A positive one means that the matrix is singular, or so nearly that the
/// result would have no correct digit, or that the result overflows.
pub const NOT_FINITE: i32 = -1;
const FINE: i32 = 0;
const SINGULAR: i32 = 1;

/// The largest n, which keeps the index of an element within 32 bits.
const LARGEST: usize = 32_768;
/// For choosing a device, this many multiplications count as one entry of a sparse matrix. A GPU
/// needs about that much more work to repay the transfer of a batch.
const HOST_WORK_PER_ENTRY: usize = 256;

/// Smaller batches on the host stay there. Each matrix gets at most one block, so they would leave
/// most of a GPU idle.
const LEAST_FOR_A_GPU: usize = 64;

/// The shape of a batch of square matrices, each stored row by row, one after the other.
///
/// All arrays of a call are on one device. A call on a GPU's arrays waits for it only if the job is
/// long. A singular or non-finite member gets its own status and NaN as its result, and disturbs no
/// other. One that is only badly scaled is not singular.
///
/// ```
/// use warpla::batched::Batch;
///
/// let mut a = vec![0.0, 2.0, 4.0, 0.0, /* and a singular one: */ 1.0, 1.0, 1.0, 1.0];
/// let mut statuses = vec![0; 2];
/// Batch::new(2, 2).invert_in_place(&mut a, &mut statuses)?;
/// assert_eq!(a[..4], [0.0, 0.25, 0.5, 0.0]);
/// assert!(statuses[0] == 0 && statuses[1] > 0);
/// # Ok::<(), warpla::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Batch<T> {
    count: usize,
    n: usize,
    repeats: usize,
    device: DeviceChoice,
    scalar: PhantomData<T>,
}

impl<T: Scalar> Batch<T> {
    /// Describes a batch of `count` matrices, each `n` x `n`.
    pub fn new(count: usize, n: usize) -> Self {
        Self { count, n, repeats: 1, device: DeviceChoice::Auto, scalar: PhantomData }
    }

    /// Sets where the work runs. Host data streams through a GPU, and may be larger than its
    /// memory.
    pub fn device(self, device: DeviceChoice) -> Self {
        Self { device, ..self }
    }

    /// Where the work runs if the arrays are on `data`.
    pub fn device_for(self, data: Device) -> Result<Device> {
        device_for(self.device, data, (self.count, self.n))
    }

    /// Lets each matrix of a solve serve so many consecutive members, each with its own B, X and status.
    /// Those share its factors.
    pub fn repeated(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// The inverses, by Gauss-Jordan elimination with partial pivoting.
    pub fn invert<'a>(
        self,
        a: impl Into<View<'a, T>>,
        inverses: impl Into<ViewMut<'a, T>>,
        statuses: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (a, inverses, statuses) = (a.into(), inverses.into(), statuses.into());
        self.run(
            Job::Invert,
            Members { a, results: inverses, statuses, ..Members::none(a.device()) },
        )
    }

    /// Overwrites each matrix with its inverse. After an error, the matrices are unchanged.
    ///
    /// This allocates a copy of the batch, unless it is already on the GPU that does the work and
    /// each matrix fits in registers.
    pub fn invert_in_place<'a>(
        self,
        a: impl Into<ViewMut<'a, T>>,
        statuses: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (mut a, mut statuses): (ViewMut<T>, ViewMut<i32>) = (a.into(), statuses.into());
        let place = a.device();
        let is_one_launch = place != Device::CPU
            && self.device_for(place)? == place
            && self.n <= LARGEST
            && Layout::of::<T>(self.n).is_some();
        if is_one_launch {
            let members = Members { results: a, statuses, ..Members::none(place) };
            return self.run(Job::InvertInPlace, members);
        }
        let mut inverses = Array::unfilled(place, a.len())?;
        self.invert(a.view(), inverses.view_mut(), statuses.view_mut())?;
        a.copy_from(inverses.view())
    }

    /// Solves A X = B by LU with partial pivoting. Each B and X is `n` x `columns`, row by row.
    pub fn solve<'a>(
        self,
        a: impl Into<View<'a, T>>,
        columns: usize,
        b: impl Into<View<'a, T>>,
        x: impl Into<ViewMut<'a, T>>,
        statuses: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (a, b, x, statuses) = (a.into(), b.into(), x.into(), statuses.into());
        self.run(
            Job::Solve { columns },
            Members { a, b, results: x, statuses, ..Members::none(a.device()) },
        )
    }

    /// The lower factors L with L Lᴴ = A, from the lower triangle of each A. A positive status is the order
    /// of the first leading minor that is not positive definite to working precision.
    pub fn cholesky<'a>(
        self,
        a: impl Into<View<'a, T>>,
        factors: impl Into<ViewMut<'a, T>>,
        statuses: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (a, factors, statuses) = (a.into(), factors.into(), statuses.into());
        self.run(
            Job::Cholesky,
            Members { a, results: factors, statuses, ..Members::none(a.device()) },
        )
    }

    /// Solves L Lᴴ X = B with those factors. B and X are as for [`solve`](Self::solve), and so is
    /// the status of a solution that would have no correct digit.
    pub fn cholesky_solve<'a>(
        self,
        factors: impl Into<View<'a, T>>,
        columns: usize,
        b: impl Into<View<'a, T>>,
        x: impl Into<ViewMut<'a, T>>,
        statuses: impl Into<ViewMut<'a, i32>>,
    ) -> Result<()> {
        let (a, b, x, statuses) = (factors.into(), b.into(), x.into(), statuses.into());
        self.run(
            Job::CholeskySolve { columns },
            Members { a, b, results: x, statuses, ..Members::none(a.device()) },
        )
    }

    /// The determinants: 0 if singular, and NaN if not finite.
    pub fn determinants<'a>(
        self,
        a: impl Into<View<'a, T>>,
        determinants: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (a, determinants) = (a.into(), determinants.into());
        self.run(
            Job::Determinant,
            Members { a, results: determinants, ..Members::none(a.device()) },
        )
    }

    /// Each determinant as a sign, of magnitude 1 or 0, and the logarithm of its magnitude.
    pub fn log_determinants<'a>(
        self,
        a: impl Into<View<'a, T>>,
        signs: impl Into<ViewMut<'a, T>>,
        logarithms: impl Into<ViewMut<'a, T::Real>>,
    ) -> Result<()> {
        let (a, signs, logarithms) = (a.into(), signs.into(), logarithms.into());
        self.run(
            Job::LogDeterminant,
            Members { a, results: signs, reals: logarithms, ..Members::none(a.device()) },
        )
    }

    /// 1 / (‖A‖₁ ‖A⁻¹‖₁), from the inverse itself: 0 if singular, and NaN if not finite.
    pub fn reciprocal_conditions<'a>(
        self,
        a: impl Into<View<'a, T>>,
        reciprocals: impl Into<ViewMut<'a, T::Real>>,
    ) -> Result<()> {
        let (a, reciprocals) = (a.into(), reciprocals.into());
        self.run(Job::Condition, Members { a, reals: reciprocals, ..Members::none(a.device()) })
    }

    fn run(self, job: Job, members: Members<T>) -> Result<()> {
        let Self { count, n, repeats, .. } = self;
        require_size(n)?;
        let is_solve = matches!(job, Job::Solve { .. } | Job::CholeskySolve { .. });
        require!(
            repeats == 1 || is_solve && repeats > 0,
            "only a solve can repeat its matrices, at least once"
        );
        let count = count.saturating_mul(repeats);
        let mut members = Members { count, n, repeats, ..members }.checked(job)?;
        let data = members.device();
        let device = self.device_for(members.device())?;
        match device.gpu() {
            Some(gpu) if data == Device::CPU && members.bytes() > pipeline::LEAST_BYTES => {
                pipeline::run(gpu, job, members, saturation::chunk_bytes::<T>(gpu, n)?)
            }
            _ if data == device => run_where_it_is(job, members),
            _ => members.through(device, job, &mut job::Unstaged),
        }
    }
}

fn require_size(n: usize) -> Result<()> {
    require!(n <= LARGEST, "the matrices are {n} x {n}, but the limit is {LARGEST} x {LARGEST}");
    Ok(())
}

fn device_for(choice: DeviceChoice, data: Device, (count, n): (usize, usize)) -> Result<Device> {
    let work = count.saturating_mul(n.saturating_pow(3));
    choice.resolve(data, if count < LEAST_FOR_A_GPU { 0 } else { work / HOST_WORK_PER_ENTRY })
}

/// Runs a job on the device that holds its arrays.
fn run_where_it_is<T: Scalar>(job: Job, members: Members<T>) -> Result<()> {
    match members.device().gpu() {
        Some(gpu) => cuda::run(gpu, job, members),
        None => cpu::run(job, members),
    }
}
