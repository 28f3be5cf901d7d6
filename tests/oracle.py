"""The optimum by an interior-point Newton method in extended precision. It shares no code with the library."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import ThreadpoolController

LONG = np.longdouble


@dataclass
class Table:
    """A problem: the data, and the other arguments of ``lx.fit``."""

    X: object
    y: np.ndarray
    options: dict
    name: str = ""


class Oracle:
    """The objective of a table, in parameters for centred columns with the intercept last."""

    def __init__(self, table):
        X, options, self.y = table.X, table.options, table.y
        X, n, k = (X.toarray() if sparse.issparse(X) else X).astype(LONG), len(table.y), options["n_classes"]
        self.weights, intercept = options.get("sample_weight", np.ones(n)), options.get("fit_intercept", True)
        self.centre = np.median(X, axis=0) * intercept
        self.Z = np.c_[X - self.centre, np.full(n, intercept)]
        self.basis = np.eye(k)[k == 2 :]  # Two classes have one row of parameters, for the second.
        offset = options.get("offset", np.zeros((n, k)))
        self.offset = offset if offset.ndim == 2 else np.c_[np.zeros(n), offset]
        strength = options.get("alpha", 1.0) * np.r_[options.get("penalty_factor", np.ones(X.shape[1])), 0]
        self.lasso = strength * options.get("l1_ratio", 0.0)
        self.ridge = strength - self.lasso
        sides = zip(options.get("bounds", (-np.inf, np.inf)), (-np.inf, np.inf), strict=True)
        self.lower, self.upper = (np.r_[np.broadcast_to(side, X.shape[1]), end] for side, end in sides)
        self.reach = 1 / np.maximum(abs(self.Z).max(axis=0), 1e-3)
        self.bounded = "bounds" in options

    def theta(self, coef, intercept):
        coef = np.asarray(coef).astype(LONG)
        return np.c_[coef, np.asarray(intercept).astype(LONG) + coef @ self.centre]

    def margins(self, theta):
        """Each class's score less that of the row's label."""
        scores = self.Z @ theta.T @ self.basis + self.offset
        return scores - scores[np.arange(len(scores)), self.y, None]

    def _rows(self, theta):
        margins, own = self.margins(theta), (np.arange(len(self.y)), self.y)
        top = margins.max(axis=1)
        odds = np.exp(margins - top[:, None])
        chance, odds[own] = odds / odds.sum(axis=1, keepdims=True), 0
        return self.weights @ (top + np.log1p(odds.sum(axis=1) + np.expm1(-top))), chance, own

    def cost(self, theta):
        return self._rows(theta)[0] + (self.ridge * theta**2 / 2 + self.lasso * abs(theta)).sum()

    def _smoothed(self, theta, mu):
        """The cost with a barrier of weight mu in place of the kink, its gradient, and the penalty's curvature."""
        loss, chance, own = self._rows(theta)
        root, residual = np.hypot(mu, self.lasso * theta), chance.copy()
        residual[own] = 0
        residual[own] = -residual.sum(axis=1)
        value = loss + (self.ridge * theta**2 / 2 + root - mu - mu * np.log((mu + root) / (2 * mu))).sum()
        slope = (residual * self.weights[:, None] @ self.basis.T).T @ self.Z
        slope += self.ridge * theta + self.lasso**2 * theta / (mu + root)
        curvature = self.ridge + self.lasso**2 * mu / (root * (mu + root))
        for room, sign in ((theta - self.lower, 1), (self.upper - theta, -1)) if self.bounded else ():
            if (room <= 0).any():
                return np.inf, slope, curvature, chance
            # This barrier fades far from its bound, so that it cannot push along a flat direction for ever.
            reach, real = self.reach, np.isfinite(room)
            room = np.where(real, room, 1)
            value += mu * (real * np.log1p(reach / room)).sum()
            slope -= sign * mu * real * (1 / room - 1 / (room + reach))
            curvature = curvature + mu * real * (1 / room**2 - 1 / (room + reach) ** 2)
        return value, slope, curvature, chance.astype(float)

    def _hessian(self, chance):
        Z, classes = self.Z.astype(float), self.basis.argmax(axis=1)
        blocks = {}
        for a in classes:
            for b in classes[classes >= a]:
                other = np.delete(chance, a, axis=1).sum(axis=1) if a == b else -chance[:, b]
                blocks[a, b] = blocks[b, a] = Z.T * (self.weights * chance[:, a] * other) @ Z
        return np.block([[blocks[a, b] for b in classes] for a in classes])

    def _newton(self, theta, mu, enough, steps):
        value, slope, curvature, chance = self._smoothed(theta, mu)
        for _ in range(steps):
            self.hessian = self._hessian(chance) + np.diag(curvature.ravel().astype(float))
            scale = np.sqrt(self.hessian.diagonal() + (self.hessian.diagonal() == 0))
            for jitter in (4e-15, 1e-13, 1e-11):
                lower, failed = linalg.lapack.dpotrf(
                    self.hessian / scale / scale[:, None] + jitter * np.eye(theta.size)
                )
                if not failed:
                    break
            step = -(linalg.cho_solve((lower, False), slope.ravel().astype(float) / scale) / scale).reshape(theta.shape)
            if self.distance(theta + step, theta) < enough and -(slope * step).sum() < max(mu / 10, 1e-13 * value):
                return theta, True
            for length in 0.3 ** np.arange(30):
                trial = self._smoothed(theta + length * step, mu)
                if trial[0] <= value + 1e-15 * abs(value):
                    break
            else:
                break
            theta, (value, slope, curvature, chance) = theta + length * step, trial
        return theta, False

    @ThreadpoolController().wrap(limits=1)  # Spinning BLAS threads would slow the other test process.
    def minimise(self, theta):
        """The best parameters found from this start, and whether they are surely the optimum."""
        unit = self.cost(theta) / theta.size
        inset = np.minimum(1e-5 * self.reach, (self.upper - self.lower) / 4)
        theta = np.clip(theta, self.lower + inset, self.upper - inset)
        for share in 0.1 ** np.arange(4, 12) if self.lasso.any() or self.bounded else []:
            theta, _ = self._newton(theta, share * unit, np.inf, 20)
        return self._newton(theta, 1e-12 * unit, 1e-5, 40)

    def distance(self, theta, best):
        """The largest difference in the log-odds of a row with weight, relative to them beyond 20."""
        ours, theirs = self.margins(theta), self.margins(best)
        return float(
            (np.ptp(ours - theirs, axis=1) / np.maximum(1, np.ptp(theirs, axis=1) / 20))[self.weights > 0].max()
        )

    def standard_errors(self, theta, best):
        """The most standard errors by which any combination of the coefficients differs, after `minimise`."""
        move = self.margins(theta) - self.margins(best)
        chance = self._rows(best)[1]
        move -= (chance * move).sum(axis=1, keepdims=True)
        return float(np.sqrt(self.weights @ (chance * move**2).sum(axis=1)))
