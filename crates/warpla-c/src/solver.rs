//! Solvers.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, TryLockError};

use warpla::distributed::Ranks;
use warpla::erased::{self, System};
use warpla::{Config, Device, Error, Report, Result};

use crate::arguments::{Choice, hand_over, require, required, take_back, text};
use crate::layout::Layout;
use crate::matrix::{Matrix, transpose};
use crate::memory::Arrays;
use crate::outcome::Outcome;
use crate::status::{Status, c_string, callback_result, guarded, together};

/// A matrix with its preconditioner and workspace, set up once for any number of solves. It serves
/// one call at a time, and refuses any other meanwhile.
pub struct Solver(Mutex<State>);

struct State {
    inner: erased::Solver,
    config: Config,
    ranks: Ranks,
    device: Device,
    /// This rank's.
    rows: usize,
    /// That of the latest solve.
    report: Option<Report>,
    /// What `warpla_solver_describe` has given last.
    text: CString,
}

/// What one solve takes besides b and x. A null pointer, or zeros throughout, solves for one vector
/// on the host, from zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SolveOptions {
    /// How b, x and `x0` are stored.
    pub layout: Layout,
    /// The starting guess, or null for zero. It may be x.
    pub x0: *const c_void,
    /// Gets the iteration and the estimate of the relative residual, and returns nonzero to stop. It
    /// may skip steps, and may be null.
    pub callback:
        Option<unsafe extern "C" fn(context: *mut c_void, iteration: i64, estimate: f64) -> i32>,
    /// Is called after every step, once x holds the iterate, and returns nonzero for a failure. It
    /// needs a single right-hand side, slows the solve, and may be null.
    pub observer: Option<unsafe extern "C" fn(context: *mut c_void) -> i32>,
    /// What those two get.
    pub context: *mut c_void,
    /// 'N' solves with A, 'T' with its transpose and 'H' with its conjugate transpose. With 0, the
    /// configuration decides.
    pub trans: c_char,
    /// Whether a solve that misses its tolerance gives its last iterate, and not its best. Inner
    /// iterations and truncated Newton methods want that.
    pub last_iterate: bool,
}

impl Default for SolveOptions {
    fn default() -> Self {
        Self {
            layout: Layout::default(),
            x0: null(),
            callback: None,
            observer: None,
            context: null_mut(),
            trans: 0,
            last_iterate: false,
        }
    }
}

/// What a solver can tell of itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Description {
    /// What has been built, as an indented tree for people to read.
    Tree = 1,
    /// The same as JSON.
    Summary = 2,
    /// The report on the latest solve as JSON, with the keys of `warpla solve --json`. Its "config"
    /// makes a solver that runs the same again, with no search.
    Report = 3,
}

impl Choice for Description {
    const NAME: &str = "warpla_description";
    const ALL: &[Self] = &[Self::Tree, Self::Summary, Self::Report];
    const FIRST: i32 = 1;
}

impl State {
    /// # Safety
    /// The pointers must be null, or be to vectors of the layout among the `arrays`. The options'
    /// functions must take their context.
    unsafe fn attempt(
        &mut self,
        arrays: Arrays,
        (b, x): (*const c_void, *mut c_void),
        options: &SolveOptions,
    ) -> Result<Report> {
        let SolveOptions { layout, x0, callback, observer, context, trans, last_iterate } =
            *options;
        let kind = (self.inner.dtype(), self.rows);
        // SAFETY: the caller's promise. The solver copies b and x0 before anything is written to x.
        let table = |start, name| unsafe { layout.table(arrays, kind, start, name) };
        let b = table(b, "b")?.into_interleaved()?;
        let mut x = table(x, "x")?;
        let x0 = (!x0.is_null()).then(|| table(x0, "x0")?.into_interleaved()).transpose()?;
        // A rank without rows may have no address to give for its part of the guess.
        let is_guessed = self.ranks.gather(&[u8::from(x0.is_some())])?.contains(&1);
        let x0 = x0.as_ref().or((is_guessed && self.rows == 0).then_some(&b));

        let trans = transpose(trans)?.unwrap_or(self.config.trans);
        let mut controls = self.config.controls().trans(trans).last_iterate(last_iterate);
        if let Some(callback) = callback {
            // SAFETY: the caller's promise.
            controls = controls.callback(move |iteration, estimate| unsafe {
                callback(context, iteration as i64, estimate) != 0
            });
        }
        if let Some(observer) = observer {
            let refusal = || Error::InvalidInput("an observer needs a single vector".into());
            let x = x.single().ok_or_else(refusal)?;
            controls = controls.observer(move |iterate| {
                x.bytes_mut().copy_from(iterate)?;
                x.device().synchronize()?;
                // SAFETY: the caller's promise.
                callback_result("the observer", unsafe { observer(context) })
            });
        }
        let (solution, report) = self.inner.attempt(&b, x0, controls)?;
        x.copy_from(&solution).map(|()| report)
    }

