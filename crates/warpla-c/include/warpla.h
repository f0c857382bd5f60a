// warpla: fast, verified sparse solves and products on NVIDIA GPUs and CPUs. See docs/c.md.
//
// These rules hold for every function.
//
// - A null pointer is an error, except where a comment gives it a meaning, for an array with no
//   elements, and for the functions that free an object, which then do nothing.
// - Any other pointer must be valid, and an array as long as its description says and in the memory
//   that it names. warpla cannot check those.
// - warpla keeps no pointer to an array. But for a product on a GPU, it has done with them all when
//   it returns.
// - Start each struct with zeros throughout, which select the defaults.
// - On ranks, all make the same calls in the same order, and a failure on one is returned on all.
//
// cbindgen generates this file from crates/warpla-c/src. Do not edit it.
// clang-format off

#ifndef WARPLA_H
#define WARPLA_H

#include <stdbool.h>
#include <stdint.h>

// How a call has ended. `warpla_last_error` explains any status but the first.
typedef enum warpla_status {
  // It has succeeded.
  WARPLA_STATUS_OK = 0,
  // A solve has missed its tolerance. It has still stored its result and its best iterate.
  WARPLA_STATUS_NOT_CONVERGED = 1,
  // A pointer, size, index or option cannot be right.
  WARPLA_STATUS_INVALID_INPUT = 2,
  // The matrix or a vector holds NaN or infinity.
  WARPLA_STATUS_NOT_FINITE = 3,
  // A preconditioner has met a zero pivot, or the direct solver a singular matrix.
  WARPLA_STATUS_SINGULAR = 4,
  // An allocation has failed, or the preconditioner would outgrow its memory budget.
  WARPLA_STATUS_OUT_OF_MEMORY = 5,
  // A GPU cannot be used, or CUDA has reported a failure.
  WARPLA_STATUS_DEVICE_ERROR = 6,
  // A function of the caller's has failed, or warpla has a bug.
  WARPLA_STATUS_FAILED = 7,
} warpla_status;

// Why a solve has ended.
typedef enum warpla_reason {
  // The true residual meets the tolerance, in norm and row by row.
  WARPLA_REASON_CONVERGED = 1,
  // The steps have run out.
  WARPLA_REASON_MAXITER = 2,
  // The method would have had to divide by zero.
  WARPLA_REASON_BREAKDOWN = 3,
  // The residual has stopped falling.
  WARPLA_REASON_STAGNATION = 4,
  // The residual has grown without bound, or is no longer a number.
  WARPLA_REASON_DIVERGENCE = 5,
  // The callback has asked to stop.
  WARPLA_REASON_CALLBACK = 6,
} warpla_reason;

// What a solver can tell of itself.
typedef enum warpla_description {
  // What has been built, as an indented tree for people to read.
  WARPLA_DESCRIPTION_TREE = 1,
  // The same as JSON.
  WARPLA_DESCRIPTION_SUMMARY = 2,
  // The report on the latest solve as JSON, with the keys of `warpla solve --json`. Its "config"
  // makes a solver that runs the same again, with no search.
  WARPLA_DESCRIPTION_REPORT = 3,
} warpla_description;

// The type of a matrix's offsets or indices.
typedef enum warpla_index {
  // `int32_t`
  WARPLA_INDEX_INT32 = 1,
  // `int64_t`
  WARPLA_INDEX_INT64 = 2,
} warpla_index;

// The kinds of memory.
typedef enum warpla_location {
  // The host's.
  WARPLA_LOCATION_HOST = 0,
  // A GPU's, in its primary context, which is the one that the CUDA runtime uses.
  WARPLA_LOCATION_CUDA = 1,
} warpla_location;

// The order of the elements in a dense table.
typedef enum warpla_order {
  // Row after row, as in C.
  WARPLA_ORDER_ROW_MAJOR = 1,
  // Column after column, as in Fortran.
  WARPLA_ORDER_COLUMN_MAJOR = 2,
} warpla_order;

