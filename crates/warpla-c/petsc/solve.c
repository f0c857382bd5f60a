// One solve of a KSP. python/warpla/petsc/ does the same for petsc4py.
//
// warpla iterates until its own tests pass at PETSc's tolerance, and then the KSP's convergence
// test judges the true residual. If that asks for more, as a program's own test may, warpla goes on
// to a tenth of the residual.
#include <petsc/private/kspimpl.h>

#include "plugin.h"

// What the parts of a solve share.
typedef struct {
  KSP ksp;
  Mirror* mirror;
  PetscReal b_norm;
  // warpla's iterate. It is in none of PETSc's vectors, so that the monitors may use them all.
  PetscScalar* iterate;
  PetscInt rows;
  // Whether any rank has a monitor. All ranks then compute the residual that it gets.
  PetscBool is_monitored;
  // The steps that the monitors have seen, and the error that one of them has raised.
  PetscInt monitored;
  PetscErrorCode error;
} Solve;

// The norm of b - A x, for the KSP's present solution.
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
  Mat A;
  MatNullSpace null_space;
  PetscScalar* elements;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall((ksp->transpose_solve ? MatGetTransposeNullSpace : MatGetNullSpace)(A, &null_space));
  const Vec target = null_space ? ksp->work[0] : ksp->vec_sol;
  PetscCall(VecGetArrayWrite(target, &elements));
  PetscCall(PetscArraycpy(elements, solve->iterate, solve->rows));
  PetscCall(VecRestoreArrayWrite(target, &elements));
  if (null_space) {
    PetscCall(VecAXPY(target, -1, ksp->vec_sol));
    PetscCall(MatNullSpaceRemove(null_space, target));
    PetscCall(VecAXPY(ksp->vec_sol, 1, target));
  }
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

// Lets warpla take the steps that are left, until the residual's norm is at most `target`.
static PetscErrorCode Iterate(Solve* solve, PetscReal target, warpla_status* status,
                              warpla_result* result) {
  const KSP ksp = solve->ksp;
  const MPI_Comm comm = PetscObjectComm((PetscObject)ksp);
  const warpla_solver* solver = solve->mirror->solver;
  const PetscInt earlier_steps = ksp->its;
  const PetscScalar* b;
  const warpla_solve_options options = {
      .x0 = ksp->guess_zero && earlier_steps == 0 ? NULL : solve->iterate,
      .observer = solve->is_monitored ? Observe : NULL,
      .context = solve,
      .trans = ksp->transpose_solve ? 'T' : 'N',
      .last_iterate = true,
  };

  PetscFunctionBegin;
  WarplaCall(comm, warpla_solver_set_tolerances(solver, 0, target, ksp->max_it - earlier_steps));
  PetscCall(VecGetArrayRead(ksp->vec_rhs, &b));
  *status = warpla_solver_solve(solver, b, solve->iterate, &options, result);
  PetscCall(VecRestoreArrayRead(ksp->vec_rhs, &b));
  PetscCall(solve->error);
  if (*status != WARPLA_STATUS_OK) PetscCall(MirrorExplainFailure(solve->mirror, ksp, *status));
  if (*status != WARPLA_STATUS_OK && *status != WARPLA_STATUS_NOT_CONVERGED) {
    PetscFunctionReturn(PETSC_SUCCESS);
  }

  PetscCall(TakeIterate(solve));
  ksp->its = earlier_steps + (PetscInt)result->iterations;
  ksp->rnorm = (PetscReal)result->residual * solve->b_norm;
  for (int64_t step = 1; step < result->iterations; step++) {
    PetscCall(KSPLogResidualHistory(ksp, (PetscReal)result->history[step] * solve->b_norm));
  }
  if (result->iterations > 0) PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
  if (solve->monitored < ksp->its) PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
  solve->monitored = ksp->its;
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

// Tells the monitors and the convergence test of the starting guess. The test's reason stands only
// if it is a failure, because a guess must pass warpla's tests of the rows too.
static PetscErrorCode Start(Solve* solve) {
  const KSP ksp = solve->ksp;

  PetscFunctionBegin;
  solve->is_monitored = (PetscBool)(ksp->numbermonitors > 0);
  PetscCall(OnAnyRank((PetscObject)ksp, &solve->is_monitored));
  PetscCall(VecNorm(ksp->vec_rhs, NORM_2, &solve->b_norm));
  ksp->rnorm = solve->b_norm;
  if (!ksp->guess_zero) PetscCall(ResidualNorm(ksp, &ksp->rnorm));
  PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
  PetscCall(KSPMonitor(ksp, 0, ksp->rnorm));
  if (PetscIsInfOrNanReal(ksp->rnorm)) {
    PetscCall(GiveUp(ksp, WARPLA_STATUS_NOT_FINITE));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  // PETSc's default test replaces this, for example to be relative to the first residual.
  ksp->ttol = PetscMax(ksp->rtol * solve->b_norm, ksp->abstol);
  PetscCall((*ksp->converged)(ksp, 0, ksp->rnorm, &ksp->reason, ksp->cnvP));
  if (ksp->reason > 0) ksp->reason = KSP_CONVERGED_ITERATING;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Converge(Solve* solve) {
  const KSP ksp = solve->ksp;
  PetscBool has_passed = PETSC_FALSE;
  warpla_status status;
  warpla_result result;

  PetscFunctionBegin;
  for (PetscReal target = ksp->ttol; !ksp->reason; target = ksp->rnorm / 10) {
    PetscCall(Iterate(solve, target, &status, &result));
    if (status != WARPLA_STATUS_OK && status != WARPLA_STATUS_NOT_CONVERGED) {
      PetscCall(GiveUp(ksp, status));
      break;
    }
    PetscCall((*ksp->converged)(ksp, ksp->its, ksp->rnorm, &ksp->reason, ksp->cnvP));
    if (status == WARPLA_STATUS_OK) {
      has_passed = PETSC_TRUE;
      if (!ksp->reason && ksp->rnorm == 0) ksp->reason = KSP_CONVERGED_HAPPY_BREAKDOWN;
      continue;
    }
    // A small norm is no success while warpla knows of unsolved rows.
    const PetscBool is_premature =
        (PetscBool)(!has_passed && ksp->reason > 0 && ksp->reason != KSP_CONVERGED_ITS);
    if (!ksp->reason || is_premature) ksp->reason = ReasonOfFailure(result.reason);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode KSPSolve_Warpla(KSP ksp) {
  Solve solve = {.ksp = ksp, .mirror = (Mirror*)ksp->data};
  const PetscScalar* guess;

  PetscFunctionBegin;
  ksp->its = 0;
  PetscCall(MirrorFollow(solve.mirror, ksp));
  if (!solve.mirror->solver) {
    PetscCall(GiveUp(ksp, solve.mirror->failure));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(PetscFree(solve.mirror->message));
  PetscCall(Start(&solve));
  if (ksp->reason) PetscFunctionReturn(PETSC_SUCCESS);

  PetscCall(VecGetLocalSize(ksp->vec_sol, &solve.rows));
  PetscCall(PetscMalloc1(solve.rows, &solve.iterate));
  PetscCall(VecGetArrayRead(ksp->vec_sol, &guess));
  PetscCall(PetscArraycpy(solve.iterate, guess, solve.rows));
  PetscCall(VecRestoreArrayRead(ksp->vec_sol, &guess));
  const PetscErrorCode error = Converge(&solve);
  PetscCall(PetscFree(solve.iterate));
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}
