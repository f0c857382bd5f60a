// The KSP type "warpla": its registration, its options and its view.
#include <petsc/private/kspimpl.h>

#include "plugin.h"

#if PETSC_VERSION_LT(3, 23, 0)
typedef PetscOptionItems* OptionItems;
#else
typedef PetscOptionItems OptionItems;
#endif

// The most bytes of a configuration, and of a name within it.
enum { LONGEST_CONFIG = 1 << 14, LONGEST_NAME = 64 };

// Replaces the path of a file by its contents. Rank 0 reads it for all.
static PetscErrorCode ReadConfig(MPI_Comm comm, char config[LONGEST_CONFIG]) {
  char path[PETSC_MAX_PATH_LEN];
  PetscMPIInt rank;
  int is_read = 0;

  PetscFunctionBegin;
  PetscCall(PetscStrncpy(path, config, sizeof path));
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  FILE* file = rank == 0 ? fopen(path, "rb") : NULL;
  if (file) {
    config[fread(config, 1, LONGEST_CONFIG - 1, file)] = '\0';
    is_read = feof(file);
    fclose(file);
  }
  PetscCallMPI(MPI_Bcast(&is_read, 1, MPI_INT, 0, comm));
  PetscCheck(is_read, comm, PETSC_ERR_FILE_READ,
             "warpla cannot read the configuration %s, or it has over %d bytes", path,
             LONGEST_CONFIG - 2);
  PetscCallMPI(MPI_Bcast(config, LONGEST_CONFIG, MPI_CHAR, 0, comm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// warpla builds its own preconditioner, so it cannot honour the request for one of PETSc's.
static PetscErrorCode RefuseOtherPreconditioner(KSP ksp) {
  const PetscObject object = (PetscObject)ksp;
  const char* prefix = object->prefix ? object->prefix : "";
  char type[LONGEST_NAME] = PCNONE;
  PetscBool is_none;

  PetscFunctionBegin;
  PetscCall(
      PetscOptionsGetString(object->options, object->prefix, "-pc_type", type, sizeof type, NULL));
  PetscCall(PetscStrcmp(type, PCNONE, &is_none));
  PetscCheck(
      is_none, PetscObjectComm(object), PETSC_ERR_ARG_INCOMP,
      "warpla builds its own preconditioner, and cannot use -%spc_type %s: leave that out or "
      "make it none, and choose with -%sksp_warpla_preconditioner",
      prefix, type, prefix);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSetFromOptions_Warpla(KSP ksp, OptionItems PetscOptionsObject) {
  const MPI_Comm comm = PetscObjectComm((PetscObject)ksp);
  Mirror* mirror = (Mirror*)ksp->data;
  char method[LONGEST_NAME] = "auto";
  char preconditioner[LONGEST_NAME] = "auto";
  char device[sizeof mirror->device] = "auto";
  char config[LONGEST_CONFIG] = "";
  PetscBool has_method;
  PetscBool has_preconditioner;
  PetscBool has_config;
  PetscBool is_same_config;
  PetscBool is_same_device;

  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, "KSP warpla options");
  PetscCall(PetscOptionsString("-ksp_warpla_method", "auto, cg, minres, bicgstab, gmres or direct",
                               NULL, method, method, sizeof method, &has_method));
  PetscCall(PetscOptionsString("-ksp_warpla_preconditioner",
                               "auto, none, jacobi, ilu, ilut, amg, cpr, field-split or direct",
                               NULL, preconditioner, preconditioner, sizeof preconditioner,
                               &has_preconditioner));
  PetscCall(PetscOptionsString("-ksp_warpla_config", "A configuration in JSON, or its file", NULL,
                               config, config, sizeof config, &has_config));
  PetscCall(PetscOptionsString("-ksp_warpla_device", "auto, cpu, cuda or cuda:N", NULL, device,
                               device, sizeof device, NULL));
  PetscOptionsHeadEnd();
  PetscCall(RefuseOtherPreconditioner(ksp));
  PetscCheck(!has_config || !(has_method || has_preconditioner), comm, PETSC_ERR_ARG_INCOMP,
             "with -ksp_warpla_config, give the method and the preconditioner within it");
  if (!has_config) {
    PetscCall(PetscSNPrintf(config, sizeof config,
                            "{\"method\": \"%s\", \"preconditioner\": \"%s\"}", method,
                            preconditioner));
  } else if (config[0] != '{') {
    PetscCall(ReadConfig(comm, config));
  }

  PetscCall(PetscStrcmp(config, mirror->config, &is_same_config));
  PetscCall(PetscStrcmp(device, mirror->device, &is_same_device));
  if (!is_same_config || !is_same_device) {
    PetscCall(MirrorReset(mirror));
    PetscCall(PetscFree(mirror->config));
    PetscCall(PetscStrallocpy(config, &mirror->config));
    PetscCall(PetscStrncpy(mirror->device, device, sizeof mirror->device));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSetUp_Warpla(KSP ksp) {
  Mat A;
  PetscBool is_assembled;

  PetscFunctionBegin;
  // PETSc sets up the KSP's PC next.
  PetscCall(StandInInstall(ksp));
  PetscCall(StandInFollow(ksp));
  if (ksp->normtype != KSP_NORM_NONE) PetscCall(KSPSetNormType(ksp, KSP_NORM_UNPRECONDITIONED));
  // The PC is not applied, but only with it on the left does PETSc hand out the iterate.
  PetscCall(KSPSetPCSide(ksp, PC_LEFT));
  PetscCall(KSPSetWorkVecs(ksp, 1));
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall(MatAssembled(A, &is_assembled));
  if (is_assembled) PetscCall(MirrorFollow((Mirror*)ksp->data, ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrintLines(PetscViewer viewer, const char* text) {
  PetscFunctionBegin;
  while (*text) {
    const size_t length = strcspn(text, "\n");
    PetscCall(PetscViewerASCIIPrintf(viewer, "  %.*s\n", (int)length, text));
    text += length + (text[length] == '\n');
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPView_Warpla(KSP ksp, PetscViewer viewer) {
  const Mirror* mirror = (const Mirror*)ksp->data;
  const char* tree = "not set up";
  PetscBool is_text;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompare((PetscObject)viewer, PETSCVIEWERASCII, &is_text));
  if (!is_text) PetscFunctionReturn(PETSC_SUCCESS);
  if (mirror->solver) {
    WarplaCall(PETSC_COMM_SELF,
               warpla_solver_describe(mirror->solver, WARPLA_DESCRIPTION_TREE, &tree));
  }
  PetscCall(PetscViewerASCIIPrintf(viewer, "  warpla %s\n", warpla_version()));
  PetscCall(PrintLines(viewer, tree));
  if (mirror->message) PetscCall(PrintLines(viewer, mirror->message));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPReset_Warpla(KSP ksp) {
  PetscFunctionBegin;
  PetscCall(MirrorReset((Mirror*)ksp->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPDestroy_Warpla(KSP ksp) {
  Mirror* mirror = (Mirror*)ksp->data;

  PetscFunctionBegin;
  PetscCall(MirrorReset(mirror));
  PetscCall(PetscFree(mirror->config));
  PetscCall(PetscFree(ksp->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPCreate_Warpla(KSP ksp) {
  Mirror* mirror;

  PetscFunctionBegin;
  PetscCall(PetscNew(&mirror));
  ksp->data = mirror;
  ksp->ops->setfromoptions = KSPSetFromOptions_Warpla;
  ksp->ops->setup = KSPSetUp_Warpla;
  ksp->ops->solve = KSPSolve_Warpla;
  ksp->ops->view = KSPView_Warpla;
  ksp->ops->reset = KSPReset_Warpla;
  ksp->ops->destroy = KSPDestroy_Warpla;
  ksp->setupnewmatrix = PETSC_TRUE;
  // PETSc's own PC is not applied, so each of these norms is that of the true residual.
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_LEFT, 3));
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_RIGHT, 2));
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_PRECONDITIONED, PC_LEFT, 1));
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NATURAL, PC_LEFT, 1));
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NONE, PC_LEFT, 1));
  PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NONE, PC_RIGHT, 1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// PETSc calls this when it loads libwarpla_petsc.so, from whose name it takes this one.
PETSC_EXTERN PETSC_VISIBILITY_PUBLIC PetscErrorCode PetscDLLibraryRegister_warpla_petsc(void);

PetscErrorCode PetscDLLibraryRegister_warpla_petsc(void) {
  PetscFunctionBegin;
  PetscCall(KSPRegister("warpla", KSPCreate_Warpla));
  PetscFunctionReturn(PETSC_SUCCESS);
}
