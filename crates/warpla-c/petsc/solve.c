// One solve of a KSP. python/warpla/petsc/ does the same for petsc4py.
//
// warpla iterates until its own tests pass at PETSc's tolerance, and then the KSP's convergence
// test judges the true residual. If that asks for more, as a program's own test may, warpla goes on
// to a tenth of the residual.
#include <petsc/private/kspimpl.h>

#include "plugin.h"

static const char WRONG_NULL_SPACE[] =
    "x misses the tolerance once the null space is removed from it: the matrix does not annihilate "
    "the vectors of MatSetNullSpace, or not accurately enough";
static const char NO_TRANSPOSE_NULL_SPACE[] =
    "If b is inconsistent, PETSc can project it: give the null space to both MatSetNullSpace and "
    "MatSetTransposeNullSpace, or mark a symmetric matrix with MAT_SYMMETRIC";

// What the parts of a solve share.
typedef struct {
  KSP ksp;
  Mirror* mirror;
  MatNullSpace null_space;
  PetscReal first_norm;
  // warpla's right-hand side. It is b, unless warpla solves for a correction to `origin`.
  Vec side;
  PetscReal side_norm;
  Vec origin;
  // The norm at which a correction has reached rounding, whatever the KSP's test says.
  PetscReal floor;
  // warpla's iterate. It is in none of PETSc's vectors, so that the monitors may use them all.
  PetscScalar* iterate;
  PetscInt rows;
  // Whether any rank has a monitor. All ranks then compute the residual that it gets.
  PetscBool is_monitored;
  // The steps that the monitors have seen, and the error that one of them has raised.
  PetscInt monitored;
  PetscErrorCode error;
} Solve;

// How a run of warpla has ended.
typedef struct {
  warpla_status status;
  warpla_reason reason;
  // Whether the iterate has passed warpla's tests, but fails them without the null space.
  PetscBool is_spoilt;
} Outcome;

