"""The models as scikit-learn estimators, an index, de-duplication and record linkage. They need no JVM."""

from swmd_spark.local.dedup import deduplicate
from swmd_spark.local.group_lasso import GroupLassoClassifier
from swmd_spark.local.index import Index
from swmd_spark.local.linking import link
from swmd_spark.local.supervised_wmd import SupervisedWMD

__all__ = ["GroupLassoClassifier", "Index", "SupervisedWMD", "deduplicate", "link"]
