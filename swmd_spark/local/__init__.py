"""The models as scikit-learn estimators, and an index. They need no JVM, and share the commands' folders."""

from swmd_spark.local.group_lasso import GroupLassoClassifier
from swmd_spark.local.index import Index
from swmd_spark.local.supervised_wmd import SupervisedWMD

__all__ = ["GroupLassoClassifier", "Index", "SupervisedWMD"]
