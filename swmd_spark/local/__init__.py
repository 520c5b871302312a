"""The models as scikit-learn estimators on lists of texts. They need no JVM, and share the commands' model folders."""

from swmd_spark.local.group_lasso import GroupLassoClassifier
from swmd_spark.local.supervised_wmd import SupervisedWMD

__all__ = ["GroupLassoClassifier", "SupervisedWMD"]
