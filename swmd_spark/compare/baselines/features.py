"""Features of documents, from a sparse matrix of their word counts (documents × words)."""

import itertools
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.sparse import csc_array, csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd

from swmd_spark.arrays import F32, F64, Mask
from swmd_spark.training.sparse.topics import load_sampler


def _documents_with_word(counts: csr_array) -> np.ndarray:
    return np.bincount(counts.indices, minlength=counts.shape[1])


class WordFilter(TransformerMixin, BaseEstimator):
    """Keeps the `allowed` words that are in `least` of the fitting documents, so that other rows teach nothing.

    If no word qualifies, every word of the fitting documents stays.
    """

    def __init__(self, allowed: Mask, least: int = 1) -> None:
        self.allowed = allowed
        self.least = least

    def fit(self, counts: csr_array, labels: Any = None) -> Self:
        documents = _documents_with_word(counts)
        kept = self.allowed & (documents >= self.least)
        self.words_ = np.flatnonzero(kept if kept.any() else documents)
        return self

    def transform(self, counts: csr_array) -> csr_array:
        return counts[:, self.words_]


class BM25(TransformerMixin, BaseEstimator):
    """Okapi BM25 weights (Robertson and Walker, 1994), with Lucene's idf, which is never negative.

    A word that occurs c times in a document of length L, and is in n of the N fitting documents, weighs

        log((N + 1) / (n + ½)) · c / (c + k1 (1 − b + b L / mean L))
    """

    def __init__(self, k1: float = 1.5, b: float = 0.75) -> None:
        self.k1 = k1
        self.b = b

    def fit(self, counts: csr_array, labels: Any = None) -> Self:
        self.idf_ = np.log((counts.shape[0] + 1) / (_documents_with_word(counts) + 0.5))
        self.mean_length_ = counts.sum() / counts.shape[0]
        return self

    def transform(self, counts: csr_array) -> csr_array:
        saturation = self.k1 * (1 - self.b + self.b * counts.sum(axis=1) / self.mean_length_)
        weights = self.idf_[counts.indices] * counts.data / (counts.data + saturation.repeat(np.diff(counts.indptr)))
        return csr_array((weights.astype(np.float32), counts.indices, counts.indptr), shape=counts.shape)


class LeadingAxes(TransformerMixin, BaseEstimator):
    """Projects on the leading right singular vectors, which is LSI (Deerwester et al., 1990) when given TF-IDF.

    Unlike scikit-learn's `TruncatedSVD`, it gives fewer dimensions when the data has no more.
    """

    def __init__(self, dimensions: int, seed: int = 0) -> None:
        self.dimensions = dimensions
        self.seed = seed

    def fit(self, features: csr_array | F32, labels: Any = None) -> Self:
        dimensions = min(self.dimensions, *features.shape)
        self.axes_ = randomized_svd(features, dimensions, n_iter=4, random_state=self.seed)[2].T.copy()
        return self

    def transform(self, features: csr_array | F32) -> F32:
        return features @ self.axes_


class Topics(TransformerMixin, BaseEstimator):
    """The square roots of LDA topic shares (Blei, Ng and Jordan, 2003), so that the distance is Hellinger's."""

    SWEEPS = 200
    INFERENCE_SWEEPS = 30

    def __init__(self, topics: int, seed: int = 0) -> None:
        self.topics = topics
        self.seed = seed

    def fit(self, counts: csr_array, labels: Any = None) -> Self:
        self.fit_transform(counts)
        return self

    def fit_transform(self, counts: csr_array, labels: Any = None) -> F32:
        self.model_ = load_sampler().LDAModel(k=self.topics, seed=self.seed)
        texts = self._texts(counts)
        for words in texts.values():
            self.model_.add_doc(words)
        self.model_.train(self.SWEEPS, workers=1)  # more workers would make the result differ from run to run
        return self._roots(counts.shape[0], list(texts), [document.get_topic_dist() for document in self.model_.docs])

    def transform(self, counts: csr_array) -> F32:
        texts = self._texts(counts)
        documents = [self.model_.make_doc(words) for words in texts.values()]
        shares = self.model_.infer(documents, self.INFERENCE_SWEEPS, workers=1)[0] if texts else []
        return self._roots(counts.shape[0], list(texts), shares)

    def _roots(self, count: int, rows: list[int], shares: list[F32]) -> F32:
        """A row with no word has the prior's shares."""
        result = np.tile(self.model_.alpha / self.model_.alpha.sum(), (count, 1))
        result[rows] = np.reshape(shares, (len(rows), self.topics))
        return np.sqrt(result, dtype=np.float32)

    @staticmethod
    def _texts(counts: csr_array) -> dict[int, list[str]]:
        names = np.arange(counts.shape[1]).astype(str)
        repeats = counts.data.astype(np.int64)
        spans = itertools.starmap(slice, itertools.pairwise(counts.indptr))
        texts = (names[counts.indices[span].repeat(repeats[span])].tolist() for span in spans)
        return {row: words for row, words in enumerate(texts) if words}


