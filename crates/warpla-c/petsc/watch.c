// Noticing that a PETSc matrix has changed.
//
// PETSc's own methods multiply by the matrix itself, so they stay right if it changes behind
// PETSc's back: in the arrays that it was created with, or in a part of a MATNEST. warpla solves
// with a copy. So besides the object's state, this watches the matrix's product with a random
// vector.
#include "plugin.h"

PetscErrorCode WatchLook(Watch* watch, Mat A, PetscBool* has_changed) {
  PetscObjectId id;
  PetscObjectState state;
  PetscBool is_same_image = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(PetscObjectGetId((PetscObject)A, &id));
  if (id != watch->id) PetscCall(WatchReset(watch));
  const PetscBool is_first_look = (PetscBool)!watch->probe;
  if (is_first_look) {
    PetscCall(MatCreateVecs(A, &watch->probe, &watch->image));
    PetscCall(VecDuplicate(watch->image, &watch->new_image));
    PetscCall(VecSetRandom(watch->probe, NULL));
  }
  PetscCall(MatMult(A, watch->probe, watch->new_image));
  if (!is_first_look) PetscCall(VecEqual(watch->image, watch->new_image, &is_same_image));
  const Vec old_image = watch->image;
  watch->image = watch->new_image;
  watch->new_image = old_image;

  PetscCall(PetscObjectStateGet((PetscObject)A, &state));
  *has_changed = (PetscBool)(!is_same_image || state != watch->state);
  PetscCall(OnAnyRank((PetscObject)A, has_changed));
  watch->id = id;
  watch->state = state;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode WatchReset(Watch* watch) {
  PetscFunctionBegin;
  PetscCall(VecDestroy(&watch->probe));
  PetscCall(VecDestroy(&watch->image));
  PetscCall(VecDestroy(&watch->new_image));
  PetscFunctionReturn(PETSC_SUCCESS);
}
