"""Placing host data on several devices, in one process or many."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._backend import Array, is_sparse, to_numpy
from .alignment import refuse_misaligned
from .inputs import as_non_negative, as_vector
from .tables import as_table


class Sharded(NamedTuple):
    """Rows spread over devices. Padding has weight zero, so pass all three to `fit`."""

    X: Array
    y: Array
    sample_weight: Array


def _local(X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    refuse_misaligned(X=X, y=y, sample_weight=sample_weight)
    if is_sparse(X := as_table(X)[0]):
        raise ValueError("shard takes dense rows of numbers only: encode any categories first, alike in every process.")
    X = to_numpy(X)
    weights = 1.0 if sample_weight is None else sample_weight
    return X, to_numpy(as_vector(y, "y", len(X))), to_numpy(as_non_negative(weights, "sample_weight", len(X)))


def shard(X: Any, y: Any, sample_weight: Any = None, *, mesh: Mesh | None = None) -> Sharded:
    """Spread rows evenly over devices, for any number of rows.

    Under ``jax.distributed`` every process calls this with its own rows, as many as it has, and
    gets the arrays of all rows. ``mesh`` defaults to all devices; rows are split over all its axes.
    """
    mesh = Mesh(np.array(jax.devices()), ("rows",)) if mesh is None else mesh
    sharding, devices = NamedSharding(mesh, PartitionSpec(mesh.axis_names)), mesh.local_devices
    facts = np.full(4, -1, np.int32)
    try:
        X, y, weights = _local(X, y, sample_weight)
        facts[:] = -(-len(X) // len(devices)), X.shape[1], X.dtype != np.float32, y.dtype.kind == "f"
    finally:  # Even a process with bad input takes part, so that no other waits for ever.
        everyone = multihost_utils.process_allgather(facts).reshape(-1, 4)
    if (everyone < 0).any():
        raise ValueError(f"Process {everyone[:, 0].argmin()} was given bad input; its own error names the cause.")
    if np.ptp(everyone[:, 1]):
        raise ValueError(f"The processes have different numbers of columns: {everyone[:, 1].tolist()}.")
    rows, _, double, floating = everyone.max(axis=0).tolist()
    dtype = np.float64 if double else np.float32

    def spread(array: Array, dtype: Any) -> Array:
        parts = []
        for part, device in zip(np.array_split(array, len(devices)), devices, strict=True):
            if len(part) < rows:
                part = np.concatenate([part, np.zeros((rows - len(part), *part.shape[1:]), part.dtype)])
            parts.append(jax.device_put(np.array(part, dtype), device))
        return jax.make_array_from_single_device_arrays((rows * mesh.size, *array.shape[1:]), sharding, parts)

    with jax.enable_x64(bool(double)):
        return Sharded(
            spread(X, dtype),
            spread(y if floating else y.clip(-1, 2**31 - 1), dtype if floating else np.int32),
            spread(weights, dtype),
        )
