"""The solver that a user would assemble from NVIDIA's libraries."""

from collections.abc import Callable

import cupy as cp
import cupyx.cusparse
import vendor
from problems import Array, Matrix
from vendor import Run

Preconditioner = Callable[[Matrix, Array, Array], Run]


def ilu0(a: Matrix, r: Array, z: Array) -> Run:
    """Factor with cuSPARSE; returns a callable for z = U⁻¹ L⁻¹ r."""
    factors, between = a.copy(), cp.empty_like(r)
    cupyx.cusparse.csrilu02(factors)
    lower = vendor.triangular_solve(factors, r, between, upper=False)
    upper = vendor.triangular_solve(factors, between, z, upper=True)
    return lambda: (lower(), upper())


def jacobi(a: Matrix, r: Array, z: Array) -> Run:
    """A callable for z = D⁻¹ r."""
    diagonal = a.diagonal()
    return lambda: cp.divide(r, diagonal, out=z)


_advance = cp.ElementwiseKernel(
    "T alpha, T p, T q", "T x, T r", "x += alpha * p; r -= alpha * q", "advance"
)
_turn = cp.ElementwiseKernel("T beta, T z", "T p", "p = z + beta * p", "turn")


def cg(
    a: Matrix, b: Array, preconditioner: Preconditioner, rtol: float = 1e-8, maxiter: int = 20_000
) -> tuple[Array, int]:
    """Preconditioned CG, set-up included, with fused updates and cuBLAS dots: (x, iterations)."""
    x, z, p, q = (cp.zeros_like(b) for _ in range(4))
    r = b.copy()
    precondition, multiply = preconditioner(a, r, z), vendor.csr_spmv(a, p, q)
    goal, rz = rtol**2 * float(vendor.dot(b, b)), cp.ones(())
    for iteration in range(1, maxiter + 1):
        precondition()
        rz, previous = vendor.dot(r, z), rz
        _turn(rz / previous, z, p)
        multiply()
        _advance(rz / vendor.dot(p, q), p, q, x, r)
        if float(vendor.dot(r, r)) <= goal:
            return x, iteration
    raise RuntimeError("no convergence")


_bend = cp.ElementwiseKernel(
    "T beta, T omega, T r, T v", "T p", "p = r + beta * (p - omega * v)", "bend"
)


def bicgstab(
    a: Matrix, b: Array, preconditioner: Preconditioner, rtol: float = 1e-8, maxiter: int = 20_000
) -> tuple[Array, int]:
    """The same for BiCGStab, preconditioned on the right."""
    x, z, p, v, t, right = (cp.zeros_like(b) for _ in range(6))
    r = b.copy()
    precondition = preconditioner(a, right, z)
    into_v, into_t = vendor.csr_spmv(a, z, v), vendor.csr_spmv(a, z, t)
    goal, (rho, alpha, omega) = rtol**2 * float(vendor.dot(b, b)), cp.ones(3)
    for iteration in range(1, maxiter + 1):
        rho, previous = vendor.dot(b, r), rho
        _bend(rho / previous * alpha / omega, omega, r, v, p)
        right[:] = p
        precondition()
        into_v()
        alpha = rho / vendor.dot(b, v)
        _advance(alpha, z, v, x, r)
        right[:] = r
        precondition()
        into_t()
        omega = vendor.dot(t, r) / vendor.dot(t, t)
        _advance(omega, z, t, x, r)
        if float(vendor.dot(r, r)) <= goal:
            return x, iteration
    raise RuntimeError("no convergence")
