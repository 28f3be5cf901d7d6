"""Profile-likelihood intervals and likelihood-ratio tests, for each term."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._api.request import Request
from .._backend import Array
from .._core.held import Profile
from .._core.problem import at_start
from .._progress import progress_bar, tick
from .._result import Status
from .._solvers.curvature import Hessian
from .fitted import Fitted

#: Profiling shows a progress bar once its fits would read this many entries of X, which takes some seconds.
LONG = 2e9


class Profiles(NamedTuple):
    """Each has the shape of a summary's ``coef``."""

    lower: Array
    upper: Array
    statistic: Array  # twice the fall in the log-likelihood, penalised with Firth, when the term is held at 0


def profiles(request: Request, fitted: Fitted, level: float) -> Profiles:
    """``request`` is for NumPy, as each end is a search with many small decisions."""
    with request.session():
        refined = request.run(tol=1e-8)  # Each rise is measured from the optimum itself.
        if not refined.converged:
            raise ValueError(
                f"Refining the fit for a profile ended with status {Status(refined.status)}: pass ci='wald'."
            )
        start = refined.coef, refined.intercept
        objective, theta = at_start(request.be, request.problem._replace(start=start), request.options)
        optimum, root = objective.evaluate(theta), float(special.ndtri((1 + level) / 2))
        model, ends = Hessian().build(objective, optimum), np.empty((3, *fitted.theta.shape))
        with progress_bar(objective.dataset.design.size * len(theta) * ends.size > LONG, ends[0].size, "term") as bar:
            for row, term in np.ndindex(fitted.theta.shape):
                profile = Profile(objective, optimum, model, fitted.combination(row, term))
                ends[:, row, term] = profile.end(-root), profile.end(root), 2 * profile.rise_at_zero()
                tick(bar)
    return Profiles(*(ends[:, 0] if len(theta) == 1 else ends))
