"""Derivatives of a fit, from its optimality condition and not from its iterations.

At the optimum the gradient g(theta, inputs) is zero on the coefficients that are not held at a kink,
so ``d theta = inverse(H) @ dg``. Memory does not depend on the number of iterations.
"""

from functools import partial

from .._backend import Array, Backend, Scalar
from .._model.objective import Objective, Point
from .._solvers.conjugate import Linear, conjugate_gradients
from .._solvers.curvature import Diagonal
from .._solvers.curvature.block import block_of
from .problem import Options, Problem, objective_of

#: Up to this many parameters the exact Hessian preconditions the linear solve; beyond, its diagonal.
MAX_SIDE = 1500


def _preconditioner(objective: Objective, theta: Array, active: Array) -> Linear:
    if theta.size <= min(MAX_SIDE, 4 * objective.dataset.design.n):
        return partial(block_of(objective, objective.hessian(theta, objective.be.dtype), None, active).solve, objective)
    model = Diagonal().build(objective, Point(theta, None, None, None))
    return partial(Diagonal().solve, objective, model._replace(inverse=model.inverse * active))


class Optimum:
    """The optimality condition at a fitted model, in the form that `Backend.differentiable` takes."""

    def __init__(
        self, be: Backend, options: Options, inputs: tuple[Problem, Scalar], model: tuple[Array, Array]
    ) -> None:
        self.be, self.options, (problem, self.converged) = be, options, inputs
        objective = objective_of(be, problem, options)
        self.design, d = objective.dataset.design, objective.shape[1]
        self.root = self.design.from_model(*model)
        exists = (be.arange(d) < d - 1) | self.design.intercept
        active = be.cast(exists if objective.lasso is None else exists & ~objective.kinks.holds(self.root))
        active, self.smooth = active + be.zeros(objective.shape), objective.smooth
        # A coefficient at a bound moves only if that bound does. Its equation is that it equals the bound.
        self.bound = None if objective.bounds is None else [self.root == side for side in objective.bounds]
        self.fixed = objective_of(be, be.constant(problem), options)
        self.active = active * self.fixed.finite_scores
        self.held = 0.0 if self.bound is None else be.cast(self.bound[0] | self.bound[1])
        self.precondition = _preconditioner(self.fixed, be.constant(self.root), active)

    def _project(self, table: Array) -> Array:
        """Onto the directions in which the optimum can move: no shift common to all classes is one."""
        table = table * self.active
        return self.be.xp.where(self.smooth > 0, self.fixed.less_mean(table) * self.active, table)

    def equation(self, theta: Array, inputs: tuple[Problem, Scalar]) -> Array:
        objective = objective_of(self.be, inputs[0], self.options)
        xp, lag = self.be.xp, 0.0
        objective.dataset.unblocked()
        if self.bound is not None and objective.bounds is not None:
            at = xp.where(self.bound[0], objective.bounds[0], xp.where(self.bound[1], objective.bounds[1], theta))
            theta, lag = at, at - theta
        gradient = objective.evaluate(theta).gradient
        return self._project(gradient if objective.lasso is None else gradient - objective.lasso * xp.sign(theta)) + lag

    def solve(self, product: Linear, rhs: Array) -> Array:
        be, project = self.be, self._project
        change, solved = conjugate_gradients(
            self.fixed.dataset,
            lambda rest: project(self.precondition(project(rest))) + self.held * rest,
            product,
            project(rhs) + self.held * rhs,
            lambda size: be.eps**1.4 * size,
            5 * rhs.size + 50,
        )
        return change * be.select(solved, 1.0, float("nan"))

    def to_solution(self, change: Array) -> tuple[Array, Array]:
        # Away from an optimum the condition does not hold, and any number would be wrong.
        coef, intercept = self.design.to_model(
            (self._project(change) + self.held * change) * self.be.select(self.converged, 1.0, float("nan"))
        )
        return coef, (self.fixed.less_mean(intercept[:, None]) * self.fixed.finite_scores)[:, 0]
