"""Sparse matrices and their files."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import Array, DType, host_tensor, scalar_type, wrap, wrap_vectors
from warpla._errors import InputError, InputTypeError
from warpla._formats import Parts, parts_of
from warpla._linear import Apply, Linear, product
from warpla._ranks import Ranks, collective, ranks_of, together, widest
from warpla._shortcut import shortcut_for

if TYPE_CHECKING:
    import numpy.typing as npt


class SparseMatrix(Linear):
    """A sparse matrix on one device, in the format with the fastest product.

    `a` is a SciPy, CuPy or PyTorch matrix, or a dense array. Entries may be in any order, and
    duplicates are summed. `device` is "auto", "cpu", "cuda" or "cuda:N".

    With `prepare=False` it stays in plain CSR, and if `a` is sorted CSR on that device it shares
    the arrays. Their values may then change between products, but not their indices.

    With `comm`, an mpi4py communicator, `a` holds this rank's rows with all the columns. The ranks'
    rows follow each other and make up a square matrix. Vectors are then each rank's own part, and
    all ranks make the same calls.
    """

    #: The caller's values, if a plain matrix may share them on a GPU.
    _shared: Array | None = None

    def __init__(
        self, a: Any, *, device: str = "auto", prepare: bool = True, comm: Any = None
    ) -> None:
        ranks = ranks_of(comm) or ranks_in(a)
        together(ranks, lambda: self._take(a, str(device), _checks.flag(prepare, "prepare"), ranks))

    def _take(self, a: Any, device: str, prepare: bool, ranks: Ranks) -> None:
        if isinstance(a, SparseMatrix):
            native = native_matrix(a, device, ranks=ranks)
            self._adopt(native, prepare or a._is_prepared, a._data_shape)
            self._shared = None if prepare else a._shared
        else:
            parts = a if isinstance(a, Parts) else parts_of(a)
            self._adopt(parts.assemble(device, ranks=ranks), prepare, np.shape(parts.values))
            self._shared = None if prepare else self._if_on_device(wrap(parts.values, "the matrix"))

    def _adopt(self, native: _core.Matrix, prepare: bool, data_shape: tuple[int, ...]) -> None:
        self._is_prepared, self._data_shape = prepare, tuple(data_shape)
        self._shortcuts: dict[type, _core.Shortcut | None] = {}
        self._set_native(native.prepared() if prepare else native)

    def _set_native(self, native: _core.Matrix) -> None:
        self._native, self._ranks = native, native.ranks
        self._wider: dict[DType, _core.Matrix] = {}
        self._transposes: dict[bool, tuple[SparseMatrix, _core.Matrix]] = {}

    def _if_on_device(self, values: Array) -> Array | None:
        return values if values.device == self.device != "cpu" else None

    def _current(self) -> _core.Matrix:
        """The native matrix, ready for warpla's own stream once the caller's writes have run."""
        if self._shared:
            self._shared.acquire()
        return self._native

    @classmethod
    def _of(cls, native: _core.Matrix, prepare: bool = True) -> SparseMatrix:
        matrix = cls.__new__(cls)
        matrix._adopt(native, prepare, (native.local_nnz,))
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
        comm: Any = None,
    ) -> SparseMatrix:
        """From CSR arrays of any library, with SciPy's meaning."""
        checked = together(ranks_of(comm), lambda: _checks.shape(shape))
        return cls(
            Parts("csr", checked, indptr, indices, data), device=device, prepare=prepare, comm=comm
        )

    @classmethod
    def from_bsr(
        cls,
        data: Any,
        indices: Any,
        indptr: Any,
        *,
        shape: tuple[int, int],
        device: str = "auto",
        prepare: bool = True,
        comm: Any = None,
    ) -> SparseMatrix:
        """From BSR arrays of any library, with SciPy's meaning: `data[k]` is a dense block."""
        checked = together(ranks_of(comm), lambda: _checks.shape(shape))
        return cls(
            Parts("bsr", checked, indptr, indices, data), device=device, prepare=prepare, comm=comm
        )

    @collective
    def update_values(self, data: Any) -> None:
        """Replace the values and keep the pattern, which is much cheaper than a new matrix.

        `data` has the shape and order of the CSR, CSC, BSR or COO data that the matrix was built
        from, or else of `to_scipy().data`. It is converted to the matrix's type. Solvers,
        preconditioners and transposes that exist already keep the old values. A plain matrix may
        share `data` from now on.

        SciPy and CuPy sort a matrix in place in many operations, which changes that order. Call its
        `sum_duplicates()` before you build from it, and before you take its `data`.
        """
        values = wrap(data, "data")
        if values.shape != self._data_shape:
            raise InputError(f"data must have the shape {self._data_shape}, not {values.shape}")
        if scalar_type(values.dtype, "data").kind == "c" and self.dtype.kind != "c":
            raise InputTypeError(f"data is complex, but the matrix is {self.dtype}")
        native = self._native.with_values(values.tensor(self.dtype))
        self._set_native(native.prepared() if self._ranks and self._is_prepared else native)
        self._shared = None if self._is_prepared else self._if_on_device(values)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._native.shape

    @property
    def local_rows(self) -> range:
        """This rank's rows, and so its part of each vector. Without `comm`, all rows."""
        return range(*self._native.rows)

    @property
    def nnz(self) -> int:
        """Stored entries, zeros included, on all ranks."""
        return self._native.nnz

    @property
    def dtype(self) -> DType:
        """The NumPy type of its entries."""
        return np.dtype(self._native.dtype)

    @property
    def device(self) -> str:
        """Where it is: "cpu" or "cuda:N"."""
        return self._native.device

    @property
    def nbytes(self) -> int:
        """The memory that this rank's entries take on its device."""
        return self._native.nbytes

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`, with sorted rows. With `comm`, the local ones."""
        return to_scipy(self._current())

    def _as_type(self, dtype: DType) -> _core.Matrix:
        if dtype == self.dtype:
            return self._current()
        if dtype in self._wider:
            return self._wider[dtype]
        wider = host_parts(self._current()).assemble(self.device, dtype, self._ranks)
        # The caller may change the values of a plain matrix, so a copy of one is not kept.
        return self._wider.setdefault(dtype, wider.prepared()) if self._is_prepared else wider

    @property
    def T(self) -> SparseMatrix:
        """The transpose. It is a copy, which is built on first use and kept."""
        return self._transposed(conjugate=False)

    @property
    def H(self) -> SparseMatrix:
        """The conjugate transpose, kept like `T`."""
        return self._transposed(conjugate=self.dtype.kind == "c")

    def _transposed(self, conjugate: bool) -> SparseMatrix:
        if self._ranks:
            raise InputError("a matrix with comm cannot be transposed")
        kept = self._transposes.get(conjugate)
        # The values of a plain matrix may have changed, and so may those of the copy.
        if kept and self._is_prepared and kept[0]._native is kept[1]:
            return kept[0]
        matrix = SparseMatrix._of(self._current().transposed(conjugate), prepare=False)
        matrix._is_prepared = self._is_prepared
        self._transposes[conjugate] = matrix, matrix._native
        return matrix

    def matvec(self, x: Any, *, out: Any = None, alpha: complex = 1, beta: complex = 0) -> Any:
        """`alpha * A @ x + beta * out`, in `out` or else as an array like `x` on its device.

        `x` is a vector, or several as the columns of a matrix. With `beta=0`, whatever `out` held
        is ignored, even NaN.
        """
        shortcut = self._shortcuts.get(type(x))
        if shortcut and type(alpha) is type(beta) is int and alpha == 1 and not beta:
            y = self._native.multiply_directly(shortcut, None, x, out)
            if y is not None:
                return y
        if self._ranks:
            return self._spread_product(x, out, (alpha, beta))
        return self._any_product(
            x, out, (_checks.parts(alpha, "alpha"), _checks.parts(beta, "beta"))
        )

    @collective
    def _spread_product(self, x: Any, out: Any, factors: tuple[complex, complex]) -> Any:
        if factors != (1, 0):
            raise InputError("a matrix with comm takes no alpha or beta")
        vector = wrap_vectors(x, "x", len(self.local_rows))
        dtype = widest(self._ranks, np.promote_types(self.dtype, scalar_type(vector.dtype, "x")))
        multiply = self._as_type(dtype).multiply_spread
        return product(vector, len(self.local_rows), out, dtype, lambda _: multiply)

    def _any_product(self, x: Any, out: Any, factors: _core._Factors) -> Any:
        a, b = factors
        if out is None and any(b):
            raise InputError("beta multiplies out, which was not given")
        dtype, kind = self.dtype, type(x)
        at_least = np.promote_types(dtype, np.complex64) if a[1] or b[1] else dtype
        if kind not in self._shortcuts:
            self._shortcuts[kind] = shortcut_for(kind, dtype, self.device)
        if (shortcut := self._shortcuts[kind]) and at_least == dtype:
            y = self._native.multiply_directly(shortcut, factors, x, out)
            if y is not None:
                return y

        def applier(dtype: DType) -> Apply:
            return functools.partial(self._as_type(dtype).multiply_add, factors)

        vectors = wrap_vectors(x, "x", self.shape[1], count=None)
        y = product(vectors, self.shape[0], out, at_least, applier, adds=any(b))
        if self._shared:
            self._shared.release()
        return y

    __matmul__ = matvec

    def rmatvec(self, x: Any, *, out: Any = None) -> Any:
        """`A.H @ x`, under SciPy's name for it."""
        return self.H.matvec(x, out=out)

    def __repr__(self) -> str:
        rows, columns = self.shape
        here = f"rows {self.local_rows.start}:{self.local_rows.stop} " if self._ranks else ""
        entries = f"{self.nnz} {self.dtype} entries"
        return f"<SparseMatrix {rows} x {columns}, {entries}, {here}on {self.device}>"


def ranks_in(a: Any) -> Ranks:
    """Those of a matrix that was made with `comm`."""
    return a._ranks if isinstance(a, SparseMatrix) else None


def native_matrix(
    a: Any, device: Any = "auto", at_least: DType | None = None, ranks: Ranks = None
) -> _core.Matrix:
    """Any matrix as a native one, with no more copying than its device and type demand.

    With ranks, one that has none is taken as this rank's rows.
    """
    if not isinstance(a, SparseMatrix):
        return parts_of(a).assemble(str(device), at_least, ranks)
    ranks = a._ranks or ranks
    native = a._as_type(
        widest(ranks, a.dtype if at_least is None else np.promote_types(a.dtype, at_least))
    )
    # Its device has been chosen already, so "auto" does not weigh its size again.
    device = _core.choose_device(str(device), a.device, 0, ranks)
    if a._ranks and not any(a._ranks.gather(device != a.device)):
        return native
    native = native.to_device(device)
    return native.spread(ranks) if ranks and not a._ranks else native


def new_values(a: Any, device: str, dtype: DType, ranks: Ranks) -> _core.Matrix:
    """A matrix that is to replace one of this type on this device."""
    if ranks_in(a) and not ranks:
        raise InputError("the new matrix has a comm, but the old one has none")
    native = native_matrix(a, device, dtype, ranks)
    if native.dtype != dtype:
        raise InputTypeError(
            f"the new matrix is {native.dtype}: convert it to the old one's {dtype}"
        )
    return native


def host_parts(native: _core.Matrix) -> Parts:
    native = native.local_part() if native.ranks else native
    offsets = np.empty(native.shape[0] + 1, np.int64)
    columns, values = np.empty(native.nnz, np.int32), np.empty(native.nnz, native.dtype)
    native.export_csr(host_tensor(offsets), host_tensor(columns), host_tensor(values))
    narrow = offsets.astype(np.int32) if native.nnz < 2**31 else offsets
    return Parts("csr", native.shape, narrow, columns, values)


def to_scipy(native: _core.Matrix) -> Any:
    import scipy.sparse

    parts = host_parts(native)
    return scipy.sparse.csr_array((parts.values, parts.inner, parts.outer), shape=parts.shape)


def gallery(
    name: str, *, dtype: npt.DTypeLike = "float64", device: str = "auto", comm: Any = None
) -> SparseMatrix:
    """A generated problem, such as "poisson3d:100", "diffusion2d:500:3" or "convection3d:64".

    With `comm`, each rank generates an even share of the rows.
    """
    ranks = ranks_of(comm)

    def generate() -> SparseMatrix:
        problem, scalar = (
            _checks.word(name, "name").removeprefix("gallery:"),
            scalar_type(dtype, "dtype"),
        )
        return SparseMatrix._of(_core.Matrix.generate(problem, scalar.name, str(device), ranks))

    return together(ranks, generate)
