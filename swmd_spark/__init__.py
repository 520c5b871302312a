"""Supervised Word Mover's Distance and structured-sparse text classifiers on Apache Spark.

The public interface is the `swmd` command with its output folders, the names in `__all__`, and `swmd_spark.local`.
Every other submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from swmd_spark.errors import InputError, SwmdError

if TYPE_CHECKING:
    from swmd_spark.ml import GroupLassoClassifier, GroupLassoModel, SupervisedWMD, SupervisedWMDModel

__version__ = "0.3.0"
__all__ = [
    "GroupLassoClassifier",
    "GroupLassoModel",
    "InputError",
    "SupervisedWMD",
    "SupervisedWMDModel",
    "SwmdError",
    "__version__",
]


def __getattr__(name: str) -> Any:
    """Import the estimators when they are first asked for, so that the command and Spark's workers start quickly."""
    if name in __all__:
        return getattr(importlib.import_module("swmd_spark.ml"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
