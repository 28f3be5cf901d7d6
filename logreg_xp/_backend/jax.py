"""JAX: the same loops and branches as compiled control flow, and JAX's precision settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from math import gcd
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import enable_x64, lax

from .arrays import Array, DType, Scalar
from .base import Backend, Limits
from .implicit import mark_not_differentiable, solution_of
from .interrupts import stoppable_loop, ticket, while_awaited
from .sparse import Triplets

jax.tree_util.register_dataclass(Triplets, ["values", "rows", "columns", "centre"], ["shape"])

CPU = Limits(window=2**19, program_cost=1.5e6)
GPU = Limits(overhead=6e7, window=2**24, program_cost=5e8)


@contextmanager
def _usual_promotion() -> Iterator[None]:
    """The Array API's rules, which this package is written to. Stricter ones are for the user's own code."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def _same(value: Any) -> Any:
    return value


@jax.custom_batching.custom_vmap  # type: ignore[untyped-decorator]
def _in_any_lane(flags: Array, owner: Array | None) -> Array:
    """The flags or, under a ``vmap`` whose members share the ``owner``, whether each holds for any member."""
    return flags


@_in_any_lane.def_vmap  # type: ignore[untyped-decorator]
def _(size: int, batched: Sequence[Any], flags: Array, owner: Array) -> tuple[Array, bool]:
    return (flags, batched[0]) if batched[1] or not batched[0] else (_in_any_lane(jnp.any(flags, axis=0), owner), False)


class JaxBackend(Backend):
    compiles = True

    scalar = integer = flag = staticmethod(_same)
    maximum = staticmethod(jnp.maximum)
    minimum = staticmethod(jnp.minimum)

    @property
    def limits(self) -> Limits:
        return GPU if jax.default_backend() == "gpu" else CPU

    def narrowed(self) -> Backend:
        return jax_backend(np.float32)

    @contextmanager
    def session(self, size: float) -> Iterator[None]:
        # float64 is only ever chosen outside a user's transform, or with x64 already on.
        wide = self.dtype == np.float64 or jax.config.jax_enable_x64
        with enable_x64(wide), jax.default_matmul_precision("highest"), _usual_promotion():
            yield

    def run[T](self, function: Callable[..., T], arrays: Any, options: Any) -> T:
        return _run(function, self, arrays, options, None)

    def run_long[T](self, function: Callable[..., T], arrays: Any, options: Any) -> T:
        # A user's own program must hold no callback, and one process must not leave a loop that others are still in.
        if any(map(is_traced, jax.tree.leaves(arrays))) or _is_staging() or jax.process_count() > 1:
            return self.run(function, arrays, options)
        wide, device = jax.config.jax_enable_x64, jax.config.jax_default_device  # Each thread has its own settings.

        def work(number: Scalar) -> T:
            with enable_x64(wide), jax.default_device(device), self.session(0):
                return jax.block_until_ready(_run(function, self, arrays, options, number))

        return while_awaited(work)

    def differentiable[T](self, solution: T, inputs: Any, system: Callable[[Any, T], Any]) -> T:
        return solution_of(self, system, inputs, solution)

    def mark_not_differentiable[T](self, values: T, inputs: Any) -> T:
        return mark_not_differentiable(values, inputs)

    def shortcut[T](self, make: Callable[[], T], otherwise: Any = None) -> T:
        return otherwise

    def block_bounds(self, n: int, rows: int) -> list[tuple[int, int]]:
        return [(0, n)]  # Each block would be compiled anew.

    def parts(self, n: int) -> int:
        return gcd(n, jax.device_count())  # A plain slice of rows would gather an X that is sharded by rows.

    def window(self, array: Array, axis: int, start: Scalar, count: int) -> Array:
        axis %= array.ndim
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        split = array.reshape(*before, self.parts(array.shape[axis]), -1, *after)
        taken = lax.dynamic_slice_in_dim(split, start, count, axis + 1, allow_negative_indices=False)
        return taken.reshape(*before, -1, *after)

    def _typed(self, value: Any) -> Array:
        """A Python scalar as an array of a fixed dtype, so that a loop is traced only once."""
        if isinstance(value, bool):
            return np.bool_(value)
        if isinstance(value, int):
            return np.int32(value)
        return self.dtype(value) if isinstance(value, float) else value

    def constant(self, array: Array) -> Array:
        return lax.stop_gradient(array)

    def pooled(self, rows: Array, X: Array) -> Array:
        # In float32 each fit needs a centre among its own rows.
        return _in_any_lane(rows, lax.stop_gradient(X[0, 0])) if self.dtype == np.float64 else rows

    def keep[T](self, arrays: T) -> T:
        return jax.device_put(arrays)

    def number(self, value: Any) -> Scalar:
        return value.astype(self.dtype) if is_traced(value) else self.dtype(value)

    def slicers(self, start: Scalar, count: int) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        cut = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=count, allow_negative_indices=False)
        return cut, lambda array: cut(array, axis=array.ndim - 1)

    def largest(self, values: Array, count: int) -> Array:
        return lax.top_k(values, count)[1]

    def select(self, flag: Scalar, if_true: Any, if_false: Any) -> Any:
        if isinstance(flag, bool):
            return if_true if flag else if_false
        return jax.tree.map(
            lambda a, b: a if a is b else jnp.where(flag, self._typed(a), self._typed(b)), if_true, if_false
        )

    def choose(self, index: Scalar, values: Sequence[Any]) -> Any:
        def one_of(*leaves: Scalar) -> Scalar:
            if all(leaf is leaves[0] for leaf in leaves):
                return leaves[0]
            typed = [self._typed(leaf) for leaf in leaves]
            dtype = self.dtype if any(leaf.dtype.kind == "f" for leaf in typed) else typed[0].dtype
            return lax.select_n(index, *(leaf.astype(dtype) for leaf in typed))

        return jax.tree.map(one_of, *values)

    def switch[T](self, index: Scalar, branch: Callable[[int], T], count: int) -> T:
        def typed(index: int) -> T:
            return jax.tree.map(self._typed, branch(index))

        return lax.switch(index, [partial(typed, index) for index in range(count)]) if count > 1 else branch(0)

    def loop[T](self, going: Callable[[T], Scalar], body: Callable[[T], T], state: T, work: int = 0) -> T:
        def step(old: T) -> T:
            return jax.tree.map(lambda a, b: jnp.asarray(b, a.dtype), old, body(old))

        state = jax.tree.map(self._typed, state)
        if work and ticket.get() is not None:
            return stoppable_loop(going, step, state, work)
        return lax.while_loop(going, step, state)

    def repeat[T](self, count: int, body: Callable[[Scalar, T], T], state: T, work: int = 0) -> T:
        return self.loop(lambda pair: pair[0] < count, lambda pair: (pair[0] + 1, body(*pair)), (0, state), work)[1]

    def when[T](self, flag: Scalar, body: Callable[[T], T], state: T) -> T:
        if isinstance(flag, bool):
            return body(state) if flag else state

        # A ``cond`` would copy the state that it leaves alone, so this is a ``while_loop`` that runs at most once.
        def once(flag: Scalar, body: Callable[[T], T], state: T) -> T:
            return self.loop(lambda pair: pair[0], lambda pair: (False, body(pair[1])), (flag, state))[1]

        # XLA moves work out of a loop, and so always does it, unless it can tell that the loop runs at most once.
        # Under vmap it cannot tell for the inner loop, so an outer one tests whether any member needs the work.
        return once(_in_any_lane(flag, None), partial(once, flag, body), state)

    def with_blank[T](self, function: Callable[..., T], *arguments: Any) -> tuple[Callable[..., T], Any]:
        once = jax.jit(function)  # One trace serves both the shapes and the call.
        shapes = once.eval_shape(*map(self._typed, arguments))
        return once, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    def size(self, needed: Scalar, capacity: int) -> int:
        return capacity

    def notify(self, callback: Callable[..., None], *values: Scalar) -> None:
        jax.debug.callback(callback, *values)

    def put(self, array: Array, index: Scalar, row: Array) -> Array:
        return lax.dynamic_update_index_in_dim(array, jnp.asarray(row, array.dtype), index, 0)

    def scatter(self, values: Array, columns: Array, width: int) -> Array:
        return jnp.zeros((values.shape[0], width), values.dtype).at[:, columns].set(values)

    def matvec(self, coef: Array, X: Array) -> Array:
        # On a CPU, XLA is five times slower the other way round for a wide X, and once it fuses the intercept in.
        return lax.optimization_barrier((X @ coef.T).T)

    def cholesky(self, matrix: Array, shift: Array) -> Array:
        return lax.linalg.cholesky(self.add_diagonal(matrix, shift), symmetrize_input=False)

    def whiten(self, matrices: Array, shifts: Array) -> Array:
        return jax.vmap(lambda matrix, shift: self.invert_lower(self.cholesky(matrix, shift)))(matrices, shifts)

    def solve_within(self, matrix: Array, free: Array, rhs: Array, definite: bool) -> Array:
        assert definite and len(rhs) == 1
        keep = self.cast(free[0], matrix.dtype)
        return self.cho_solve(self.cholesky(matrix * keep * keep[:, None], 1 - keep), rhs[0] * keep)[None]

    def solve_lower(self, lower: Array, rhs: Array, transposed: bool = False) -> Array:
        return lax.linalg.triangular_solve(lower, rhs, left_side=True, lower=True, transpose_a=transposed)


