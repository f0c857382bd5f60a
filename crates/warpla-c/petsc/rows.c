// Reading the entries of a PETSc matrix.
#include <sys/mman.h>

#include "plugin.h"

#if defined(PETSC_USE_REAL_DOUBLE) && defined(PETSC_USE_COMPLEX)
#define SCALAR WARPLA_SCALAR_COMPLEX128
#elif defined(PETSC_USE_REAL_DOUBLE)
#define SCALAR WARPLA_SCALAR_FLOAT64
#elif defined(PETSC_USE_REAL_SINGLE) && defined(PETSC_USE_COMPLEX)
#define SCALAR WARPLA_SCALAR_COMPLEX64
#elif defined(PETSC_USE_REAL_SINGLE)
#define SCALAR WARPLA_SCALAR_FLOAT32
#else
#error "warpla needs a PETSc in single or double precision"
#endif

// Asks for huge pages, because faulting memory in 4 KiB at a time costs more than filling it.
static void PreferHugePages(void* memory, size_t bytes) {
  const uintptr_t page = 2 << 20;
  const uintptr_t start = ((uintptr_t)memory + page - 1) / page * page;
  const uintptr_t end = ((uintptr_t)memory + bytes) / page * page;
  if (start < end) madvise((void*)start, end - start, MADV_HUGEPAGE);
}

// A new reference to a matrix with the entries of A, whose rows MatGetRow gives whole.
static PetscErrorCode WithWholeRows(Mat A, Mat* whole) {
  PetscBool must_convert;
  PetscBool has_rows;
  MatType type;

  PetscFunctionBegin;
  // SBAIJ stores one triangle, and the other two are made of parts.
  PetscCall(PetscObjectTypeCompareAny((PetscObject)A, &must_convert, MATSEQSBAIJ, MATMPISBAIJ,
                                      MATNEST, MATIS, ""));
  if (must_convert) {
    PetscCall(MatConvert(A, MATAIJ, MAT_INITIAL_MATRIX, whole));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(MatHasOperation(A, MATOP_GET_ROW, &has_rows));
  PetscCall(MatGetType(A, &type));
  PetscCheck(has_rows, PetscObjectComm((PetscObject)A), PETSC_ERR_SUP,
             "warpla needs the entries of the operator, which a matrix of type %s does not give: "
             "use an assembled one, such as aij",
             type);
  PetscCall(PetscObjectReference((PetscObject)A));
  *whole = A;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode RowsRead(Mat A, Rows* rows) {
  Mat whole;
  PetscInt first;
  PetscInt width;
  PetscInt length;
  const PetscInt* columns;
  const PetscScalar* values;

  PetscFunctionBegin;
  PetscCall(MatGetLocalSize(A, &rows->count, &width));
  PetscCheck(rows->count == width, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ,
             "warpla needs a square matrix whose ranks own the same rows as columns, but this one "
             "has %" PetscInt_FMT " rows and %" PetscInt_FMT " columns",
             rows->count, width);
  PetscCall(WithWholeRows(A, &whole));
  PetscCall(MatGetOwnershipRange(whole, &first, NULL));
  PetscCall(PetscCalloc1(rows->count + 1, &rows->offsets));
  for (PetscInt i = 0; i < rows->count; i++) {
    PetscCall(MatGetRow(whole, first + i, &length, NULL, NULL));
    rows->offsets[i + 1] = rows->offsets[i] + length;
    PetscCall(MatRestoreRow(whole, first + i, &length, NULL, NULL));
  }
  const size_t nnz = (size_t)rows->offsets[rows->count];
  PetscCall(PetscMalloc1(nnz, &rows->columns));
  PetscCall(PetscMalloc1(nnz, &rows->values));
  PreferHugePages(rows->columns, nnz * sizeof(PetscInt));
  PreferHugePages(rows->values, nnz * sizeof(PetscScalar));
  for (PetscInt i = 0; i < rows->count; i++) {
    PetscCall(MatGetRow(whole, first + i, &length, &columns, &values));
    for (PetscInt k = 0; k < length; k++) {
      rows->columns[rows->offsets[i] + k] = columns[k];
      rows->values[rows->offsets[i] + k] = values[k];
    }
    PetscCall(MatRestoreRow(whole, first + i, &length, &columns, &values));
  }
  PetscCall(MatDestroy(&whole));
  PetscFunctionReturn(PETSC_SUCCESS);
}

// It compares this rank's rows alone. Rows that were never read are like no others.
PetscErrorCode RowsHaveSamePattern(const Rows* a, const Rows* b, PetscBool* are_alike) {
  PetscFunctionBegin;
  *are_alike = (PetscBool)(a->offsets && b->offsets && a->count == b->count);
  if (*are_alike) PetscCall(PetscArraycmp(a->offsets, b->offsets, a->count + 1, are_alike));
  if (*are_alike) PetscCall(PetscArraycmp(a->columns, b->columns, a->offsets[a->count], are_alike));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode RowsToMatrix(const Rows* rows, MPI_Comm comm, const char* device,
                            const warpla_ranks* ranks, warpla_matrix** matrix) {
  const warpla_csr csr = {
      .rows = rows->count,
      .columns = rows->count,
      .nnz = rows->offsets[rows->count],
      .offsets = rows->offsets,
      .indices = rows->columns,
      .values = rows->values,
      .scalar = SCALAR,
      .index_type = sizeof(PetscInt) == sizeof(int64_t) ? WARPLA_INDEX_INT64 : WARPLA_INDEX_INT32,
      .offset_type = WARPLA_INDEX_INT64,
  };

  PetscFunctionBegin;
  WarplaCall(comm, warpla_matrix_create(&csr, device[0] ? device : NULL, ranks, matrix));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode RowsFree(Rows* rows) {
  PetscFunctionBegin;
  PetscCall(PetscFree(rows->offsets));
  PetscCall(PetscFree(rows->columns));
  PetscCall(PetscFree(rows->values));
  PetscFunctionReturn(PETSC_SUCCESS);
}
