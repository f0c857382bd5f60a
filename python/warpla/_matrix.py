"""Sparse matrices and their files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import DType, host_tensor, scalar_type
from warpla._errors import InputError
from warpla._formats import Parts, parts_of
from warpla._linear import Apply, Linear

if TYPE_CHECKING:
    import numpy.typing as npt


class SparseMatrix(Linear):
    """A sparse matrix on one device, in the format with the fastest product.

    `a` is a SciPy, CuPy or PyTorch matrix, or a dense array. Entries may be in any order, and
    duplicates are summed. `device` is "auto", "cpu", "cuda" or "cuda:N".

    With `prepare=False` it stays in plain CSR, and shares the arrays of `a` where it can. Do not
    change their indices while it is in use.
    """

    def __init__(self, a: Any, *, device: str = "auto", prepare: bool = True) -> None:
        self._adopt(native_matrix(a, device), prepare)

    def _adopt(self, native: _core.Matrix, prepare: bool) -> None:
        self._native = native.prepared() if prepare else native
        self._wider: dict[DType, _core.Matrix] = {}
        self._transposes: dict[bool, SparseMatrix] = {}
        self._is_prepared = prepare

    @classmethod
    def _of(cls, native: _core.Matrix, prepare: bool = True) -> SparseMatrix:
        matrix = cls.__new__(cls)
        matrix._adopt(native, prepare)
        return matrix

    @classmethod
    def from_csr(
        cls,
        data: Any,
        indices: Any,
        indptr: Any,
        *,
        shape: tuple[int, int],
        device: str = "auto",
        prepare: bool = True,
    ) -> SparseMatrix:
        """From CSR arrays of any library, with SciPy's meaning."""
        parts = Parts("csr", _checks.shape(shape), indptr, indices, data)
        return cls._of(parts.assemble(str(device)), prepare)

    @property
    def shape(self) -> tuple[int, int]:
        return self._native.shape

    @property
    def nnz(self) -> int:
        """Stored entries, zeros included."""
        return self._native.nnz

    @property
    def dtype(self) -> DType:
        return np.dtype(self._native.dtype)

    @property
    def device(self) -> str:
        """Where it is: "cpu" or "cuda:N"."""
        return self._native.device

    @property
    def nbytes(self) -> int:
        """The memory that it takes on its device."""
        return self._native.nbytes

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`, with sorted rows."""
        return to_scipy(self._native)

    def _as_type(self, dtype: DType) -> _core.Matrix:
        if dtype == self.dtype:
            return self._native
        if dtype in self._wider:
            return self._wider[dtype]
        wider = _host_parts(self._native).assemble(self.device, dtype)
        # The caller may change the values of a plain matrix, so a copy of one is not kept.
        return self._wider.setdefault(dtype, wider.prepared()) if self._is_prepared else wider

    @property
    def T(self) -> SparseMatrix:
        """The transpose. It is a copy, which a prepared matrix builds once and keeps."""
        return self._transposed(conjugate=False)

    @property
    def H(self) -> SparseMatrix:
        """The conjugate transpose, kept like `T`."""
        return self._transposed(conjugate=self.dtype.kind == "c")

    def _transposed(self, conjugate: bool) -> SparseMatrix:
        if conjugate in self._transposes:
            return self._transposes[conjugate]
        matrix = SparseMatrix._of(self._native.transposed(conjugate), prepare=False)
        matrix._is_prepared = self._is_prepared
        return self._transposes.setdefault(conjugate, matrix) if self._is_prepared else matrix

    def matvec(self, x: Any, *, out: Any = None, alpha: complex = 1, beta: complex = 0) -> Any:
        """`alpha * A @ x + beta * out`, in `out` or else as an array like `x` on its device.

        With `beta=0`, whatever `out` held is ignored, even NaN.
        """
        a, b = _checks.parts(alpha, "alpha"), _checks.parts(beta, "beta")
        if any(b) and out is None:
            raise InputError("beta multiplies out, which was not given")
        at_least = np.promote_types(self.dtype, np.complex64) if a[1] or b[1] else self.dtype

        def applier(dtype: DType) -> Apply:
            return lambda x, y: self._as_type(dtype).multiply_add(a, x, b, y)

        return self._product(x, out, at_least, applier, adds=any(b))

    def rmatvec(self, x: Any, *, out: Any = None) -> Any:
        """`A.H @ x`, under SciPy's name for it."""
        return self.H.matvec(x, out=out)

    def __repr__(self) -> str:
        rows, columns = self.shape
        return (
            f"<SparseMatrix {rows} x {columns}, {self.nnz} {self.dtype} entries, on {self.device}>"
        )


def native_matrix(a: Any, device: Any = "auto", at_least: DType | None = None) -> _core.Matrix:
    """Any matrix as a native one, with no more copying than its device and type demand."""
    if not isinstance(a, SparseMatrix):
        return parts_of(a).assemble(str(device), at_least)
    native = a._as_type(a.dtype if at_least is None else np.promote_types(a.dtype, at_least))
    # Its device has been chosen already, so "auto" does not weigh its size again.
    return native.to_device(_core.choose_device(str(device), a.device, 0))


def _host_parts(native: _core.Matrix) -> Parts:
    offsets = np.empty(native.shape[0] + 1, np.int64)
    columns, values = np.empty(native.nnz, np.int32), np.empty(native.nnz, native.dtype)
    native.export_csr(host_tensor(offsets), host_tensor(columns), host_tensor(values))
    narrow = offsets.astype(np.int32) if native.nnz < 2**31 else offsets
    return Parts("csr", native.shape, narrow, columns, values)


def to_scipy(native: _core.Matrix) -> Any:
    import scipy.sparse

    parts = _host_parts(native)
    return scipy.sparse.csr_array((parts.values, parts.inner, parts.outer), shape=parts.shape)


def read_matrix(path: _checks.Path, *, device: str = "auto", prepare: bool = True) -> SparseMatrix:
    """Read a Matrix Market file of any variant, gzipped or not, as float64 or complex128."""
    return SparseMatrix._of(_core.Matrix.read(_checks.path(path), str(device)), prepare)


def write_matrix(
    path: _checks.Path,
    A: Any,
    *,
    layout: str = "coordinate",
    field: str | None = None,
    symmetry: str = "general",
) -> None:
    """Write a Matrix Market file, gzipped if its name ends in ".gz", whole or not at all.

    `layout` is "coordinate" or "array". `field` is "real", "complex", "integer" or "pattern", and
    by default follows the matrix. `symmetry` is "general", "symmetric", "skew-symmetric" or
    "hermitian". A choice that would lose values is refused, except "pattern".
    """
    field = None if field is None else _checks.word(field, "field")
    variant = _checks.word(layout, "layout"), field, _checks.word(symmetry, "symmetry")
    native_matrix(A, "cpu").write(_checks.path(path), *variant)


def gallery(name: str, *, dtype: npt.DTypeLike = "float64", device: str = "auto") -> SparseMatrix:
    """A generated problem, such as "poisson3d:100", "diffusion2d:500:3" or "convection3d:64"."""
    name = _checks.word(name, "name").removeprefix("gallery:")
    return SparseMatrix._of(
        _core.Matrix.generate(name, scalar_type(dtype, "dtype").name, str(device))
    )