// The type of a matrix's values, and of the vectors that go with it.
typedef enum warpla_scalar {
  // `float`
  WARPLA_SCALAR_FLOAT32 = 1,
  // `double`
  WARPLA_SCALAR_FLOAT64 = 2,
  // `float _Complex`
  WARPLA_SCALAR_COMPLEX64 = 3,
  // `double _Complex`
  WARPLA_SCALAR_COMPLEX128 = 4,
} warpla_scalar;

// A sparse matrix on one device, or on one for each rank. Threads may share it.
typedef struct warpla_matrix warpla_matrix;

// The processes that share some matrices.
typedef struct warpla_ranks warpla_ranks;

// A matrix with its preconditioner and workspace, set up once for any number of solves. It serves
// one call at a time, and refuses any other meanwhile.
typedef struct warpla_solver warpla_solver;

// Where some arrays are. With zeros throughout, they are on the host.
typedef struct warpla_memory {
  // A `warpla_location`.
  int32_t location;
  // The GPU's number, as for `cudaSetDevice`.
  int32_t gpu;
  // The `cudaStream_t` whose work warpla waits for before it touches the arrays. Null is the
  // legacy default stream.
  void *stream;
} warpla_memory;

// A matrix in compressed rows: of single entries (CSR), or of square blocks (BSR). A row's entries
// may come in any order, and duplicates are summed.
typedef struct warpla_csr {
  // The number of rows, which are not counted in blocks. On ranks, it is this rank's.
  int64_t rows;
  // The same for the columns. On ranks, it is the length of this rank's part of x in A x, which
  // for a solve equals `rows`.
  int64_t columns;
  // The number of stored entries, or for BSR of blocks.
  int64_t nnz;
  // Where each row, or row of blocks, starts among them, and where the last one ends.
  const void *offsets;
  // The column of each entry or block. On ranks, the columns are numbered across all.
  const void *indices;
  // The value of each entry, or the values of each block.
  const void *values;
  // The `warpla_scalar` of `values`.
  int32_t scalar;
  // The `warpla_index` of `indices`.
  int32_t index_type;
  // That of `offsets`, or 0 for the same.
  int32_t offset_type;
  // What the offsets and the indices count from: 0, or 1 as in Fortran.
  int32_t index_base;
  // The side of a block, or 0 or 1 for CSR.
  int32_t block_size;
  // The `warpla_order` within a block, which only BSR needs.
  int32_t block_order;
  // Where the three arrays are.
  struct warpla_memory memory;
} warpla_csr;

// How some vectors are stored, as the columns of a dense table. A null pointer, or zeros
// throughout, means one vector on the host.
typedef struct warpla_layout {
  // The number of vectors, with 0 for 1.
  int32_t count;
  // A `warpla_order`, which only several vectors need.
  int32_t order;
  // Where they are.
  struct warpla_memory memory;
} warpla_layout;

// A message to or from another rank. It may be empty, and is at most 1 GiB long.
typedef struct warpla_message {
  // Its bytes, which are on the host unless `WARPLA_CUDA_AWARE_MPI=1` is in the environment.
  void *data;
  // Their number.
  int32_t bytes;
  // The other rank.
  int32_t rank;
} warpla_message;

// What warpla needs of MPI. `warpla_mpi.h` fills this in from an `MPI_Comm`.
//
// The functions are called on the thread that has called warpla, and return 0 for success.
typedef struct warpla_communicator {
  // What each function gets.
  void *context;
  // This process's number, from 0.
  int32_t rank;
  // The number of processes.
  int32_t size;
  // This process's number among those on its machine.
  int32_t local_rank;
  // The number of processes on its machine.
  int32_t local_size;
  // Replaces each term by its sum over the ranks, with the same bits on all. While a rank that
  // `has_failed` waits for that, it takes each message that arrives and sends an empty one back.
  int32_t (*add_up)(void *context, double *terms, int32_t count, bool has_failed);
  // Gathers so many bytes from every rank, as `MPI_Allgather` does.
  int32_t (*all_gather)(void *context, const void *own, void *all, int32_t bytes);
  // Sends so many bytes to every rank, as `MPI_Alltoall` does.
  int32_t (*all_to_all)(void *context, const void *own, void *all, int32_t bytes);
  // Starts some sends and receives. Those between two ranks match in order.
  int32_t (*start_exchange)(void *context,
                            const struct warpla_message *sends,
                            int32_t send_count,
                            const struct warpla_message *receives,
                            int32_t receive_count);
  // Waits for them all, and stores the number of bytes that have come.
  int32_t (*finish_exchange)(void *context, int64_t *received);
  // Frees the context. It may be null.
  void (*destroy)(void *context);
} warpla_communicator;

