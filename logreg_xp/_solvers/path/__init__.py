"""Walking down a lasso's path, from the strength at which the model is empty to those that are asked for."""

from .walk import Solved, Walk

__all__ = ["Solved", "Walk"]
