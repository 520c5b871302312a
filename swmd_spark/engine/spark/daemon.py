"""The parent of an embedded Spark's Python workers: pyspark's own daemon, with the imports done once for all.

Spark puts a zip of pyspark first on the path. It has no bytecode, so every new worker would compile it again.
"""

import gc
import importlib
import sys

_PRELOADED = ("pyspark.worker", "pandas", "pyarrow.compute", "swmd_spark.engine.spark.rows", "swmd_spark.classify.knn")

if __name__ == "__main__":
    sys.path.sort(key=lambda entry: entry.endswith((".zip", ".jar")))
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    importlib.import_module("pyspark.daemon").manager()
