// Solves -Δu + σ u = f on the unit square for two values of σ, from arrays on the host.
//
//   cc reaction.c $(pkg-config --cflags --libs warpla) -lm
//
// The five-point stencil is exact for u = x (1 - x) y (1 - y), so the answers can be checked.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <warpla.h>

enum { SIDE = 100, ROWS = SIDE * SIDE };

static int32_t offsets[ROWS + 1];
static int32_t indices[5 * ROWS];
static double values[5 * ROWS];
static double f[ROWS];
static double exact[ROWS];
static double u[ROWS];

static void check(warpla_status status) {
  if (status == WARPLA_STATUS_OK) return;
  fprintf(stderr, "warpla: %s\n", warpla_last_error());
  exit(EXIT_FAILURE);
}

static void assemble(double sigma) {
  const double h = 1.0 / (SIDE + 1);
  int32_t entry = 0;
  for (int row = 0; row < ROWS; row++) {
    const int i = row % SIDE;
    const int j = row / SIDE;
    const int columns[] = {row - SIDE, row - 1, row, row + 1, row + SIDE};
    const bool is_inside[] = {j > 0, i > 0, true, i < SIDE - 1, j < SIDE - 1};
    for (int k = 0; k < 5; k++) {
      if (!is_inside[k]) continue;
      indices[entry] = columns[k];
      values[entry++] = columns[k] == row ? 4 / (h * h) + sigma : -1 / (h * h);
    }
    offsets[row + 1] = entry;
    const double along_x = (i + 1) * h * (1 - (i + 1) * h);
    const double along_y = (j + 1) * h * (1 - (j + 1) * h);
    exact[row] = along_x * along_y;
    f[row] = 2 * (along_x + along_y) + sigma * exact[row];
  }
}

static void solve(const warpla_solver* solver) {
  // The latest solution is the starting guess.
  const warpla_solve_options options = {.x0 = u};
  warpla_result result;
  check(warpla_solver_solve(solver, f, u, &options, &result));

  double error = 0;
  for (int row = 0; row < ROWS; row++) error = fmax(error, fabs(u[row] - exact[row]));
  printf("%d iterations, residual %.1e, error %.1e\n", (int)result.iterations, result.residual,
         error);
  if (!(error < 1e-9)) exit(EXIT_FAILURE);
}

int main(void) {
  assemble(0);
  const warpla_csr csr = {
      .rows = ROWS,
      .columns = ROWS,
      .nnz = offsets[ROWS],
      .offsets = offsets,
      .indices = indices,
      .values = values,
      .scalar = WARPLA_SCALAR_FLOAT64,
      .index_type = WARPLA_INDEX_INT32,
  };
  warpla_matrix* matrix;
  warpla_solver* solver;
  check(warpla_matrix_create(&csr, "auto", NULL, &matrix));
  check(warpla_solver_create(matrix, "{\"preconditioner\": \"amg\", \"rtol\": 1e-10}", &solver));
  solve(solver);

  // New values on the same pattern need no new set-up.
  assemble(100);
  check(warpla_matrix_update_values(matrix, values, NULL));
  check(warpla_solver_update(solver, matrix, true));
  solve(solver);

  const char* tree;
  check(warpla_solver_describe(solver, WARPLA_DESCRIPTION_TREE, &tree));
  puts(tree);
  warpla_solver_destroy(solver);
  warpla_matrix_destroy(matrix);
  return EXIT_SUCCESS;
}
