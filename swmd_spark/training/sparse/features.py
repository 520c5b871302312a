"""Turn word counts into features."""

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import F64


def inverse_frequencies(documents_with_word: F64, documents: int) -> F64:
    """Return idf = 1 + log((1 + documents) / (1 + documents with the word)), or 0 for a word that is in none."""
    return np.where(documents_with_word > 0, 1 + np.log((1 + documents) / (1 + documents_with_word)), 0.0)


def weigh(counts: csr_array, kind: str, idf: F64) -> csr_array:
    """Return float64 features for counts of shape (documents, words).

    `counts` are left as they are. `log-tfidf` is (1 + log count) × idf, with each row scaled to unit length.
    """
    values = counts.data.astype(np.float64)
    if kind == "log-tfidf":
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values = (1 + np.log(values)) * idf[counts.indices]
        lengths = np.sqrt(np.bincount(rows, values * values, counts.shape[0]))
        values /= np.where(lengths > 0, lengths, 1.0)[rows]
    return csr_array((values, counts.indices, counts.indptr), shape=counts.shape)