@cache
def jax_backend(dtype: DType) -> JaxBackend:
    return JaxBackend(jnp, dtype, None, dtype)


@partial(jax.jit, static_argnums=(0, 1, 3))
def _run[T](function: Callable[..., T], backend: JaxBackend, arrays: Any, options: Any, number: Scalar | None) -> T:
    def call(arrays: Any) -> T:
        token = ticket.set(number)
        try:
            return function(backend, arrays, options)
        finally:
            ticket.reset(token)

    # On a mesh with Explicit axes every product over rows would need its own annotation.
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arrays)]
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return call(arrays)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(call, out_sharding=jax.sharding.PartitionSpec())(arrays)


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


@contextmanager
def concretely(array: Array) -> Iterator[None]:
    wide = jax.config.jax_enable_x64 or array.dtype.itemsize == 8
    with enable_x64(wide), jax.ensure_compile_time_eval(), _usual_promotion():
        yield


def seed_of(key: Array) -> Scalar:
    """A number from 0 to 2**31 - 1 that follows from a random key or a traced integer."""
    with jax.ensure_compile_time_eval():
        bits = key if key.shape == () and jnp.issubdtype(key.dtype, jnp.integer) else jax.random.bits(key, (), "uint32")
        seed = bits.astype(jnp.int32) & (2**31 - 1)
    return seed if is_traced(seed) else int(seed)


def default_dtype() -> DType:
    """The widest float that JAX's settings allow here."""
    return jax.dtypes.canonicalize_dtype(np.float64).type


def _is_staging() -> bool:
    """Whether a user's jit is being traced, where even work on concrete arrays is staged."""
    return is_traced(jax.device_put(np.False_))


def is_bound_to_float32() -> bool:
    return not jax.config.jax_enable_x64 and _is_staging()
