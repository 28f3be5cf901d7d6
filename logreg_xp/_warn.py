"""Warnings that point at the user's own line of code."""

import os
import warnings

_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the first stack frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_PREFIX,))