def denoiser(inputs: csr_array | F32, targets: csr_array | F32, noise: float, ridge: float = 1e-5) -> F64:
    """Return the linear map, with a last row of biases, that best recovers `targets` from corrupted `inputs`.

    Each input is set to 0 with probability `noise`. In expectation over that, least squares gives W = E[x̃ᵀx̃]⁻¹ E[x̃ᵀy].
    """

    def dense(product: Any) -> F64:
        return np.asarray(product.toarray() if hasattr(product, "toarray") else product, np.float64)

    sums = inputs.sum(axis=0)
    kept = np.append(np.full(inputs.shape[1], 1 - noise), 1.0)
    scatter = np.block([[dense(inputs.T @ inputs), sums[:, None]], [sums, inputs.shape[0]]])
    expected = scatter * np.outer(kept, kept)
    np.fill_diagonal(expected, scatter.diagonal() * kept + ridge)
    return linalg.cho_solve(
        linalg.cho_factor(expected), kept[:, None] * np.vstack([dense(inputs.T @ targets), targets.sum(axis=0)])
    )


class MSDA(TransformerMixin, BaseEstimator):
    """A marginalised stacked denoising autoencoder (Chen, Xu, Weinberger and Sha, 2012). Gives all hidden layers.

    As in the paper's extension to many words, the first layer recovers the `width` most frequent words from each
    random subset of the vocabulary, and takes the mean. Every layer ends in tanh, and is centred and of unit mean
    length.
    """

    def __init__(self, noise: float = 0.7, layers: int = 2, width: int = 1000, seed: int = 0) -> None:
        self.noise = noise
        self.layers = layers
        self.width = width
        self.seed = seed

    def fit(self, features: csr_array, labels: Any = None) -> Self:
        self.fit_transform(features)
        return self

    def fit_transform(self, features: csr_array, labels: Any = None) -> F32:
        self.maps_: list[F32] = []
        hidden: list[F32] = []
        for _ in range(self.layers):
            below = hidden[-1] if hidden else features
            mapping = denoiser(below, below, self.noise) if hidden else self._first_map(features)
            self.maps_.append(mapping.astype(np.float32))
            hidden.append(np.tanh(below @ self.maps_[-1][:-1] + self.maps_[-1][-1]))
        self.means_ = [layer.mean(axis=0) for layer in hidden]
        self.lengths_ = [np.sqrt(layer.var(axis=0).sum()) or 1.0 for layer in hidden]
        return self._joined(hidden)

    def transform(self, features: csr_array) -> F32:
        layers = itertools.accumulate(self.maps_, lambda below, to: np.tanh(below @ to[:-1] + to[-1]), initial=features)
        return self._joined(list(layers)[1:])

    def _first_map(self, features: csr_array) -> F64:
        words = features.shape[1]
        columns = csc_array(features)
        targets = columns[:, np.sort(np.argsort(-_documents_with_word(features), kind="stable")[: self.width])]
        subsets = np.array_split(np.random.default_rng(self.seed).permutation(words), -(-words // self.width))
        mapping = np.zeros((words + 1, targets.shape[1]), np.float32)
        for subset in subsets:
            mapping[np.append(subset, words)] += denoiser(columns[:, subset], targets, self.noise) / len(subsets)
        return mapping

    def _joined(self, hidden: list[F32]) -> F32:
        layers = zip(hidden, self.means_, self.lengths_, strict=True)
        return np.hstack([(layer - mean) / length for layer, mean, length in layers])