// The norm of b - A x, for the KSP's present solution. The residual stays in the work vector.
static PetscErrorCode ResidualNorm(KSP ksp, PetscReal* norm) {
  const Vec residual = ksp->work[0];
  Mat A;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall(KSP_MatMult(ksp, A, ksp->vec_sol, residual));
  PetscCall(VecAYPX(residual, -1, ksp->vec_rhs));
  PetscCall(VecNorm(residual, NORM_2, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Makes the iterate the KSP's solution. As with PETSc's own methods, that changes only by what is
// orthogonal to the null space.
static PetscErrorCode TakeIterate(const Solve* solve) {
  const KSP ksp = solve->ksp;
  const Vec target = solve->null_space ? ksp->work[0] : ksp->vec_sol;
  PetscScalar* elements;

  PetscFunctionBegin;
  PetscCall(VecGetArrayWrite(target, &elements));
  PetscCall(PetscArraycpy(elements, solve->iterate, solve->rows));
  PetscCall(VecRestoreArrayWrite(target, &elements));
  if (solve->origin) PetscCall(VecAXPY(target, 1, solve->origin));
  if (solve->null_space) {
    PetscCall(VecAXPY(target, -1, ksp->vec_sol));
    PetscCall(MatNullSpaceRemove(solve->null_space, target));
    PetscCall(VecAXPY(ksp->vec_sol, 1, target));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Makes the KSP's solution the iterate.
static PetscErrorCode GiveIterate(const Solve* solve) {
  const KSP ksp = solve->ksp;
  const Vec source = solve->origin ? ksp->work[0] : ksp->vec_sol;
  const PetscScalar* elements;

  PetscFunctionBegin;
  if (solve->origin) PetscCall(VecWAXPY(source, -1, solve->origin, ksp->vec_sol));
  PetscCall(VecGetArrayRead(source, &elements));
  PetscCall(PetscArraycpy(solve->iterate, elements, solve->rows));
  PetscCall(VecRestoreArrayRead(source, &elements));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Shows the monitors one more step, with its iterate and its true residual.
static PetscErrorCode MonitorStep(Solve* solve) {
  const KSP ksp = solve->ksp;

  PetscFunctionBegin;
  ksp->its = ++solve->monitored;
  PetscCall(TakeIterate(solve));
  PetscCall(ResidualNorm(ksp, &ksp->rnorm));
  PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static int32_t Observe(void* context) {
  Solve* solve = (Solve*)context;
  solve->error = MonitorStep(solve);
  return (int32_t)solve->error;
}

static PetscBool HasIterate(warpla_status status) {
  return (PetscBool)(status == WARPLA_STATUS_OK || status == WARPLA_STATUS_NOT_CONVERGED);
}

// Lets warpla go on from the KSP's solution, until the residual's norm is at most `target`.
static PetscErrorCode Run(Solve* solve, PetscReal target, PetscInt steps, warpla_status* status,
                          warpla_result* result) {
  const KSP ksp = solve->ksp;
  const MPI_Comm comm = PetscObjectComm((PetscObject)ksp);
  const warpla_solver* solver = solve->mirror->solver;
  const PetscScalar* b;
  const warpla_solve_options options = {
      .x0 = ksp->guess_zero && ksp->its == 0 ? NULL : solve->iterate,
      .observer = solve->is_monitored ? Observe : NULL,
      .context = solve,
      .trans = ksp->transpose_solve ? 'T' : 'N',
      .last_iterate = true,
  };

  PetscFunctionBegin;
  PetscCall(GiveIterate(solve));
  WarplaCall(comm, warpla_solver_set_tolerances(solver, 0, target, steps));
  PetscCall(VecGetArrayRead(solve->side, &b));
  *status = warpla_solver_solve(solver, b, solve->iterate, &options, result);
  PetscCall(VecRestoreArrayRead(solve->side, &b));
  PetscCall(solve->error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Takes the steps that are left towards `aim`. The KSP's solution then has to meet `target`.
static PetscErrorCode Iterate(Solve* solve, PetscReal aim, PetscReal target, Outcome* outcome) {
  const KSP ksp = solve->ksp;
  const PetscInt earlier_steps = ksp->its;
  warpla_status status;
  warpla_result result;

  PetscFunctionBegin;
  PetscCall(Run(solve, aim, ksp->max_it - earlier_steps, &status, &result));
  *outcome = (Outcome){.status = status};
  if (status != WARPLA_STATUS_OK) PetscCall(MirrorExplainFailure(solve->mirror, ksp, status));
  if (!HasIterate(status)) PetscFunctionReturn(PETSC_SUCCESS);

  PetscCall(TakeIterate(solve));
  outcome->reason = result.reason;
  ksp->its = earlier_steps + (PetscInt)result.iterations;
  for (int64_t step = 1; step < result.iterations; step++) {
    PetscCall(KSPLogResidualHistory(ksp, (PetscReal)result.history[step] * solve->side_norm));
  }
  if (solve->null_space) {
    // Removing the null space has changed x, so warpla tests it again, without a step.
    PetscCall(Run(solve, target, 0, &outcome->status, &result));
    if (!HasIterate(outcome->status)) {
      PetscCall(MirrorExplainFailure(solve->mirror, ksp, outcome->status));
      PetscFunctionReturn(PETSC_SUCCESS);
    }
    outcome->is_spoilt = (PetscBool)(status == WARPLA_STATUS_OK && outcome->status != status);
    if (outcome->status == WARPLA_STATUS_OK) PetscCall(PetscFree(solve->mirror->message));
  }
  ksp->rnorm = (PetscReal)result.residual * solve->side_norm;
  if (ksp->its > earlier_steps) PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
  if (solve->monitored < ksp->its) PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
  solve->monitored = ksp->its;
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Iterates until the KSP's solution meets `target`, or cannot.
static PetscErrorCode Reach(Solve* solve, PetscReal target, Outcome* outcome) {
  PetscFunctionBegin;
  PetscCall(Iterate(solve, target, target, outcome));
  if (!outcome->is_spoilt) PetscFunctionReturn(PETSC_SUCCESS);
  // An iterate that has only just passed may fail by rounding, so it gets one chance with a margin.
  PetscCall(Iterate(solve, target / 10, target, outcome));
  if (outcome->status == WARPLA_STATUS_NOT_CONVERGED && outcome->reason != WARPLA_REASON_MAXITER) {
    outcome->is_spoilt = PETSC_TRUE;
    PetscCall(MirrorKeepMessage(solve->mirror, solve->ksp, WRONG_NULL_SPACE));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static KSPConvergedReason ReasonOfFailure(warpla_reason reason) {
  switch (reason) {
    case WARPLA_REASON_MAXITER: return KSP_DIVERGED_ITS;
    case WARPLA_REASON_DIVERGENCE: return KSP_DIVERGED_DTOL;
    default: return KSP_DIVERGED_BREAKDOWN;
  }
}

// Ends a solve that has no iterate. PETSc's own methods leave infinity in x then, so that a program
// that ignores the reason cannot take x for a solution.
static PetscErrorCode GiveUp(KSP ksp, warpla_status status) {
  PetscFunctionBegin;
  ksp->reason = status == WARPLA_STATUS_NOT_FINITE ? KSP_DIVERGED_NANORINF : KSP_DIVERGED_PC_FAILED;
  PetscCall(VecSet(ksp->vec_sol, INFINITY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Sets the reason by the KSP's convergence test. With the norm type NONE there is none to ask.
static PetscErrorCode Test(const Solve* solve, PetscBool has_passed) {
  const KSP ksp = solve->ksp;

  PetscFunctionBegin;
  if (ksp->normtype == KSP_NORM_NONE) {
    if (ksp->its >= ksp->max_it) ksp->reason = KSP_CONVERGED_ITS;
    if (has_passed) ksp->reason = KSP_CONVERGED_RTOL;
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall((*ksp->converged)(ksp, ksp->its, ksp->rnorm, &ksp->reason, ksp->cnvP));
  // PETSc compares with b, which the residual of a guess far exceeds in a row with a penalty.
  if (ksp->reason == KSP_DIVERGED_DTOL && ksp->rnorm / ksp->divtol <= solve->first_norm) {
    ksp->reason = KSP_CONVERGED_ITERATING;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Finds the norm below which the residual in `side` is only the rounding of x. The rows are
// divided by their diagonal entries, so that a large one cannot hide the others.
static PetscErrorCode FindFloor(Solve* solve) {
  const KSP ksp = solve->ksp;
  Mat A;
  PetscScalar* scaled;
  const PetscScalar* residual;
  PetscReal scaled_norm;
  PetscReal x_norm;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall(MatGetDiagonal(A, ksp->work[0]));
  PetscCall(VecGetArray(ksp->work[0], &scaled));
  PetscCall(VecGetArrayRead(solve->side, &residual));
  for (PetscInt i = 0; i < solve->rows; i++) {
    scaled[i] = residual[i] / (scaled[i] == 0 ? 1 : scaled[i]);
  }
  PetscCall(VecRestoreArrayRead(solve->side, &residual));
  PetscCall(VecRestoreArray(ksp->work[0], &scaled));
  PetscCall(VecNorm(ksp->work[0], NORM_2, &scaled_norm));
  PetscCall(VecNorm(ksp->vec_sol, NORM_2, &x_norm));
  if (scaled_norm > 0) {
    solve->floor = 8 * PETSC_MACHINE_EPSILON * x_norm / scaled_norm * solve->side_norm;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

// warpla answers b = 0 with x = 0. But a singular matrix has other solutions, and PETSc's methods
// find one near the guess. So warpla gets the guess's residual, and solves for the correction.
static PetscErrorCode StartCorrection(Solve* solve) {
  const KSP ksp = solve->ksp;

  PetscFunctionBegin;
  PetscCall(VecDuplicate(ksp->vec_sol, &solve->origin));
  PetscCall(VecCopy(ksp->vec_sol, solve->origin));
  PetscCall(VecDestroy(&solve->side));
  PetscCall(VecDuplicate(ksp->vec_rhs, &solve->side));
  PetscCall(VecCopy(ksp->work[0], solve->side));
  solve->side_norm = solve->first_norm;
  PetscCall(FindFloor(solve));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Tells the monitors and the convergence test of the starting guess. The test's reason stands only
// if it is a failure, because a guess must pass warpla's tests of the rows too.
static PetscErrorCode Start(Solve* solve) {
  const KSP ksp = solve->ksp;

  PetscFunctionBegin;
  solve->is_monitored = (PetscBool)(ksp->numbermonitors > 0);
  PetscCall(OnAnyRank((PetscObject)ksp, &solve->is_monitored));
  PetscCall(VecNorm(solve->side, NORM_2, &solve->side_norm));
  ksp->rnorm = solve->side_norm;
  if (!ksp->guess_zero) PetscCall(ResidualNorm(ksp, &ksp->rnorm));
  solve->first_norm = ksp->rnorm;
  const PetscBool is_finite = (PetscBool)!PetscIsInfOrNanReal(ksp->rnorm);
  if (is_finite && solve->side_norm == 0 && !ksp->guess_zero) PetscCall(StartCorrection(solve));
  PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
  PetscCall(KSPMonitor(ksp, 0, ksp->rnorm));
  if (!is_finite) {
    PetscCall(GiveUp(ksp, WARPLA_STATUS_NOT_FINITE));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  // PETSc's default test replaces this, for example to be relative to the first residual.
  ksp->ttol = PetscMax(ksp->rtol * solve->side_norm, ksp->abstol);
  PetscCall(Test(solve, PETSC_FALSE));
  if (ksp->reason > 0) ksp->reason = KSP_CONVERGED_ITERATING;
  if (!ksp->reason && solve->origin && ksp->rnorm <= solve->floor) ksp->reason = KSP_CONVERGED_ATOL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

// PETSc projects b only if it has the other null space too, which programs often leave out.
static PetscErrorCode AdviseOnNullSpaces(const Solve* solve) {
  const KSP ksp = solve->ksp;
  Mat A;
  MatNullSpace other;
  char message[2048];

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall((ksp->transpose_solve ? MatGetNullSpace : MatGetTransposeNullSpace)(A, &other));
  if (!solve->null_space || other) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscSNPrintf(message, sizeof message, "%s\n%s", solve->mirror->message,
                          NO_TRANSPOSE_NULL_SPACE));
  PetscCall(MirrorKeepMessage(solve->mirror, ksp, message));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Converge(Solve* solve) {
  const KSP ksp = solve->ksp;
  PetscBool has_passed = PETSC_FALSE;
  Outcome outcome;

  PetscFunctionBegin;
  PetscCall(Start(solve));
  for (PetscReal target = ksp->ttol; !ksp->reason; target = ksp->rnorm / 10) {
    PetscCall(Reach(solve, PetscMax(target, solve->floor), &outcome));
    if (!HasIterate(outcome.status)) {
      PetscCall(GiveUp(ksp, outcome.status));
      break;
    }
    PetscCall(Test(solve, (PetscBool)(outcome.status == WARPLA_STATUS_OK)));
    if (outcome.status == WARPLA_STATUS_OK) {
      has_passed = PETSC_TRUE;
      if (!ksp->reason && ksp->rnorm == 0) ksp->reason = KSP_CONVERGED_HAPPY_BREAKDOWN;
      if (!ksp->reason && target <= solve->floor) ksp->reason = KSP_CONVERGED_ATOL;
      continue;
    }
    // A small norm is no success while warpla knows of unsolved rows.
    const PetscBool is_premature =
        (PetscBool)(!has_passed && ksp->reason > 0 && ksp->reason != KSP_CONVERGED_ITS);
    if (!ksp->reason || is_premature) ksp->reason = ReasonOfFailure(outcome.reason);
    if (ksp->reason < 0 && !outcome.is_spoilt) PetscCall(AdviseOnNullSpaces(solve));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode KSPSolve_Warpla(KSP ksp) {
  Solve solve = {.ksp = ksp, .mirror = (Mirror*)ksp->data, .side = ksp->vec_rhs};
  Mat A;

  PetscFunctionBegin;
  ksp->its = 0;
  ksp->reason = KSP_CONVERGED_ITERATING;
  PetscCall(StandInFollow(ksp));
  PetscCall(MirrorFollow(solve.mirror, ksp));
  if (!solve.mirror->solver) {
    PetscCall(GiveUp(ksp, solve.mirror->failure));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(PetscFree(solve.mirror->message));
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall(
      (ksp->transpose_solve ? MatGetTransposeNullSpace : MatGetNullSpace)(A, &solve.null_space));
  PetscCall(VecGetLocalSize(ksp->vec_sol, &solve.rows));
  PetscCall(PetscMalloc1(solve.rows, &solve.iterate));
  PetscCall(PetscObjectReference((PetscObject)solve.side));
  const PetscErrorCode error = Converge(&solve);
  PetscCall(PetscFree(solve.iterate));
  PetscCall(VecDestroy(&solve.side));
  PetscCall(VecDestroy(&solve.origin));
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}
