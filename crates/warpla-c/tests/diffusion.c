// A PETSc program that knows nothing of warpla. The plug-in's tests and its benchmark run it.
//
// It solves -div(k grad u) = f on a cube of `-side` cells each way, with u = 0 outside. k is
// constant on blocks of 8 x 8 x 8 cells, and varies among them by the factor `-contrast`. f is made
// from a known u. It prints one line of JSON, and `-output` names a file for the solution.
#include <petscdmda.h>
#include <petscksp.h>

static PetscReal Conductivity(MatStencil cell, PetscReal contrast) {
  // The fractional parts of multiples of these three are spread evenly over [0, 1).
  const double phase = cell.i / 8 * 0.8191725 + cell.j / 8 * 0.6710436 + cell.k / 8 * 0.5497005;
  return PetscPowReal(contrast, (PetscReal)(phase - floor(phase)));
}

static PetscReal Exact(MatStencil cell, PetscInt side) {
  const PetscReal x = (cell.i + 1) / (side + 1.0);
  const PetscReal y = (cell.j + 1) / (side + 1.0);
  const PetscReal z = (cell.k + 1) / (side + 1.0);
  return 64 * x * (1 - x) * y * (1 - y) * z * (1 - z) * (2 + PetscSinReal(9 * x * y + 5 * z));
}

// Finite volumes, with the harmonic mean of two cells' k on the face between them.
static PetscErrorCode SetRow(Mat A, MatStencil cell, PetscInt side, PetscReal contrast) {
  const PetscReal own = Conductivity(cell, contrast);
  MatStencil columns[7] = {cell};
  PetscScalar values[7] = {0};
  PetscInt count = 1;

  PetscFunctionBeginUser;
  for (int face = 0; face < 6; face++) {
    MatStencil other = cell;
    PetscInt* position = face < 2 ? &other.i : face < 4 ? &other.j : &other.k;
    *position += face % 2 ? 1 : -1;
    if (*position < 0 || *position == side) {
      values[0] += own;
      continue;
    }
    const PetscReal coupling = 2 / (1 / own + 1 / Conductivity(other, contrast));
    values[0] += coupling;
    columns[count] = other;
    values[count++] = -coupling;
  }
  PetscCall(MatSetValuesStencil(A, 1, &cell, count, columns, values, INSERT_VALUES));
  PetscFunctionReturn(0);
}

static PetscErrorCode Assemble(DM grid, PetscReal contrast, Mat A, Vec exact) {
  DMDALocalInfo own;
  PetscScalar*** u;
  MatStencil cell = {0};

  PetscFunctionBeginUser;
  PetscCall(DMDAGetLocalInfo(grid, &own));
  PetscCall(DMDAVecGetArray(grid, exact, &u));
  for (cell.k = own.zs; cell.k < own.zs + own.zm; cell.k++) {
    for (cell.j = own.ys; cell.j < own.ys + own.ym; cell.j++) {
      for (cell.i = own.xs; cell.i < own.xs + own.xm; cell.i++) {
        PetscCall(SetRow(A, cell, own.mx, contrast));
        u[cell.k][cell.j][cell.i] = Exact(cell, own.mx);
      }
    }
  }
  PetscCall(DMDAVecRestoreArray(grid, exact, &u));
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatSetOption(A, MAT_SPD, PETSC_TRUE));
  PetscFunctionReturn(0);
}

// The norm of `found` - `wanted`, over that of `wanted`. It overwrites `found`.
static PetscErrorCode RelativeDistance(Vec found, Vec wanted, double* distance) {
  PetscReal gap;
  PetscReal size;

  PetscFunctionBeginUser;
  PetscCall(VecAXPY(found, -1, wanted));
  PetscCall(VecNorm(found, NORM_2, &gap));
  PetscCall(VecNorm(wanted, NORM_2, &size));
  *distance = gap / size;
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  PetscInt side = 16;
  PetscReal contrast = 1;
  DM grid;
  Mat A;
  Vec exact;
  Vec b;
  Vec x;
  Vec product;
  KSP ksp;
  PetscInt iterations;
  KSPConvergedReason reason;
  double residual;
  double error;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-side", &side, NULL));
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-contrast", &contrast, NULL));
  PetscCall(DMDACreate3d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE,
                         DMDA_STENCIL_STAR, side, side, side, PETSC_DECIDE, PETSC_DECIDE,
                         PETSC_DECIDE, 1, 1, NULL, NULL, NULL, &grid));
  PetscCall(DMSetFromOptions(grid));
  PetscCall(DMSetUp(grid));
  PetscCall(DMCreateMatrix(grid, &A));
  PetscCall(DMCreateGlobalVector(grid, &exact));
  PetscCall(VecDuplicate(exact, &b));
  PetscCall(VecDuplicate(exact, &x));
  PetscCall(VecDuplicate(exact, &product));
  PetscCall(Assemble(grid, contrast, A, exact));
  PetscCall(MatMult(A, exact, b));

  // The time is that of the set-up and the solve.
  PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
  const double start = MPI_Wtime();
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetTolerances(ksp, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
  const double seconds = MPI_Wtime() - start;

  PetscCall(KSPGetIterationNumber(ksp, &iterations));
  PetscCall(KSPGetConvergedReason(ksp, &reason));
  PetscCall(VecViewFromOptions(x, NULL, "-output"));
  PetscCall(MatMult(A, x, product));
  PetscCall(RelativeDistance(product, b, &residual));
  PetscCall(RelativeDistance(x, exact, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD,
                        "{\"reason\": \"%s\", \"iterations\": %" PetscInt_FMT
                        ", \"residual\": %e, \"error\": %e, \"seconds\": %e}\n",
                        KSPConvergedReasons[reason], iterations, residual, error, seconds));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&product));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&exact));
  PetscCall(MatDestroy(&A));
  PetscCall(DMDestroy(&grid));
  PetscCall(PetscFinalize());
  return 0;
}
