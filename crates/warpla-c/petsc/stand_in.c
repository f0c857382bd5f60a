// Keeping PETSc from building the program's PC, which by default is a costly factorisation.
// python/warpla/petsc/_stand_in.py does the same for petsc4py.
//
// The KSP gets a stand-in, whose set-up does nothing. warpla never applies it, and for any other
// method it applies the program's PC. It stays when the KSP changes its type, because the program
// may have got it from KSPGetPC, and may be about to make it the PC for that type.
#include <petsc/private/pcimpl.h>

#include "plugin.h"

static const char TYPE[] = "stand-in";
// The program's PC is composed with the stand-in under this name.
static const char OWN[] = "warpla_own_pc";

// What a KSP keeps in its PC.
typedef struct {
  PetscObjectId operators[2];
  PetscBool reuse;
} Settings;

typedef struct {
  PC own;
  // Those of both PCs when they last agreed.
  Settings agreed;
} StandIn;

static PetscErrorCode ReadSettings(PC pc, Settings* settings) {
  PetscFunctionBegin;
  *settings = (Settings){.reuse = pc->reusepreconditioner};
  if (pc->mat) PetscCall(PetscObjectGetId((PetscObject)pc->mat, &settings->operators[0]));
  if (pc->pmat) PetscCall(PetscObjectGetId((PetscObject)pc->pmat, &settings->operators[1]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool HaveSameOperators(const Settings* a, const Settings* b) {
  return (PetscBool)(a->operators[0] == b->operators[0] && a->operators[1] == b->operators[1]);
}

// The program can reach both PCs, so each takes over what has changed in the other.
static PetscErrorCode Agree(PC pc) {
  StandIn* stand_in = (StandIn*)pc->data;
  const PC own = stand_in->own;
  Settings* agreed = &stand_in->agreed;
  Settings ours;
  Settings theirs;

  PetscFunctionBegin;
  PetscCall(ReadSettings(pc, &ours));
  PetscCall(ReadSettings(own, &theirs));
  if (!HaveSameOperators(&ours, &theirs)) {
    if (own->mat && (!pc->mat || HaveSameOperators(&ours, agreed))) {
      PetscCall(PCSetOperators(pc, own->mat, own->pmat));
    } else {
      PetscCall(PCSetOperators(own, pc->mat, pc->pmat));
    }
  }
  const PetscBool reuse = ours.reuse == agreed->reuse ? theirs.reuse : ours.reuse;
  pc->reusepreconditioner = own->reusepreconditioner = reuse;
  PetscCall(ReadSettings(pc, agreed));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Forward(PC pc, PetscErrorCode (*apply)(PC, Vec, Vec), Vec x, Vec y) {
  const PC own = ((StandIn*)pc->data)->own;

  PetscFunctionBegin;
  PetscCall(Agree(pc));
  PetscCall(apply(own, x, y));
  pc->failedreason = own->failedreason;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCApply_StandIn(PC pc, Vec x, Vec y) { return Forward(pc, PCApply, x, y); }

static PetscErrorCode PCApplyTranspose_StandIn(PC pc, Vec x, Vec y) {
  return Forward(pc, PCApplyTranspose, x, y);
}

static PetscErrorCode PCReset_StandIn(PC pc) {
  PetscFunctionBegin;
  // PETSc also resets a PC that it destroys, and another KSP may still need the program's.
  if (((PetscObject)pc)->refct > 0) PetscCall(PCReset(((StandIn*)pc->data)->own));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCDestroy_StandIn(PC pc) {
  PetscFunctionBegin;
  PetscCall(PetscFree(pc->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Makes a PC without a type, to stand in for `own`.
static PetscErrorCode BlankFor(PC own, PC* pc) {
  const PetscObject object = (PetscObject)own;

  PetscFunctionBegin;
  PetscCall(PetscObjectQuery(object, OWN, (PetscObject*)pc));
  if (*pc) {
    // The program has given a stand-in a new type, which supersedes the PC behind it. That one
    // cannot be freed, because the program may still point to it, so the two change places.
    PetscCall(PetscObjectReference((PetscObject)*pc));
    PetscCall(PetscObjectCompose(object, OWN, NULL));
    PetscCall(PCReset(*pc));
    PetscCall(PCSetType(*pc, PCNONE));
    PetscCall(PetscMemzero((*pc)->ops, sizeof *(*pc)->ops));
  } else {
    PetscCall(PCCreate(PetscObjectComm(object), pc));
    PetscCall(PetscObjectIncrementTabLevel((PetscObject)*pc, object, 0));
    PetscCall(PetscObjectSetOptions((PetscObject)*pc, object->options));
  }
  PetscCall(PCSetOptionsPrefix(*pc, object->prefix));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Passes on what the program has changed in its own PC, if the KSP has a stand-in.
PetscErrorCode StandInFollow(KSP ksp) {
  PC pc;

  PetscFunctionBegin;
  PetscCall(KSPGetPC(ksp, &pc));
  if (pc->ops->setup == Agree) PetscCall(Agree(pc));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// Gives the KSP a stand-in, unless it has one.
PetscErrorCode StandInInstall(KSP ksp) {
  PC own;
  PC pc;
  Vec b;
  StandIn* stand_in;
  PetscBool has_blocks;

  PetscFunctionBegin;
  PetscCall(KSPGetPC(ksp, &own));
  if (own->ops->setup == Agree) PetscFunctionReturn(PETSC_SUCCESS);
  // A program that calls KSPSetUp itself may ask for the blocks' solvers next. PETSc makes those
  // without factoring the blocks.
  PetscCall(KSPGetRhs(ksp, &b));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)own, &has_blocks, PCBJACOBI, PCASM, PCGASM,
                                      PCFIELDSPLIT, ""));
  if (has_blocks && !b) PetscCall(PCSetUp(own));

  PetscCall(BlankFor(own, &pc));
  PetscCall(PetscObjectChangeTypeName((PetscObject)pc, TYPE));
  PetscCall(PetscObjectCompose((PetscObject)pc, OWN, (PetscObject)own));
  PetscCall(PetscNew(&stand_in));
  stand_in->own = own;
  PetscCall(ReadSettings(pc, &stand_in->agreed));
  pc->data = stand_in;
  pc->ops->setup = Agree;
  pc->ops->apply = PCApply_StandIn;
  pc->ops->applytranspose = PCApplyTranspose_StandIn;
  pc->ops->reset = PCReset_StandIn;
  pc->ops->destroy = PCDestroy_StandIn;
  PetscCall(Agree(pc));
  PetscCall(KSPSetPC(ksp, pc));
  PetscCall(PCDestroy(&pc));
  PetscFunctionReturn(PETSC_SUCCESS);
}
