"""Models of the objective's curvature, from exact and costly to rough and cheap.

A model chooses the steps and the proof's dual point. A poor one costs time, and never accuracy.
"""

from .base import Curvature, Head, Preconditioner
from .diagonal import Diagonal, Orthant
from .hessian import Hessian
from .kronecker import Kronecker
from .per_class import Independent, PerClass
from .working_set import WorkingSet

__all__ = [
    "Curvature",
    "Diagonal",
    "Head",
    "Hessian",
    "Independent",
    "Kronecker",
    "Orthant",
    "PerClass",
    "Preconditioner",
    "WorkingSet",
]
