// Keeping warpla's matrix and solver in step with a KSP's operator.
#include <warpla_mpi.h>

#include "plugin.h"

// What warpla's multigrid can take. The vectors only speed it up, so any others are left out.
enum { MOST_NEAR_NULL_VECTORS = 32 };

// Column `column` of a column-major table becomes this rank's part of a real vector.
static PetscErrorCode CopyColumn(Vec vector, PetscInt column, double* table) {
  PetscInt rows;
  const PetscScalar* elements;
  PetscBool is_real = PETSC_TRUE;

  PetscFunctionBegin;
  PetscCall(VecGetLocalSize(vector, &rows));
  PetscCall(VecGetArrayRead(vector, &elements));
  for (PetscInt i = 0; i < rows; i++) {
    table[(size_t)column * rows + i] = PetscRealPart(elements[i]);
    if (PetscImaginaryPart(elements[i]) != 0) is_real = PETSC_FALSE;
  }
  PetscCall(VecRestoreArrayRead(vector, &elements));
  PetscCheck(is_real, PETSC_COMM_SELF, PETSC_ERR_SUP, "warpla needs a real near-null space");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GiveNearNullSpace(Mirror* mirror, MPI_Comm comm, MatNullSpace space) {
  const PetscInt rows = mirror->pattern.count;
  PetscBool has_constant;
  PetscInt count;
  const Vec* vectors;
  double* table;

  PetscFunctionBegin;
  PetscCall(MatNullSpaceGetVecs(space, &has_constant, &count, &vectors));
  count = PetscMin(count, MOST_NEAR_NULL_VECTORS - (has_constant ? 1 : 0));
  const warpla_layout layout = {.count = (int32_t)count + (has_constant ? 1 : 0),
                                .order = WARPLA_ORDER_COLUMN_MAJOR};
  if (layout.count == 0) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscMalloc1((size_t)layout.count * rows, &table));
  for (PetscInt k = 0; k < count; k++) PetscCall(CopyColumn(vectors[k], k, table));
  for (PetscInt i = 0; has_constant && i < rows; i++) table[(size_t)count * rows + i] = 1;
  const warpla_status status = warpla_matrix_set_near_nullspace(mirror->matrix, table, &layout);
  PetscCall(PetscFree(table));
  WarplaCall(comm, status);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode JudgeSetUp(Mirror* mirror, KSP ksp, warpla_status status) {
  PetscFunctionBegin;
  if (status == WARPLA_STATUS_OK) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MirrorExplainFailure(mirror, ksp, status));
  warpla_solver_destroy(mirror->solver);
  mirror->solver = NULL;
  mirror->failure = status;
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Makes a new matrix and solver of the rows that have just been read.
static PetscErrorCode Build(Mirror* mirror, KSP ksp, MatNullSpace near_null_space) {
  const MPI_Comm comm = PetscObjectComm((PetscObject)ksp);
  PetscMPIInt size;

  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp, "warpla sets up anew\n"));
  warpla_solver_destroy(mirror->solver);
  warpla_matrix_destroy(mirror->matrix);
  mirror->solver = NULL;
  mirror->matrix = NULL;
  PetscCallMPI(MPI_Comm_size(comm, &size));
  if (size > 1 && !mirror->ranks) WarplaCall(comm, warpla_ranks_from_mpi(comm, &mirror->ranks));
  PetscCall(RowsToMatrix(&mirror->pattern, comm, mirror->device, mirror->ranks, &mirror->matrix));
  PetscCall(PetscFree(mirror->pattern.values));
  // Without a block size, warpla looks for blocks in the pattern.
  if (mirror->block_size > 1) {
    WarplaCall(comm, warpla_matrix_set_block_size(mirror->matrix, (int32_t)mirror->block_size));
  }
  if (near_null_space) PetscCall(GiveNearNullSpace(mirror, comm, near_null_space));
  mirror->is_stale = PETSC_FALSE;
  PetscCall(JudgeSetUp(mirror, ksp,
                       warpla_solver_create(mirror->matrix, mirror->config, &mirror->solver)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Gives the solver the values that the matrix has now.
static PetscErrorCode Update(Mirror* mirror, KSP ksp, PetscBool refactor) {
  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp, "warpla takes new values, and %s its preconditioner\n",
                      refactor ? "refactors" : "keeps"));
  mirror->is_stale = (PetscBool)!refactor;
  PetscCall(
      JudgeSetUp(mirror, ksp, warpla_solver_update(mirror->solver, mirror->matrix, refactor)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Reads the operator's rows in place of the old ones.
static PetscErrorCode ReadAgain(Mirror* mirror, Mat A, PetscBool* has_other_pattern) {
  Rows rows = {0};
  PetscBool are_alike;

  PetscFunctionBegin;
  PetscCall(RowsRead(A, &rows));
  PetscCall(RowsHaveSamePattern(&rows, &mirror->pattern, &are_alike));
  PetscCall(RowsFree(&mirror->pattern));
  mirror->pattern = rows;
  *has_other_pattern = (PetscBool)!are_alike;
  PetscCall(OnAnyRank((PetscObject)A, has_other_pattern));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Follow(Mirror* mirror, KSP ksp) {
  Mat A;
  Mat P;
  MatNullSpace near_null_space;
  PetscObjectId near_null_id = 0;
  PetscInt block_size;
  PetscBool has_changed;
  PetscBool has_other_pattern;
  PetscBool reuse;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, &P));
  PetscCall(KSPGetReusePreconditioner(ksp, &reuse));
  PetscCall(MatGetBlockSize(A, &block_size));
  // PETSc's multigrid takes the near-null space from P, so a program may have given it only there.
  PetscCall(MatGetNearNullSpace(P, &near_null_space));
  if (!near_null_space) PetscCall(MatGetNearNullSpace(A, &near_null_space));
  if (near_null_space) PetscCall(PetscObjectGetId((PetscObject)near_null_space, &near_null_id));
  const PetscBool has_other_nodes =
      (PetscBool)(!reuse &&
                  (block_size != mirror->block_size || near_null_id != mirror->near_null_space));

  PetscCall(WatchLook(&mirror->watch, A, &has_changed));
  if (!has_changed && !has_other_nodes) {
    if (mirror->solver && mirror->is_stale && !reuse) PetscCall(Update(mirror, ksp, PETSC_TRUE));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(PetscFree(mirror->message));
  PetscCall(ReadAgain(mirror, A, &has_other_pattern));
  if (mirror->solver && !has_other_pattern && !has_other_nodes) {
    WarplaCall(PetscObjectComm((PetscObject)ksp),
               warpla_matrix_update_values(mirror->matrix, mirror->pattern.values, NULL));
    PetscCall(PetscFree(mirror->pattern.values));
    PetscCall(Update(mirror, ksp, (PetscBool)!reuse));
  } else {
    mirror->block_size = block_size;
    mirror->near_null_space = near_null_id;
    PetscCall(Build(mirror, ksp, near_null_space));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Does as little as makes the solver that of the operator as it is now.
PetscErrorCode MirrorFollow(Mirror* mirror, KSP ksp) {
  PetscFunctionBegin;
  const PetscErrorCode error = Follow(mirror, ksp);
  // A program that goes on after an error must not find a solver for earlier values.
  if (error) PetscCall(MirrorReset(mirror));
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

// A failure that the values have caused becomes the KSP's reason, as with PETSc's own methods, so
// that a time stepper can try a shorter step. Its message is kept for -ksp_view. Any other is an
// error.
PetscErrorCode MirrorExplainFailure(Mirror* mirror, KSP ksp, warpla_status status) {
  PetscFunctionBegin;
  if (status != WARPLA_STATUS_NOT_CONVERGED && status != WARPLA_STATUS_SINGULAR &&
      status != WARPLA_STATUS_NOT_FINITE) {
    WarplaCall(PetscObjectComm((PetscObject)ksp), status);
  }
  PetscCall(MirrorKeepMessage(mirror, ksp, warpla_last_error()));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MirrorKeepMessage(Mirror* mirror, KSP ksp, const char* message) {
  PetscFunctionBegin;
  PetscCall(PetscFree(mirror->message));
  PetscCall(PetscStrallocpy(message, &mirror->message));
  PetscCall(PetscInfo(ksp, "warpla: %s\n", mirror->message));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Frees all but the options.
PetscErrorCode MirrorReset(Mirror* mirror) {
  PetscFunctionBegin;
  warpla_solver_destroy(mirror->solver);
  warpla_matrix_destroy(mirror->matrix);
  warpla_ranks_destroy(mirror->ranks);
  mirror->solver = NULL;
  mirror->matrix = NULL;
  mirror->ranks = NULL;
  PetscCall(WatchReset(&mirror->watch));
  PetscCall(RowsFree(&mirror->pattern));
  PetscCall(PetscFree(mirror->message));
  PetscFunctionReturn(PETSC_SUCCESS);
}
