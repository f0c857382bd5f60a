"""A pytest plug-in that runs the installed SciPy's own tests on `warpla.scipy`."""

import numpy as np
import pytest
import warpla
from scipy._lib import _array_api
from scipy.sparse.linalg import _isolve

NAMES = "bicgstab", "cg", "gmres", "minres"

#: The tests that may fail. docs/scipy.md explains each difference.
DIFFERENCES = {
    "TestGMRES.test_basic": "GMRES minimises the row-scaled residual if the rows are uneven",
    "TestGMRES.test_callback": "GMRES is preconditioned on the right",
    "TestGMRES.test_defective_precond_breakdown": "it needs 0 where rounding leaves 2e-31",
    "TestGMRES.test_restrt_dep": "SciPy 1.14 removed restrt",
    "test_positional_deprecation": "SciPy 1.14 removed positional tolerances",
}

# From SciPy 1.18 on, the tests look up which array libraries each function takes.
capabilities = getattr(_array_api, "xp_capabilities_table", {})
for name in NAMES:
    theirs, ours = getattr(_isolve, name), getattr(warpla.scipy, name)
    capabilities[ours] = capabilities.get(theirs)
    setattr(_isolve, name, ours)


@pytest.fixture
def xp():
    """The array library. SciPy's own `conftest.py`, which offers others, needs more packages."""
    return _array_api.array_namespace(np.empty(0))


def is_ours(solver):
    return any(solver is getattr(warpla.scipy, name) for name in NAMES)


def is_about_ours(item):
    """Whether it calls one of the stand-ins, by a parameter or by name."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    solver = parameters.get("solver") or getattr(parameters.get("case"), "solver", None)
    if solver is not None:
        return is_ours(solver)
    return not {*NAMES, "_SOLVERS"}.isdisjoint(item.function.__code__.co_names)


def pytest_collection_modifyitems(items):
    for module in {item.module for item in items}:
        assert is_ours(module.minres), f"{module.__name__} would test SciPy's own solvers"
    items[:] = filter(is_about_ours, items)
    for item in items:
        if reason := DIFFERENCES.get(item.function.__qualname__):
            item.add_marker(pytest.mark.xfail(reason=reason))
