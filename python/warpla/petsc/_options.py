"""What PETSc's options database says to warpla."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from warpla._errors import InputError
from warpla.petsc._comm import on_any_rank

#: The keys of a configuration. PETSc decides the last four, so those are read and then left out.
_OF_SET_UP = "method", "preconditioner", "restart", "memory_budget"
_OF_SOLVE = "rtol", "atol", "maxiter", "trans"
_HAS_NO_NORM = "warpla_has_no_norm"


def _database(ksp: Any) -> Any:
    # Importing PETSc starts it, which a program may yet want to do with its own arguments.
    from petsc4py import PETSc

    return PETSc.Options(ksp.getOptionsPrefix())


def asks_for_monitor(ksp: Any) -> bool:
    """petsc4py tells only of the monitors in Python, so PETSc's own are found by their options."""
    return any(name.startswith("ksp_monitor") for name in _database(ksp).getAll())


def take_norm_type(ksp: Any) -> None:
    """Notes the norm type NONE, which multigrid gives its inner solvers, and replaces it.

    PETSc refuses that type for a KSP in Python, even when it is only asked for the type.
    """
    from petsc4py import PETSc

    try:
        is_none = ksp.getNormType() == ksp.NormType.NONE
    except PETSc.Error as error:
        # Only rank 0 has the message.
        if not (is_none := on_any_rank(ksp, "NONE" in str(error))):
            raise
    if is_none or _database(ksp).hasName("ksp_norm_type"):
        # The KSP keeps the note, because each `setFromOptions` may make a new solver for it.
        ksp.setAttr(_HAS_NO_NORM, is_none)
    if is_none:
        ksp.setNormType(ksp.NormType.UNPRECONDITIONED)


def has_no_norm(ksp: Any) -> bool:
    return bool(ksp.getAttr(_HAS_NO_NORM))


def read_options(ksp: Any) -> dict[str, Any]:
    """The keywords that the `-ksp_warpla_` options give."""
    database = _database(ksp)
    prefix = ksp.getOptionsPrefix() or ""
    if (kind := database.getString("pc_type", "none")) != "none":
        raise InputError(
            f"warpla builds its own preconditioner, and cannot use -{prefix}pc_type {kind}: leave "
            f"that out or make it none, and choose with -{prefix}ksp_warpla_preconditioner"
        )
    given = {
        name: database.getString(f"ksp_warpla_{name}", "")
        for name in ("method", "preconditioner", "config", "device")
        if database.hasName(f"ksp_warpla_{name}")
    }
    if "config" not in given:
        return given
    if given.keys() & {"method", "preconditioner"}:
        raise InputError(
            "with -ksp_warpla_config, give the method and the preconditioner within it"
        )
    return _configuration(given.pop("config")) | given


def _configuration(text_or_path: str) -> dict[str, Any]:
    try:
        text = text_or_path if text_or_path[:1] == "{" else Path(text_or_path).read_text("utf-8")
        config = dict(json.loads(text))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"warpla cannot read the configuration {text_or_path}: {error}") from None
    if unknown := config.keys() - {*_OF_SET_UP, *_OF_SOLVE}:
        raise InputError(f"unknown option '{min(unknown)}': choose from {', '.join(_OF_SET_UP)}")
    return {key: value for key, value in config.items() if key in _OF_SET_UP}
