! Solves two coupled diffusion equations for two right-hand sides, from Fortran's own arrays: blocks
! and vectors in column-major order, and indices that count from 1.
!
!   gfortran $(pkg-config --variable=includedir warpla)/warpla.f90 blocks.f90 $(pkg-config --libs warpla)
!
! The equations are -u'' + C u = f on (0, 1). The three-point stencil is exact for
! u = a x (1 - x), so the answers can be checked.
program blocks
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use warpla
  implicit none

  integer, parameter :: nodes = 200
  real(c_double), parameter :: h = 1.0_c_double / (nodes + 1)
  real(c_double), parameter :: identity(2, 2) = reshape([1, 0, 0, 1], [2, 2])
  real(c_double), parameter :: coupling(2, 2) = reshape([30, -5, -20, 10], [2, 2])
  ! Each right-hand side has a column of these as its a.
  real(c_double), parameter :: amplitudes(2, 2) = reshape([1, 2, -3, 1], [2, 2])

  integer(c_int32_t), target :: offsets(nodes + 1), indices(3 * nodes)
  real(c_double), target :: values(2, 2, 3 * nodes), f(2, nodes, 2), u(2, nodes, 2)
  real(c_double) :: exact(2, nodes, 2), error
  type(warpla_csr) :: csr
  type(warpla_solve_options) :: options
  type(warpla_result) :: result
  type(c_ptr) :: matrix, solver
  integer :: node, column, nnz

  nnz = 0
  do node = 1, nodes
    offsets(node) = nnz + 1
    do column = max(node - 1, 1), min(node + 1, nodes)
      nnz = nnz + 1
      indices(nnz) = column
      values(:, :, nnz) = merge(2 * identity / h**2 + coupling, -identity / h**2, column == node)
    end do
    exact(:, node, :) = amplitudes * node * h * (1 - node * h)
    f(:, node, :) = 2 * amplitudes + matmul(coupling, exact(:, node, :))
  end do
  offsets(nodes + 1) = nnz + 1

  csr = warpla_csr(rows=2 * nodes, columns=2 * nodes, nnz=nnz, offsets=c_loc(offsets), &
                   indices=c_loc(indices), values=c_loc(values), scalar=WARPLA_SCALAR_FLOAT64, &
                   index_type=WARPLA_INDEX_INT32, index_base=1, block_size=2, &
                   block_order=WARPLA_ORDER_COLUMN_MAJOR)
  options%layout = warpla_layout(count=2, order=WARPLA_ORDER_COLUMN_MAJOR)
  call check(warpla_matrix_create(csr, "auto" // c_null_char, c_null_ptr, matrix))
  call check(warpla_solver_create(matrix, '{"rtol": 1e-10}' // c_null_char, solver))
  call check(warpla_solver_solve(solver, c_loc(f), c_loc(u), options, result))
  call warpla_solver_destroy(solver)
  call warpla_matrix_destroy(matrix)

  error = maxval(abs(u - exact))
  print "(i0, a, es7.1, a, es7.1)", result%iterations, " iterations, residual ", result%residual, &
    ", error ", error
  if (result%reason /= WARPLA_REASON_CONVERGED .or. .not. error < 1e-8_c_double) error stop

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status

    if (status == WARPLA_STATUS_OK) return
    write (error_unit, "(2a)") "warpla: ", warpla_string(warpla_last_error())
    error stop
  end subroutine check

end program blocks