// What one solve takes besides b and x. A null pointer, or zeros throughout, solves for one vector
// on the host, from zero.
typedef struct warpla_solve_options {
  // How b, x and `x0` are stored.
  struct warpla_layout layout;
  // The starting guess, or null for zero. It may be x.
  const void *x0;
  // Gets the iteration and the estimate of the relative residual, and returns nonzero to stop. It
  // may skip steps, and may be null.
  int32_t (*callback)(void *context, int64_t iteration, double estimate);
  // Is called after every step, once x holds the iterate, and returns nonzero for a failure. It
  // needs a single right-hand side, slows the solve, and may be null.
  int32_t (*observer)(void *context);
  // What those two get.
  void *context;
  // 'N' solves with A, 'T' with its transpose and 'H' with its conjugate transpose. With 0, the
  // configuration decides.
  char trans;
  // Whether a solve that misses its tolerance gives its last iterate, and not its best. Inner
  // iterations and truncated Newton methods want that.
  bool last_iterate;
} warpla_solve_options;

// How a solve went. Of several right-hand sides, it describes the first that failed, or else the
// one with the most steps. But `iterations`, `residual` and `backward_error` are the largest of all.
typedef struct warpla_result {
  // Why it has ended.
  enum warpla_reason reason;
  // The number of the GPU that it ran on, or -1 for the CPU.
  int32_t gpu;
  // The inner steps.
  int64_t iterations;
  // |b - A x| / |b| in the 2-norm, recomputed from x.
  double residual;
  // The largest residual of a row, relative to that row's terms.
  double backward_error;
  // The solver's latest set-up or update.
  double setup_seconds;
  // This solve.
  double solve_seconds;
  // The method's estimate of the relative residual after 0, 1, 2, ... steps. It is valid until the
  // solver's next solve.
  const double *history;
  // The number of those estimates.
  int64_t history_length;
  // Whether rounding has kept the residual above the tolerance.
  bool limited_by_rounding;
} warpla_result;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *warpla_version(void);

// Hands back the freed GPU memory that is kept for reuse, so that other libraries can have it.
enum warpla_status warpla_release_memory(void);

// Makes a matrix with its own copy of the arrays.
//
// `device` is "cpu", "cuda" or "cuda:N". Null or "auto" means where the arrays are, or for a large
// matrix on the host a usable GPU. With `ranks`, the arrays hold this rank's rows, and the ranks'
// rows follow each other. Null means this process alone.
enum warpla_status warpla_matrix_create(const struct warpla_csr *csr,
                                        const char *device,
                                        const struct warpla_ranks *ranks,
                                        struct warpla_matrix **matrix);

// Frees a matrix. Its solvers stay valid.
void warpla_matrix_destroy(struct warpla_matrix *matrix);

// Replaces the values by as many, in the order that the matrix was made from. That is much cheaper
// than a new matrix. A solver keeps the old values until `warpla_solver_update`.
//
// A null `memory` means the host's.
enum warpla_status warpla_matrix_update_values(const struct warpla_matrix *matrix,
                                               const void *values,
                                               const struct warpla_memory *memory);

// Tells multigrid and CPR that each node or cell has so many adjacent rows. BSR says so by itself.
enum warpla_status warpla_matrix_set_block_size(const struct warpla_matrix *matrix,
                                                int32_t block_size);