    fn describe(&mut self, what: Description) -> Result<String> {
        let missing = |what: &str| Error::InvalidInput(format!("the solver has {what}"));
        let mut summary = || self.inner.summary().ok_or_else(|| missing("not been set up"));
        Ok(match what {
            Description::Tree => summary()?.to_string(),
            Description::Summary => summary()?.to_json().to_string(),
            Description::Report => {
                let report = self.report.as_ref();
                report.ok_or_else(|| missing("no solve to report on"))?.to_json().to_string()
            }
        })
    }
}

/// The body of a function that uses a solver.
fn using(solver: Option<&Solver>, work: impl FnOnce(&mut State) -> Result<()>) -> Status {
    guarded(|| match required(solver, "solver")?.0.try_lock() {
        Ok(mut state) => work(&mut state),
        Err(TryLockError::Poisoned(state)) => work(&mut state.into_inner()),
        Err(TryLockError::WouldBlock) => Err(Error::InvalidInput(
            "the solver is in use, by another thread or by the solve that has called back".into(),
        )),
    })
}

/// Sets up a solver for the matrix as it is now, on its device.
///
/// `config` is the JSON that `warpla solve --config` reads, such as
/// `{"method": "cg", "preconditioner": {"type": "ilu", "levels": 1}, "rtol": 1e-10}`. What it leaves
/// out is chosen automatically, and so is everything if it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_solver_create(
    matrix: Option<&Matrix>,
    config: *const c_char,
    solver: Option<&mut *mut Solver>,
) -> Status {
    hand_over(solver, "solver", |has_place| {
        let a = required(matrix, "matrix")?.current();
        let ranks = a.ranks();
        let device = a.facts().device;
        let rows = a.facts().local_rows.len();
        together(&a.ranks(), || {
            has_place?;
            // SAFETY: the caller's promise.
            let config: Config = unsafe { text(config, "config") }?.unwrap_or("{}").parse()?;
            let mut inner = erased::Solver::new(System::Matrix(a), config.clone(), None)?;
            inner.set_up()?;
            let text = CString::default();
            Ok(Solver(State { inner, config, ranks, device, rows, report: None, text }.into()))
        })
    })
}

/// Frees a solver.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_solver_destroy(solver: Option<Box<Solver>>) {
    take_back(solver);
}

/// Takes the present values of a matrix with the same pattern and scalar type, as in a Newton or time
/// step. With `refactor` the preconditioner follows, and otherwise it stays as it is. After an error
/// nothing has changed.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_solver_update(
    solver: Option<&Solver>,
    matrix: Option<&Matrix>,
    refactor: bool,
) -> Status {
    using(solver, |state| {
        together(&state.ranks, || {
            let a = required(matrix, "matrix")?.current();
            let own = state.inner.dtype();
            let new = a.facts().dtype;
            require!(new == own, "the new matrix is {new}, but the solver is {own}");
            state.inner.update(&a.to_device(state.device)?, refactor)
        })
    })
}

/// Replaces the configuration's limits for later solves: |b - A x| <= max(rtol |b|, atol), within
/// `maxiter` steps. A negative number leaves that one as it is.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_solver_set_tolerances(
    solver: Option<&Solver>,
    rtol: f64,
    atol: f64,
    maxiter: i64,
) -> Status {
    using(solver, |State { config, .. }| {
        require!(rtol.is_finite(), "rtol must be finite, not {rtol}");
        require!(atol.is_finite(), "atol must be finite, not {atol}");
        let given = |tolerance: f64| (tolerance >= 0.0).then_some(tolerance);
        config.rtol = given(rtol).or(config.rtol);
        config.atol = given(atol).unwrap_or(config.atol);
        config.maxiter = usize::try_from(maxiter).ok().or(config.maxiter);
        Ok(())
    })
}

/// Solves A x = b. The vectors have the matrix's scalar type, and x may be b.
///
/// With `WARPLA_STATUS_NOT_CONVERGED`, x is the best iterate. After any other failure, `result` is as
/// it was, and so is x unless there is an observer. `options` and `result` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_solver_solve(
    solver: Option<&Solver>,
    b: *const c_void,
    x: *mut c_void,
    options: Option<&SolveOptions>,
    result: Option<&mut MaybeUninit<Outcome>>,
) -> Status {
    let options = options.copied().unwrap_or_default();
    using(solver, |state| {
        state.report = None;
        // SAFETY: the caller's promise.
        let report = together(&state.ranks.clone(), || unsafe {
            options.layout.memory.lend(|arrays| state.attempt(arrays, (b, x), &options))
        })?;
        let report = &*state.report.insert(report);
        if let Some(result) = result {
            result.write(report.into());
        }
        report.failure().map_or(Ok(()), |failure| Err(Error::NotConverged(failure)))
    })
}

/// Gives the text that a `warpla_description` names. It is valid until this is called again for the
/// solver. Other ranks take no part in it.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_solver_describe(
    solver: Option<&Solver>,
    what: i32,
    text: Option<&mut *const c_char>,
) -> Status {
    using(solver, |state| {
        let text = required(text, "text")?;
        state.text = c_string(state.describe(Description::decode(what, "what")?)?);
        *text = state.text.as_ptr();
        Ok(())
    })
}
