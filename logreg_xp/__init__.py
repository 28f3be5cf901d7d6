"""Logistic regression written once against the Array API, for NumPy and JAX."""

# These need scikit-learn, SciPy, JAX or numpy.random, which are slow to import (PEP 810).
__lazy_modules__ = [
    "logreg_xp._api.shard",
    "logreg_xp._estimators.cv",
    "logreg_xp._estimators.loading",
    "logreg_xp._estimators.logistic",
    "logreg_xp._estimators.warnings",
    "logreg_xp._inference.bootstrap",
    "logreg_xp._inference.estimates",
    "logreg_xp._inference.summary",
]

from . import plot
from ._api.ascent import GradientAscent
from ._api.evaluate import GradientCheck, check_gradient, gap, gradient, log_likelihood
from ._api.fit import fit
from ._api.path import PathResult, path
from ._api.predict import predict_proba
from ._api.shard import shard
from ._estimators.cv import LogisticRegressionCV
from ._estimators.loading import load
from ._estimators.logistic import LogisticRegression
from ._estimators.warnings import SeparationWarning
from ._inference.bootstrap import Bootstrap, bootstrap
from ._inference.estimates import Estimates, Influence
from ._inference.summary import Summary
from ._result import FitResult, History, Status

__all__ = [
    "Bootstrap",
    "Estimates",
    "FitResult",
    "GradientAscent",
    "GradientCheck",
    "History",
    "Influence",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PathResult",
    "SeparationWarning",
    "Status",
    "Summary",
    "bootstrap",
    "check_gradient",
    "fit",
    "gap",
    "gradient",
    "load",
    "log_likelihood",
    "path",
    "plot",
    "predict_proba",
    "shard",
]