// Gives multigrid the positions of the nodes, and so the rigid-body modes of an elastic part.
//
// `points` has a row for each of the `nodes`, and the layout's `count` is their dimension: 2 or 3.
// They take the place of any near-null space.
enum warpla_status warpla_matrix_set_coordinates(const struct warpla_matrix *matrix,
                                                 int64_t nodes,
                                                 const double *points,
                                                 const struct warpla_layout *layout);

// Gives multigrid up to 32 vectors that the matrix nearly annihilates, with an element for each
// row. They take the place of any coordinates.
enum warpla_status warpla_matrix_set_near_nullspace(const struct warpla_matrix *matrix,
                                                    const double *vectors,
                                                    const struct warpla_layout *layout);

// Gives a field split each row's field, counting from 0 whatever the index base. In a saddle point
// the constraints come last. A null `memory` means the host's.
enum warpla_status warpla_matrix_set_fields(const struct warpla_matrix *matrix,
                                            const int32_t *fields,
                                            const struct warpla_memory *memory);

// y = alpha op(A) x + beta y. With beta = 0, whatever y held is ignored, even NaN.
//
// `trans` is 'N' or 0 for A, 'T' for its transpose and 'H' for its conjugate transpose. The matrix
// keeps a transpose until it is changed. x and y have the same layout, and must not overlap.
//
// For vectors on a GPU the host does not wait, but later work on the layout's stream does.
enum warpla_status warpla_matrix_multiply(const struct warpla_matrix *matrix,
                                          char trans,
                                          double alpha,
                                          const void *x,
                                          double beta,
                                          void *y,
                                          const struct warpla_layout *layout);

// Makes ranks of a communicator. Its `destroy` is called once they, their matrices and their solvers
// are all freed, or at once if this fails.
//
// From now on, this process uses only its share of the machine's memory. It also uses only its
// share of the cores, unless warpla's threads have already started.
enum warpla_status warpla_ranks_create(const struct warpla_communicator *communicator,
                                       struct warpla_ranks **ranks);

// Frees ranks. Their matrices and solvers stay valid.
void warpla_ranks_destroy(struct warpla_ranks *ranks);

// Sets up a solver for the matrix as it is now, on its device.
//
// `config` is the JSON that `warpla solve --config` reads, such as
// `{"method": "cg", "preconditioner": {"type": "ilu", "levels": 1}, "rtol": 1e-10}`. What it leaves
// out is chosen automatically, and so is everything if it is null.
enum warpla_status warpla_solver_create(const struct warpla_matrix *matrix,
                                        const char *config,
                                        struct warpla_solver **solver);

// Frees a solver.
void warpla_solver_destroy(struct warpla_solver *solver);

// Takes the present values of a matrix with the same pattern and scalar type, as in a Newton or time
// step. With `refactor` the preconditioner follows, and otherwise it stays as it is. After an error
// nothing has changed.
enum warpla_status warpla_solver_update(const struct warpla_solver *solver,
                                        const struct warpla_matrix *matrix,
                                        bool refactor);

// Replaces the configuration's limits for later solves: |b - A x| <= max(rtol |b|, atol), within
// `maxiter` steps. A negative number leaves that one as it is.
enum warpla_status warpla_solver_set_tolerances(const struct warpla_solver *solver,
                                                double rtol,
                                                double atol,
                                                int64_t maxiter);

// Solves A x = b. The vectors have the matrix's scalar type, and x may be b.
//
// With `WARPLA_STATUS_NOT_CONVERGED`, x is the best iterate. After any other failure, `result` is as
// it was, and so is x unless there is an observer. `options` and `result` may be null.
enum warpla_status warpla_solver_solve(const struct warpla_solver *solver,
                                       const void *b,
                                       void *x,
                                       const struct warpla_solve_options *options,
                                       struct warpla_result *result);

// Gives the text that a `warpla_description` names. It is valid until this is called again for the
// solver. Other ranks take no part in it.
enum warpla_status warpla_solver_describe(const struct warpla_solver *solver,
                                          int32_t what,
                                          const char **text);

// The message of this thread's latest call that failed, in UTF-8, or "" if none has. It is valid
// until another call fails on this thread.
const char *warpla_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WARPLA_H */
