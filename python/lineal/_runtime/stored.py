"""A model's attributes as plain data, for pickles, and the migration of earlier formats."""

from typing import Any

import numpy as np

from lineal._runtime.native import core

FORMAT_VERSION = 2


def to_state(attributes: dict[str, Any], *, with_sums: bool = False) -> dict[str, Any]:
    """Sums over the rows give rows away, so they are stored only for a stream, which needs them to resume."""
    state = {k: v.state() if isinstance(v, (core.Moments, core.Stream)) else v for k, v in attributes.items()}
    state.pop("_checked", None)
    if not (with_sums or state.get("_is_stream", True)):
        if "_moments" in state:
            state["_moments"] = None
        if state.get("_stream") is not None:
            state["_stream"]["statistics"] = None
    return state | {"_lineal_format": FORMAT_VERSION}


def from_state(state: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(state)
    version = attributes.pop("_lineal_format")
    if version > FORMAT_VERSION:
        raise ValueError(f"This model was saved in format {version}, by a newer lineal. Upgrade to load it.")
    if (moments := attributes.get("_moments")) is not None:
        attributes["_moments"] = core.Moments(_from_format_1(moments) if version == 1 else moments)
    if attributes.get("_stream") is not None:
        attributes["_stream"] = core.Stream(**attributes["_stream"])
    return attributes


def _from_format_1(moments: dict[str, Any]) -> dict[str, Any]:
    """Its square matrix had the targets' products with each other, and one precision served all columns."""
    cols, square = moments["cols"], moments["matrix"]
    last = np.linalg.norm(square[cols:, cols:], axis=0) if moments["is_root"] else square.diagonal()[cols:]
    return moments | {
        "matrix": np.vstack([square[:cols], np.append(np.zeros(cols), last)]),
        "roundoff": core.roundoffs(np.empty((1, cols), "f4" if moments["single_data"] else "f8")),
        "coupled_errors": np.empty((0, 0)),
    }
