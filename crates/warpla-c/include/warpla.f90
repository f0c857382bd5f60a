! warpla.h for Fortran 2018, which explains each name. Compile this file with your program.
!
! Matrices, solvers and ranks are of the type c_ptr, and arrays are passed as their c_loc. Text that
! you pass ends with c_null_char. Where C passes a null pointer for a struct, leave the argument out.
module warpla
  use, intrinsic :: iso_c_binding
  implicit none

  enum, bind(c)
    enumerator :: WARPLA_STATUS_OK = 0
    enumerator :: WARPLA_STATUS_NOT_CONVERGED = 1
    enumerator :: WARPLA_STATUS_INVALID_INPUT = 2
    enumerator :: WARPLA_STATUS_NOT_FINITE = 3
    enumerator :: WARPLA_STATUS_SINGULAR = 4
    enumerator :: WARPLA_STATUS_OUT_OF_MEMORY = 5
    enumerator :: WARPLA_STATUS_DEVICE_ERROR = 6
    enumerator :: WARPLA_STATUS_FAILED = 7

    enumerator :: WARPLA_REASON_CONVERGED = 1
    enumerator :: WARPLA_REASON_MAXITER = 2
    enumerator :: WARPLA_REASON_BREAKDOWN = 3
    enumerator :: WARPLA_REASON_STAGNATION = 4
    enumerator :: WARPLA_REASON_DIVERGENCE = 5
    enumerator :: WARPLA_REASON_CALLBACK = 6

    enumerator :: WARPLA_DESCRIPTION_TREE = 1
    enumerator :: WARPLA_DESCRIPTION_SUMMARY = 2
    enumerator :: WARPLA_DESCRIPTION_REPORT = 3

    enumerator :: WARPLA_INDEX_INT32 = 1
    enumerator :: WARPLA_INDEX_INT64 = 2

    enumerator :: WARPLA_LOCATION_HOST = 0
    enumerator :: WARPLA_LOCATION_CUDA = 1

    enumerator :: WARPLA_ORDER_ROW_MAJOR = 1
    enumerator :: WARPLA_ORDER_COLUMN_MAJOR = 2

    enumerator :: WARPLA_SCALAR_FLOAT32 = 1
    enumerator :: WARPLA_SCALAR_FLOAT64 = 2
    enumerator :: WARPLA_SCALAR_COMPLEX64 = 3
    enumerator :: WARPLA_SCALAR_COMPLEX128 = 4
  end enum

  type, bind(c) :: warpla_memory
    integer(c_int32_t) :: location = 0
    integer(c_int32_t) :: gpu = 0
    type(c_ptr) :: stream = c_null_ptr
  end type

  type, bind(c) :: warpla_csr
    integer(c_int64_t) :: rows = 0
    integer(c_int64_t) :: columns = 0
    integer(c_int64_t) :: nnz = 0
    type(c_ptr) :: offsets = c_null_ptr
    type(c_ptr) :: indices = c_null_ptr
    type(c_ptr) :: values = c_null_ptr
    integer(c_int32_t) :: scalar = 0
    integer(c_int32_t) :: index_type = 0
    integer(c_int32_t) :: offset_type = 0
    integer(c_int32_t) :: index_base = 0
    integer(c_int32_t) :: block_size = 0
    integer(c_int32_t) :: block_order = 0
    type(warpla_memory) :: memory = warpla_memory()
  end type

  type, bind(c) :: warpla_layout
    integer(c_int32_t) :: count = 0
    integer(c_int32_t) :: order = 0
    type(warpla_memory) :: memory = warpla_memory()
  end type

  type, bind(c) :: warpla_solve_options
    type(warpla_layout) :: layout = warpla_layout()
    type(c_ptr) :: x0 = c_null_ptr
    type(c_funptr) :: callback = c_null_funptr
    type(c_funptr) :: observer = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
    character(kind=c_char) :: trans = c_null_char
    logical(c_bool) :: last_iterate = .false.
  end type

  type, bind(c) :: warpla_result
    integer(c_int) :: reason
    integer(c_int32_t) :: gpu
    integer(c_int64_t) :: iterations
    real(c_double) :: residual
    real(c_double) :: backward_error
    real(c_double) :: setup_seconds
    real(c_double) :: solve_seconds
    type(c_ptr) :: history
    integer(c_int64_t) :: history_length
    logical(c_bool) :: limited_by_rounding
  end type

  interface
    type(c_ptr) function warpla_version() bind(c)
      import
    end function

    type(c_ptr) function warpla_last_error() bind(c)
      import
    end function

    integer(c_int) function warpla_release_memory() bind(c)
      import
    end function

    subroutine warpla_ranks_destroy(ranks) bind(c)
      import
      type(c_ptr), value :: ranks
    end subroutine

    integer(c_int) function warpla_matrix_create(csr, device, ranks, matrix) bind(c)
      import
      type(warpla_csr), intent(in) :: csr
      character(kind=c_char), intent(in), optional :: device(*)
      type(c_ptr), value :: ranks
      type(c_ptr), intent(out) :: matrix
    end function

    subroutine warpla_matrix_destroy(matrix) bind(c)
      import
      type(c_ptr), value :: matrix
    end subroutine

    integer(c_int) function warpla_matrix_update_values(matrix, values, memory) bind(c)
      import
      type(c_ptr), value :: matrix
      type(c_ptr), value :: values
      type(warpla_memory), intent(in), optional :: memory
    end function

    integer(c_int) function warpla_matrix_set_block_size(matrix, block_size) bind(c)
      import
      type(c_ptr), value :: matrix
      integer(c_int32_t), value :: block_size
    end function

    integer(c_int) function warpla_matrix_set_coordinates(matrix, nodes, points, layout) bind(c)
      import
      type(c_ptr), value :: matrix
      integer(c_int64_t), value :: nodes
      type(c_ptr), value :: points
      type(warpla_layout), intent(in) :: layout
    end function

    integer(c_int) function warpla_matrix_set_near_nullspace(matrix, vectors, layout) bind(c)
      import
      type(c_ptr), value :: matrix
      type(c_ptr), value :: vectors
      type(warpla_layout), intent(in), optional :: layout
    end function

    integer(c_int) function warpla_matrix_set_fields(matrix, fields, memory) bind(c)
      import
      type(c_ptr), value :: matrix
      type(c_ptr), value :: fields
      type(warpla_memory), intent(in), optional :: memory
    end function

    integer(c_int) function warpla_matrix_multiply(matrix, trans, alpha, x, beta, y, layout) bind(c)
      import
      type(c_ptr), value :: matrix
      character(kind=c_char), value :: trans
      real(c_double), value :: alpha
      type(c_ptr), value :: x
      real(c_double), value :: beta
      type(c_ptr), value :: y
      type(warpla_layout), intent(in), optional :: layout
    end function

    integer(c_int) function warpla_solver_create(matrix, config, solver) bind(c)
      import
      type(c_ptr), value :: matrix
      character(kind=c_char), intent(in), optional :: config(*)
      type(c_ptr), intent(out) :: solver
    end function

    subroutine warpla_solver_destroy(solver) bind(c)
      import
      type(c_ptr), value :: solver
    end subroutine

    integer(c_int) function warpla_solver_update(solver, matrix, refactor) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: matrix
      logical(c_bool), value :: refactor
    end function

    integer(c_int) function warpla_solver_set_tolerances(solver, rtol, atol, maxiter) bind(c)
      import
      type(c_ptr), value :: solver
      real(c_double), value :: rtol
      real(c_double), value :: atol
      integer(c_int64_t), value :: maxiter
    end function

    integer(c_int) function warpla_solver_solve(solver, b, x, options, result) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: b
      type(c_ptr), value :: x
      type(warpla_solve_options), intent(in), optional :: options
      type(warpla_result), intent(inout), optional :: result
    end function

    integer(c_int) function warpla_solver_describe(solver, what, text) bind(c)
      import
      type(c_ptr), value :: solver
      integer(c_int32_t), value :: what
      type(c_ptr), intent(out) :: text
    end function
  end interface

contains

  ! A copy of some text that warpla has given.
  function warpla_string(text) result(string)
    type(c_ptr), intent(in) :: text
    character(:), allocatable :: string
    character(kind=c_char), pointer :: characters(:)
    interface
      integer(c_size_t) function strlen(text) bind(c)
        import
        type(c_ptr), value :: text
      end function
    end interface

    call c_f_pointer(text, characters, [strlen(text)])
    allocate (character(size(characters)) :: string)
    string = transfer(characters, string)
  end function

end module warpla
