"""Sparse matrices and their files."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import (
    Array,
    DType,
    host_tensor,
    numpy_type,
    refuse_low_precision,
    scalar_type,
    wrap,
    wrap_vectors,
)
from warpla._errors import InputError, InputTypeError, own_memory_errors
from warpla._formats import Parts, is_sparse, parts_of
from warpla._linear import Linear, product
from warpla._ranks import Ranks, collective, ranks_of, together, widest
from warpla._shortcut import shortcut_for
from warpla._sorting import UnsortedSource

if TYPE_CHECKING:
    import numpy.typing as npt


@dataclass(slots=True)
class _Version:
    """One set of a matrix's values, with the Python objects that belong to it.

    New values replace it whole, so that no thread sees a mixture of the old and the new.
    """

    native: _core.Matrix
    #: The caller's values, if a plain matrix may share them on a GPU.
    shared: Array | None = None
    #: The objects around the native transpose and the conjugate one.
    transposes: dict[bool, SparseMatrix] = field(default_factory=dict)

    def ready(self) -> _core.Matrix:
        """The native matrix, ready for warpla's own stream once the caller's writes have run."""
        if self.shared:
            self.shared.acquire()
        return self.native


class SparseMatrix(Linear):
    """A sparse matrix on one device, in the format with the fastest product.

    `A @ x` multiplies by a vector, by several as the columns of an array, or by a sparse matrix.

    >>> import numpy as np, warpla
    >>> A = warpla.SparseMatrix([[2.0, 0.0], [1.0, 3.0]])
    >>> (A @ np.ones(2)).tolist()
    [2.0, 4.0]

    Args:
        a: A SciPy, CuPy, PyTorch or warpla matrix, or a dense array. Its entries may be in any
            order, and duplicates are summed.
        device: "cpu", "cuda" or "cuda:N". "auto" is where the data is, or a usable GPU for host
            data with a million entries or more.
        prepare: Whether to copy the entries into warpla's own format. Otherwise the matrix stays in
            CSR. It then shares the arrays of a sorted CSR matrix with floating-point values, unless
            you name another device. You may change shared values between products, but not the
            indices.
        comm: An mpi4py communicator. `a` then holds this rank's rows with all the columns, and the
            ranks' rows follow each other. Vectors are each rank's own part, and all ranks must make
            the same calls.
        local_columns: With `comm`, the range of columns that this rank owns, which is its part of x
            in a product. The ranks' ranges follow each other. Without it, the matrix must be
            square.
    """

    _how_to_change = "call update_values, or build a new matrix"
    _source: UnsortedSource | None = None

    def __init__(
        self,
        a: Any,
        *,
        device: str = "auto",
        prepare: bool = True,
        comm: Any = None,
        local_columns: range | None = None,
    ) -> None:
        ranks = ranks_of(comm) or ranks_in(a)

        def take() -> None:
            columns = None
            if local_columns is not None:
                if not ranks or ranks_in(a):
                    raise InputError("local_columns needs comm, and rows that have none yet")
                own = _checks.span(local_columns, "local_columns", "columns")
                columns = own.start, own.stop
            self._take(a, str(device), _checks.flag(prepare, "prepare"), ranks, columns)

        together(ranks, take)

    def _take(
        self, a: Any, device: str, prepare: bool, ranks: Ranks, columns: tuple[int, int] | None
    ) -> None:
        if isinstance(a, SparseMatrix):
            native = native_matrix(a, device, ranks=ranks, columns=columns)
            self._adopt(native, prepare, a._data_shape)
            self._version.shared = None if prepare else a._version.shared
            self._source = a._source
        else:
            parts = a if isinstance(a, Parts) else parts_of(a)
            if device == "auto" and not prepare and not ranks:
                native = parts.shared_or_placed()
            else:
                native = parts.assemble(device, ranks=ranks, columns=columns)
            self._adopt(native, prepare, np.shape(parts.values))
            self._version.shared = self._if_shared(wrap(parts.values, "the matrix"))
            if native.was_reordered:
                self._source = UnsortedSource(a, parts)

    def _adopt(self, native: _core.Matrix, prepare: bool, data_shape: tuple[int, ...]) -> None:
        self._data_shape = tuple(data_shape)
        self._shortcuts: dict[type, _core.Shortcut | None] = {}
        self._ranks = native.ranks
        self._version = _Version(native.prepared() if prepare else native)

    def _if_shared(self, values: Array) -> Array | None:
        return values if not self._is_prepared and values.device == self.device != "cpu" else None

    @property
    def _native(self) -> _core.Matrix:
        return self._version.native

    @property
    def _is_prepared(self) -> bool:
        return self._native.is_prepared

    def _current(self) -> _core.Matrix:
        return self._version.ready()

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
        local_columns: range | None = None,
    ) -> SparseMatrix:
        """Build a matrix from CSR arrays of any library, which have the same meaning as in SciPy.

        The other options are those of `SparseMatrix`.
        """
        checked = together(ranks_of(comm), lambda: _checks.shape(shape))
        parts = Parts("csr", checked, indptr, indices, data)
        return cls(parts, device=device, prepare=prepare, comm=comm, local_columns=local_columns)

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
        local_columns: range | None = None,
    ) -> SparseMatrix:
        """Build a matrix from BSR arrays of any library, which have the same meaning as in SciPy.

        `data[k]` is a dense block, and `shape` counts single rows and columns. The other options
        are those of `SparseMatrix`.
        """
        checked = together(ranks_of(comm), lambda: _checks.shape(shape))
        parts = Parts("bsr", checked, indptr, indices, data)
        return cls(parts, device=device, prepare=prepare, comm=comm, local_columns=local_columns)

    @collective
    def update_values(self, data: Any) -> None:
        """Replace the values and keep the pattern, which is much cheaper than a new matrix.

        Solvers, preconditioners and transposes that you obtained earlier keep the old values. A
        plain matrix may share `data` from now on.

        Args:
            data: A matrix that stores the same entries, in any format and order. Or only the
                values, in the shape and order of the CSR, CSC, BSR or COO data that this matrix was
                built from, or else in those of `to_scipy().data`. They are converted to this
                matrix's type.
        """
        if type(data) is not np.ndarray and (isinstance(data, SparseMatrix) or is_sparse(data)):
            return self._update_from_matrix(data)
        values = wrap(data, "data")
        source = self._source and self._source.matrix_of(data, values)
        if source is not None:
            return self._update_from_matrix(source)
        if values.shape != self._data_shape:
            if values.shape == self.shape:
                return self._update_from_matrix(data)
            raise InputError(f"data must have the shape {self._data_shape}, not {values.shape}")
        native = self._version.native.with_values(self._in_own_type(values))
        self._version = _Version(native, self._if_shared(values))
        return None

    def _update_from_matrix(self, a: Any) -> None:
        """On ranks, this sends the same messages as an update from an array."""
        if ranks_in(a) and not self._ranks:
            raise InputError("the new matrix has a comm, but the old one has none")
        if isinstance(a, SparseMatrix):
            self._require_own_kind(a.dtype)
            version = a._version
            other = version.ready()
            shared = version.shared and self._if_shared(version.shared)
        else:
            parts = parts_of(a)
            values = wrap(parts.values, "data")
            other = parts._replace(values=self._in_own_type(values)).assemble(self.device)
            shared = self._if_shared(values)
        self._version = _Version(self._native.with_values_of(other), shared)

    def _in_own_type(self, values: Array) -> _core.Tensor:
        self._require_own_kind(scalar_type(values.dtype, "data"))
        return values.tensor(self.dtype)

    def _require_own_kind(self, dtype: DType) -> None:
        if dtype.kind == "c" and self.dtype.kind != "c":
            raise InputTypeError(f"data is complex, but the matrix is {self.dtype}")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._native.shape

    @property
    def local_rows(self) -> range:
        """This rank's rows, and so its part of A x. Without `comm`, all rows."""
        return range(*self._native.rows)

    @property
    def local_columns(self) -> range:
        """The columns that this rank owns, and so its part of x. Without `comm`, all columns."""
        return range(*self._native.columns)

    @property
    def nnz(self) -> int:
        """The number of stored entries on all ranks, including explicit zeros."""
        return self._native.nnz

    @property
    def block_size(self) -> int:
        """The side of its blocks, if it was built from BSR with square ones, and otherwise 1."""
        return self._native.block_size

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
        """The bytes that this rank's entries take on its device."""
        return self._native.nbytes

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array` with sorted rows. With `comm`, this rank's rows."""
        return to_scipy(self._current())

    @property
    def T(self) -> SparseMatrix:
        """The transpose. It is a copy, which is built on first use and kept."""
        return self._transposed(conjugate=False)

    @property
    def H(self) -> SparseMatrix:
        """The conjugate transpose, kept like `T`."""
        return self._transposed(conjugate=self.dtype.kind == "c")

    def _transposed(self, conjugate: bool) -> SparseMatrix:
        version = self._version
        native = version.ready().transposed(conjugate)
        kept = version.transposes.get(conjugate)
        if kept is None or not kept._native.is_same(native):
            kept = version.transposes[conjugate] = SparseMatrix._of(native, prepare=False)
        return kept

    def _require_apart(self, out: Any) -> None:
        if out is not None and not (self._is_prepared or self._ranks):
            addresses = wrap(out, "out").extent()
            self._native.require_apart(addresses.start, addresses.stop)

    def matvec(self, x: Any, *, out: Any = None, alpha: complex = 1, beta: complex = 0) -> Any:
        """Compute `alpha * A @ x + beta * out`. `A @ x` is the same with the defaults.

        Args:
            x: A vector, or several as the columns of an array. It may also be a sparse matrix, but
                then takes none of the other arguments.
            out: An array that receives the result.
            alpha: The factor of the product.
            beta: The factor of `out`. If it is 0, whatever `out` held is ignored, even NaN.

        Returns:
            `out`, or else a new array of the library and device of `x`. For a sparse `x`, it is a
                plain `SparseMatrix` on this matrix's device.
        """
        shortcut = self._shortcuts.get(type(x))
        if shortcut and type(alpha) is type(beta) is int and alpha == 1 and not beta:
            y = self._version.native.multiply_directly(shortcut, None, x, out)
            if y is not None:
                return y
        if self._ranks:
            return together(self._ranks, lambda: self._any_product(x, out, alpha, beta))
        return self._any_product(x, out, alpha, beta)

    def _any_product(self, x: Any, out: Any, alpha: complex, beta: complex) -> Any:
        factors = a, b = _checks.parts(alpha, "alpha"), _checks.parts(beta, "beta")
        if out is None and any(b):
            raise InputError("beta multiplies out, which was not given")
        if isinstance(x, SparseMatrix) or is_sparse(x):
            if out is not None or a != (1, 0):
                raise InputError("a product with a sparse matrix takes no out, alpha or beta")
            return self._sparse_product(x)
        dtype = self.dtype
        kind = type(x)
        at_least = np.promote_types(dtype, np.complex64) if a[1] or b[1] else dtype
        if kind not in self._shortcuts:
            self._shortcuts[kind] = None if self._ranks else shortcut_for(kind, dtype, self.device)
        if (shortcut := self._shortcuts[kind]) and at_least == dtype:
            y = self._version.native.multiply_directly(shortcut, factors, x, out)
            if y is not None:
                return y
        return self._converted_product(x, out, factors, at_least)

    @own_memory_errors
    def _converted_product(self, x: Any, out: Any, factors: _core._Factors, at_least: DType) -> Any:
        version = self._version
        vectors = wrap_vectors(x, "x", len(self.local_columns), count=None)
        self._require_apart(out)
        dtype = widest(self._ranks, np.promote_types(at_least, scalar_type(vectors.dtype, "x")))
        multiply = functools.partial(version.ready().multiply_add, factors)
        y = product(vectors, len(self.local_rows), out, dtype, multiply, adds=any(factors[1]))
        if version.shared:
            version.shared.release()
        return y

    def _sparse_product(self, other: Any) -> SparseMatrix:
        product = self._current().multiply_matrix(native_matrix(other, self.device))
        return SparseMatrix._of(product, prepare=False)

    __matmul__ = matvec

    def rmatvec(self, x: Any, *, out: Any = None) -> Any:
        """Compute `A.H @ x`. SciPy's linear operators use this name."""
        self._require_apart(out)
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
    a: Any,
    device: Any = "auto",
    at_least: DType | None = None,
    ranks: Ranks = None,
    columns: tuple[int, int] | None = None,
) -> _core.Matrix:
    """Any matrix as a native one, with no more copying than its device and type demand.

    With ranks, one that has none is taken as this rank's rows. `Parts.assemble` explains `columns`.
    """
    if not isinstance(a, SparseMatrix):
        return parts_of(a).assemble(str(device), at_least, ranks, columns)
    ranks = a._ranks or ranks
    dtype = widest(ranks, a.dtype if at_least is None else np.promote_types(a.dtype, at_least))
    native = a._current().promoted(dtype.name)
    # Its device has been chosen already, so "auto" does not weigh its size again.
    native = native.to_device(_core.choose_device(str(device), a.device, 0, ranks))
    return native.distributed(ranks, columns) if ranks and not a._ranks else native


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
    columns = np.empty(native.nnz, np.int32)
    values = np.empty(native.nnz, native.dtype)
    native.export_csr(host_tensor(offsets), host_tensor(columns), host_tensor(values))
    narrow = offsets.astype(np.int32) if native.nnz < 2**31 else offsets
    return Parts("csr", native.shape, narrow, columns, values)


@own_memory_errors
def to_scipy(native: _core.Matrix) -> Any:
    import scipy.sparse

    parts = host_parts(native)
    return scipy.sparse.csr_array((parts.values, parts.inner, parts.outer), shape=parts.shape)


def gallery(
    name: str, *, dtype: npt.DTypeLike = "float64", device: str = "auto", comm: Any = None
) -> SparseMatrix:
    """Generate a test matrix on a regular grid.

    Args:
        name: "poisson1d:N", "poisson2d:N", "poisson3d:N", "diffusion2d:N:S", "diffusion3d:N:S",
            "diffusion27:N:S", "convection2d:N:P" or "convection3d:N:P". N is the number of cells
            along a side. S is the standard deviation of the logarithm of the random coefficients,
            and P is the cell Péclet number. Both may be left out, and default to 1.
        dtype: A floating-point or complex type.
        device: Where to put the matrix, as for `SparseMatrix`.
        comm: An mpi4py communicator. Each of its ranks generates an even share of the rows.
    """
    ranks = ranks_of(comm)

    def generate() -> SparseMatrix:
        problem = _checks.word(name, "name").removeprefix("gallery:")
        scalar = scalar_type(dtype, "dtype")
        refuse_low_precision(numpy_type(dtype), "dtype")
        if scalar.kind != numpy_type(dtype).kind:
            raise InputTypeError(f"dtype must be a floating-point or complex type, not {dtype}")
        return SparseMatrix._of(_core.Matrix.generate(problem, scalar.name, str(device), ranks))

    return together(ranks, generate)
