// Solves Poisson's equation on the unit cube from arrays on a GPU, and times that.
//
//   nvcc device.c $(pkg-config --cflags --libs warpla) -o device && ./device [SIDE [REPEATS]]
//
// The default side of 100 gives a million rows. The seven-point stencil is exact for
// u = x (1 - x) y (1 - y) z (1 - z), so the answer can be checked.
#define _POSIX_C_SOURCE 200809L

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <warpla.h>

static void require(bool condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static void check(warpla_status status) {
  require(status == WARPLA_STATUS_OK, warpla_last_error());
}

static void check_cuda(cudaError_t error) {
  require(error == cudaSuccess, cudaGetErrorString(error));
}

static void* allocate(size_t count, size_t size) {
  void* memory = calloc(count, size);
  require(memory, "out of memory");
  return memory;
}

// A copy on the GPU. The host need not wait for it, because warpla waits for the stream.
static void* upload(const void* data, size_t bytes, cudaStream_t stream) {
  void* copy;
  check_cuda(cudaMalloc(&copy, bytes));
  check_cuda(cudaMemcpyAsync(copy, data, bytes, cudaMemcpyHostToDevice, stream));
  return copy;
}

// The system, with its matrix and vectors on the GPU and its exact solution on the host.
typedef struct {
  warpla_csr csr;
  double* b;
  double* x;
  double* exact;
} System;

static System assemble(int side, cudaStream_t stream) {
  const int rows = side * side * side;
  const int strides[] = {1, side, side * side};
  const double h = 1.0 / (side + 1);
  int32_t* offsets = allocate(rows + 1, sizeof(int32_t));
  int32_t* indices = allocate(7 * (size_t)rows, sizeof(int32_t));
  double* values = allocate(7 * (size_t)rows, sizeof(double));
  double* b = allocate(rows, sizeof(double));
  double* exact = allocate(rows, sizeof(double));
  int32_t nnz = 0;
  for (int row = 0; row < rows; row++) {
    // The neighbours come in ascending order: axis -k and k are the two sides of axis k.
    for (int axis = -3; axis <= 3; axis++) {
      const int stride = axis == 0 ? 0 : strides[abs(axis) - 1];
      if (axis != 0 && row / stride % side == (axis < 0 ? 0 : side - 1)) continue;
      indices[nnz] = axis < 0 ? row - stride : row + stride;
      values[nnz++] = axis == 0 ? 6 : -1;
    }
    offsets[row + 1] = nnz;
    double along[3];
    for (int axis = 0; axis < 3; axis++) {
      const double position = (row / strides[axis] % side + 1) * h;
      along[axis] = position * (1 - position);
    }
    exact[row] = along[0] * along[1] * along[2];
    b[row] = 2 * h * h * (along[0] * along[1] + along[1] * along[2] + along[2] * along[0]);
  }

  System system = {
      .csr = {.rows = rows,
              .columns = rows,
              .nnz = nnz,
              .offsets = upload(offsets, (rows + 1) * sizeof(int32_t), stream),
              .indices = upload(indices, nnz * sizeof(int32_t), stream),
              .values = upload(values, nnz * sizeof(double), stream),
              .scalar = WARPLA_SCALAR_FLOAT64,
              .index_type = WARPLA_INDEX_INT32,
              .memory = {.location = WARPLA_LOCATION_CUDA, .gpu = 0, .stream = stream}},
      .b = upload(b, rows * sizeof(double), stream),
      .exact = exact,
  };
  check_cuda(cudaMalloc((void**)&system.x, rows * sizeof(double)));
  // A copy from pageable memory has read its source by the time that it returns.
  free(offsets);
  free(indices);
  free(values);
  free(b);
  return system;
}

// The largest error in x, relative to the largest element.
static double error_of(const System* system) {
  const size_t rows = system->csr.rows;
  double* x = allocate(rows, sizeof(double));
  check_cuda(cudaMemcpy(x, system->x, rows * sizeof(double), cudaMemcpyDeviceToHost));
  double error = 0;
  double largest = 0;
  for (size_t row = 0; row < rows; row++) {
    require(isfinite(x[row]), "the solution is not finite");
    error = fmax(error, fabs(x[row] - system->exact[row]));
    largest = fmax(largest, system->exact[row]);
  }
  free(x);
  return error / largest;
}

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char** argv) {
  const int side = argc > 1 ? atoi(argv[1]) : 100;
  const int repeats = argc > 2 ? atoi(argv[2]) : 20;
  require(side > 0 && side <= 600 && repeats > 0, "usage: device [SIDE up to 600 [REPEATS]]");
  cudaStream_t stream;
  check_cuda(cudaStreamCreate(&stream));
  const System system = assemble(side, stream);
  const warpla_solve_options options = {.layout = {.memory = system.csr.memory}};

  // The first round also compiles the kernels, so the least of the times is a warm one.
  double whole_ms = INFINITY;
  double solve_ms = INFINITY;
  warpla_result result;
  for (int round = 0; round < repeats; round++) {
    warpla_matrix* matrix;
    warpla_solver* solver;
    const double start = now_ms();
    check(warpla_matrix_create(&system.csr, "auto", NULL, &matrix));
    check(warpla_solver_create(matrix, NULL, &solver));
    check(warpla_solver_solve(solver, system.b, system.x, &options, &result));
    const double first_solved = now_ms();
    check(warpla_solver_solve(solver, system.b, system.x, &options, &result));
    solve_ms = fmin(solve_ms, now_ms() - first_solved);
    whole_ms = fmin(whole_ms, first_solved - start);
    warpla_solver_destroy(solver);
    warpla_matrix_destroy(matrix);
  }

  const double error = error_of(&system);
  printf("{\"rows\": %d, \"gpu\": %d, \"iterations\": %d, \"residual\": %.6e, \"error\": %.6e, ",
         (int)system.csr.rows, result.gpu, (int)result.iterations, result.residual, error);
  printf("\"with_set_up_ms\": %.3f, \"solve_ms\": %.3f}\n", whole_ms, solve_ms);
  require(error < 1e-6, "the solution is wrong");
  return EXIT_SUCCESS;
}
