"""Pictures of a model, each in one call. They need the ``plot`` extra.

A model is a fitted estimator or a `FitResult`, from any backend. Each function draws on ``ax`` or
on a new figure, returns what it drew on, and never calls ``show``. For ROC curves, calibration and
confusion matrices, give the estimator to scikit-learn's displays.
"""

__lazy_modules__ = ["logreg_xp.plot._charts", "logreg_xp.plot._effect", "logreg_xp.plot._maps"]

from ._charts import convergence, cross_validation, odds_ratios, path, sigmoid
from ._effect import effect
from ._maps import decision_boundary, probability_surface

__all__ = [
    "convergence",
    "cross_validation",
    "decision_boundary",
    "effect",
    "odds_ratios",
    "path",
    "probability_surface",
    "sigmoid",
]
