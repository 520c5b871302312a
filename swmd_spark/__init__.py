"""Supervised Word Mover's Distance and structured-sparse text classifiers on Apache Spark.

The public interface is the `swmd` command and its output folders. Every submodule is internal.
"""

from swmd_spark.errors import InputError, SwmdError

__version__ = "0.1.0"
__all__ = ["InputError", "SwmdError", "__version__"]
