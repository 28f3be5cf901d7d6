"""The parameters of scikit-learn's releases up to 1.10, mapped to this library's."""

from typing import Any

from .._api.ascent import GradientAscent
from .._warn import warn_caller

SOLVER_NAMES = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)
#: The default here, and the placeholders that scikit-learn's ``get_params`` gives for one.
UNSET = ("auto", "deprecated", "warn")


def replace_placeholder(value: Any) -> Any:
    """None in place of a placeholder such as ``C="deprecated"``, and any other value as it is."""
    return None if isinstance(value, str) and value in UNSET else value


def solver_of(solver: Any) -> GradientAscent | None:
    if isinstance(solver, GradientAscent):
        return solver
    if solver is not None and solver not in SOLVER_NAMES:
        raise ValueError(f"Unknown solver {solver!r}: use 'auto', one of scikit-learn's names, or a GradientAscent.")
    return None


def penalty_of(penalty: Any, l1_ratio: Any) -> tuple[bool, Any]:
    """Whether there is a penalty, and its L1 ratio. ``penalty`` overrules ``l1_ratio``, as in scikit-learn."""
    if penalty in UNSET:
        return True, 0.0 if l1_ratio is None else l1_ratio
    if penalty == "elasticnet":
        if l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an L1 ratio from 0 to 1.")
        return True, l1_ratio
    if penalty not in ("l1", "l2", "none", None):
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}.")
    ratio = float(penalty == "l1")
    if l1_ratio not in (None, 0.0, ratio):
        message = (
            f"penalty={penalty!r} overrules an L1 ratio of {l1_ratio!r}: use penalty='elasticnet', or leave it out."
        )
        warn_caller(message)
    return penalty in ("l1", "l2"), ratio


def check_multi_class(multi_class: Any, n_classes: int) -> None:
    """With two classes every choice is the one binary model."""
    if multi_class not in (*UNSET, "multinomial", "ovr"):
        raise ValueError(f"multi_class must be 'auto', 'multinomial' or 'ovr', not {multi_class!r}.")
    if multi_class == "ovr" and n_classes > 2:
        raise ValueError(
            "multi_class='ovr' is another model than the softmax that is fitted here. For one class against the "
            "rest, wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
        )
