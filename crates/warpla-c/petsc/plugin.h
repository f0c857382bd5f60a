// What the files of the PETSc plug-in share.
#ifndef WARPLA_PETSC_PLUGIN_H
#define WARPLA_PETSC_PLUGIN_H

#include <petsc/private/petscimpl.h>
#include <petscksp.h>
#include <warpla.h>

#if PETSC_VERSION_LT(3, 18, 0)
#error "warpla's plug-in needs PETSc 3.18 or later"
#endif
#if PETSC_VERSION_LT(3, 19, 0)
#define PETSC_SUCCESS 0
#endif

// Raises a PETSc error with warpla's message if a call fails. All ranks of `comm` do so together.
#define WarplaCall(comm, call) \
  PetscCheck((call) == WARPLA_STATUS_OK, comm, PETSC_ERR_LIB, "warpla: %s", warpla_last_error())

// Replaces a condition by whether it holds on any of an object's ranks.
static inline PetscErrorCode OnAnyRank(PetscObject object, PetscBool* condition) {
  int holds = *condition;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_MAX, PetscObjectComm(object)));
  *condition = (PetscBool)holds;
  PetscFunctionReturn(PETSC_SUCCESS);
}

// This rank's rows of a matrix in CSR, with the columns numbered across the ranks.
typedef struct {
  PetscInt count;
  int64_t* offsets;
  PetscInt* columns;
  PetscScalar* values;
} Rows;

PETSC_INTERN PetscErrorCode RowsRead(Mat A, Rows* rows);
PETSC_INTERN PetscErrorCode RowsHaveSamePattern(const Rows* a, const Rows* b, PetscBool* are_alike);
PETSC_INTERN PetscErrorCode RowsToMatrix(const Rows* rows, MPI_Comm comm, const char* device,
                                         const warpla_ranks* ranks, warpla_matrix** matrix);
PETSC_INTERN PetscErrorCode RowsFree(Rows* rows);

// What tells whether a matrix has changed since it was last looked at.
typedef struct {
  PetscObjectId id;
  PetscObjectState state;
  // A random vector, the matrix's product with it at that time, and room for a new product.
  Vec probe;
  Vec image;
  Vec new_image;
} Watch;

PETSC_INTERN PetscErrorCode WatchLook(Watch* watch, Mat A, PetscBool* has_changed);
PETSC_INTERN PetscErrorCode WatchReset(Watch* watch);

// warpla's copy of a KSP's matrix, with the solver for it.
typedef struct {
  // The options. An empty configuration or device is chosen automatically.
  char* config;
  char device[32];

  warpla_ranks* ranks;
  warpla_matrix* matrix;
  // It is null if the set-up has failed, and `failure` then tells how.
  warpla_solver* solver;
  warpla_status failure;
  // Whether the preconditioner is that of earlier values.
  PetscBool is_stale;

  // What the matrix was made from, without the values.
  Watch watch;
  Rows pattern;
  PetscInt block_size;
  PetscObjectId near_null_space;

  // Why the latest set-up or solve has failed, in warpla's words, or else null.
  char* message;
} Mirror;

PETSC_INTERN PetscErrorCode MirrorFollow(Mirror* mirror, KSP ksp);
PETSC_INTERN PetscErrorCode MirrorExplainFailure(Mirror* mirror, KSP ksp, warpla_status status);
PETSC_INTERN PetscErrorCode MirrorKeepMessage(Mirror* mirror, KSP ksp, const char* message);
PETSC_INTERN PetscErrorCode MirrorReset(Mirror* mirror);

PETSC_INTERN PetscErrorCode StandInInstall(KSP ksp);
PETSC_INTERN PetscErrorCode StandInFollow(KSP ksp);

PETSC_INTERN PetscErrorCode KSPSolve_Warpla(KSP ksp);

#endif  // WARPLA_PETSC_PLUGIN_H
