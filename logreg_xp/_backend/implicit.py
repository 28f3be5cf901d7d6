"""JAX's derivatives of the solution of an equation, from the equation and not from the iterations that solved it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .arrays import Array
from .base import Backend


def _sum_tangents(tangents: Iterable[Array], dtype: Any) -> Array:
    """A scalar that depends linearly on every tangent."""
    floats = (tangent for tangent in tangents if jnp.issubdtype(tangent.dtype, jnp.floating))
    return sum((jnp.sum(tangent).astype(dtype) for tangent in floats), jnp.zeros((), dtype))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def solution_of(be: Backend, system: Callable[[Any, Any], Any], inputs: Any, solution: Any) -> Any:
    """``solution``, as a function of ``inputs``. ``system(inputs, solution)`` must give an object with:

    * ``root``, an array at which ``equation(root, inputs)`` is zero;
    * ``solve(product, rhs)``, which inverts ``product``, the negated Jacobian, where that is symmetric;
    * ``to_solution(change)``, the change in ``solution`` that goes with one in the root;
    * ``converged``, without which every derivative is NaN, also in an input that the equation does not depend on.
    """
    return solution


@partial(solution_of.defjvp, symbolic_zeros=True)
def _jvp(be: Backend, system: Callable[[Any, Any], Any], primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> Any:
    solution = solution_of(be, system, *primals)  # Through this rule again, for higher derivatives.
    leaves, structure = jax.tree.flatten(primals[0])
    moving = {i: t for i, t in enumerate(structure.flatten_up_to(tangents[0])) if not isinstance(t, SymbolicZero)}

    with be.session(0):
        at = system(primals[0], solution)

        def equation(root: Array, changed: dict[int, Array]) -> Array:
            return at.equation(root, structure.unflatten([changed.get(i, leaf) for i, leaf in enumerate(leaves)]))

        _, rhs = jax.jvp(partial(equation, at.root), ({i: leaves[i] for i in moving},), (moving,))
        _, jacobian = jax.linearize(lambda root: equation(root, {}), at.root)
        change = jax.lax.custom_linear_solve(lambda step: -jacobian(step), rhs, at.solve, symmetric=True)
        unknown = jnp.where(at.converged, 0.0, _sum_tangents(moving.values(), change.dtype))
        return solution, at.to_solution(change + unknown)


@jax.custom_jvp  # type: ignore[untyped-decorator]
def mark_not_differentiable(values: Any, inputs: Any) -> Any:
    """``values``, with NaN as their derivatives in ``inputs``. A tangent or cotangent of zero stays zero."""
    return values


@partial(mark_not_differentiable.defjvp, symbolic_zeros=True)
def _compute_nan_tangents(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> Any:
    moving = [tangent for tangent in jax.tree.leaves(tangents[1]) if not isinstance(tangent, SymbolicZero)]

    def make_tangent(value: Array) -> Array:
        # Unlike a product with NaN, a linear solve may treat zero apart and still be transposed.
        rhs = jnp.broadcast_to(_sum_tangents(moving, jnp.result_type(value)), jnp.shape(value))
        return jax.lax.custom_linear_solve(lambda x: x, rhs, lambda _, b: jnp.where(b == 0, b, jnp.nan), symmetric=True)

    return primals[0], jax.tree.map(make_tangent, primals[0])
