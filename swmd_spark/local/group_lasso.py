"""The structured-sparse classifier as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

from swmd_spark.arrays import F64
from swmd_spark.classify.linear_training import LinearTrainer
from swmd_spark.columns import TEXT, as_array
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import Texts, as_contents, as_names
from swmd_spark.local.base import Location, TextClassifier, parameters
from swmd_spark.options import options_of
from swmd_spark.settings.sparse import SparseTraining
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.sparse.model import SparseModel

_ON_SPARK = ("tree_column", "groups_table", "shards")
_Parameters: Any = parameters(
    (each for each in options_of(SparseTraining) if each.name not in _ON_SPARK), word_groups=None, seed=0
)


class GroupLassoClassifier(_Parameters, TextClassifier):
    """Logistic regression on words, with a group lasso over sentences, parse trees, Brown clusters or topics.

    The parameters are the options of `swmd train-sparse`, with underscores. `stop_words` may also be a list of words,
    and `word_groups` are your own groups, as lists of words. `verbose` shows progress. A text may be
    given as a list of tokens. X may be a DataFrame, if `text_column` names one or more of its columns.

        model = GroupLassoClassifier(keep_words=0.05).fit(texts, labels)
        model.predict_proba(["a dull, dull film"])
    """

    _has_distance = False

    def fit(self, X: Texts, y: Any, trees: Iterable[str] | None = None) -> Self:
        """`trees` are bracketed parse trees, one text of them for each of X."""
        if trees is None:
            return self._fit(X, y)
        listed = list(trees)
        contents = as_contents(X, "X", as_names(self.text_column))
        if len(listed) != len(contents):
            raise InputError(f"There are {len(listed):,} trees for {len(contents):,} texts. Give one for each.")
        return self._fit(X if self.text_column else contents, y, tree=as_array(listed, TEXT))

    @classmethod
    def load(cls, path: Location) -> Self:
        """Open a model folder."""
        return cls._load(path)

    @property
    def words_(self) -> list[str]:
        """The vocabulary, in the order of the columns of `coef_`."""
        return self._weights.words

    @property
    def coef_(self) -> F64:
        """A row of word weights for each class. Two classes that exclude each other have one, for the second."""
        return self._weights.weights.T

    @property
    def intercept_(self) -> F64:
        return self._weights.intercepts

    @property
    def _weights(self) -> SparseModel:
        assert self._model.linear is not None
        return self._model.linear.weights

    def _trainer(self, engine: Engine, has_trees: bool) -> LinearTrainer:
        groups = list(self.word_groups or ())
        if any(isinstance(group, str) for group in groups):
            raise InputError("word_groups must be a list of lists of words.")
        given = {"tree_column": "trees" if has_trees else None, "groups_table": "word_groups" if groups else None}
        options = self._settings(SparseTraining, shards=1, **given)
        seed = self._settings(TrainingSettings).seed
        return LinearTrainer.of(engine, options, seed, stop_words=self._stop_words, groups=groups)
