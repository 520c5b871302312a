"""The Spark ML estimators and models, which `swmd_spark` exports."""

from swmd_spark.ml.group_lasso import GroupLassoClassifier, GroupLassoModel
from swmd_spark.ml.supervised_wmd import SupervisedWMD, SupervisedWMDModel

__all__ = ["GroupLassoClassifier", "GroupLassoModel", "SupervisedWMD", "SupervisedWMDModel"]
