// Solves -u'' = 2 on (0, 1) across the ranks of MPI, each of which builds only its own rows.
//
//   mpicc ranks.c $(pkg-config --cflags --libs warpla) -lm -o ranks && mpirun -n 4 ./ranks
//
// The three-point stencil is exact for u = x (1 - x), so the answer can be checked.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <warpla_mpi.h>

enum { OWN_ROWS = 1000 };

// A failure on one rank is returned on all, so all ranks leave here together.
static void check(warpla_status status) {
  if (status == WARPLA_STATUS_OK) return;
  fprintf(stderr, "warpla: %s\n", warpla_last_error());
  MPI_Finalize();
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  // warpla has threads of its own, but calls MPI only from this one.
  int threading;
  int rank;
  int size;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const int64_t all_rows = (int64_t)size * OWN_ROWS;
  const int64_t first = (int64_t)rank * OWN_ROWS;
  const double h = 1.0 / (all_rows + 1);
  int64_t offsets[OWN_ROWS + 1] = {0};
  int64_t indices[3 * OWN_ROWS];
  double values[3 * OWN_ROWS];
  double u[OWN_ROWS];
  int64_t nnz = 0;
  for (int i = 0; i < OWN_ROWS; i++) {
    for (int64_t column = first + i - 1; column <= first + i + 1; column++) {
      if (column < 0 || column == all_rows) continue;
      indices[nnz] = column;
      values[nnz++] = column == first + i ? 2 : -1;
    }
    offsets[i + 1] = nnz;
    u[i] = 2 * h * h;
  }

  const warpla_csr csr = {
      .rows = OWN_ROWS,
      .columns = OWN_ROWS,
      .nnz = nnz,
      .offsets = offsets,
      .indices = indices,
      .values = values,
      .scalar = WARPLA_SCALAR_FLOAT64,
      .index_type = WARPLA_INDEX_INT64,
  };
  warpla_ranks* ranks;
  warpla_matrix* matrix;
  warpla_solver* solver;
  warpla_result result;
  check(warpla_ranks_from_mpi(MPI_COMM_WORLD, &ranks));
  check(warpla_matrix_create(&csr, "auto", ranks, &matrix));
  check(warpla_solver_create(matrix, "{\"preconditioner\": \"amg\"}", &solver));
  // The solution takes the place of the right-hand side.
  check(warpla_solver_solve(solver, u, u, NULL, &result));

  double error = 0;
  for (int i = 0; i < OWN_ROWS; i++) {
    const double x = (first + i + 1) * h;
    error = fmax(error, fabs(u[i] - x * (1 - x)));
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%d ranks, %d iterations, error %.1e\n", size, (int)result.iterations, error);

  warpla_solver_destroy(solver);
  warpla_matrix_destroy(matrix);
  warpla_ranks_destroy(ranks);
  MPI_Finalize();
  return error < 1e-7 ? EXIT_SUCCESS : EXIT_FAILURE;
}
