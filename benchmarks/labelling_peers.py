"""The peers of `swmd predict`, as commands that read and write Parquet as it does.

    python -m benchmarks.labelling_peers train   PEER TRAINING_ROWS MODEL
    python -m benchmarks.labelling_peers predict PEER ROWS MODEL PREDICTIONS

Each imports only what it needs, so that its start is its own. fastText needs the package `fasttext-numpy2`.
"""

import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PEERS = ("linear SVM", "fastText", "static embeddings", "int8 encoder")
_JUDGED_ROWS = 1500
_FASTTEXT_SETTINGS = [{"wordNgrams": ngrams, "lr": rate, "epoch": 25} for ngrams in (1, 2) for rate in (0.5, 1.0)]


def _folds(texts: Sequence[str]) -> list[Any]:
    """Return as many of five folds as hold _JUDGED_ROWS, with equal texts together."""
    from sklearn.model_selection import GroupKFold

    return list(GroupKFold(5).split(texts, groups=texts))[: -(-5 * _JUDGED_ROWS // len(texts))]


def _tuned(estimator: Any, strengths: Sequence[float], features: Any, texts: Sequence[str], labels: Any) -> Any:
    from sklearn.model_selection import GridSearchCV

    with warnings.catch_warnings(action="ignore"):
        return GridSearchCV(estimator, {"C": strengths}, cv=_folds(texts)).fit(features, labels)


def fit_svm(texts: Sequence[str], labels: Any, *, by_characters: bool = False) -> Any:
    """The folds also choose between single words, and words with their pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    words = [{"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, most)} for most in (1, 2)]
    choices = [{"analyzer": "char", "ngram_range": (1, most)} for most in (2, 3)] if by_characters else words
    fits = [
        (tfidf, _tuned(LinearSVC(), (0.1, 0.3, 1, 3), tfidf.fit_transform(texts), texts, labels))
        for tfidf in (TfidfVectorizer(sublinear_tf=True, **terms) for terms in choices)
    ]
    tfidf, search = max(fits, key=lambda fit: fit[1].best_score_)
    return make_pipeline(tfidf, search.best_estimator_)


def fit_logistic(embeddings: np.ndarray, texts: Sequence[str], labels: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    return _tuned(LogisticRegression(max_iter=300), (1, 3, 10, 30, 100, 300), embeddings, texts, labels).best_estimator_


def _embeddings(peer: str, texts: list[str]) -> np.ndarray:
    """The default encoder, or the static model that is distilled from it. Texts that are cached are not encoded."""
    from swmd_spark.encoders.encoder import embed, find_files
    from swmd_spark.encoders.vector_cache import VectorCache
    from swmd_spark.settings.distance import DEFAULT_VECTORS

    name = DEFAULT_VECTORS.removeprefix("hf:")
    if peer == "static embeddings":
        return embed(find_files(f"{name}+static"), texts)
    files = find_files(name, "int8")
    known = VectorCache("texts", files.digest() + files.pipeline.prompt(None), np.float16).read(texts)
    missing = [text for text in texts if text not in known]
    known.update(zip(missing, embed(files, missing), strict=True))
    return np.array([known[text] for text in texts], np.float32)


def _as_fasttext_line(text: str) -> str:
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def _fasttext_labels(model: Any, texts: Sequence[str]) -> list[str]:
    labels, _ = model.predict(list(map(_as_fasttext_line, texts)))
    return [own[0].removeprefix("__label__") for own in labels]


def _fit_fasttext(texts: np.ndarray, labels: np.ndarray) -> Any:
    import fasttext

    def fit(rows: np.ndarray, settings: dict[str, Any]) -> Any:
        with tempfile.NamedTemporaryFile("w") as file:
            for row in np.random.default_rng(0).permutation(rows):
                file.write(f"__label__{labels[row]} {_as_fasttext_line(texts[row])}\n")
            file.flush()
            # With few threads, part of its matrix is left uninitialised, and training ends in NaN.
            return fasttext.train_supervised(file.name, dim=50, bucket=200_000, thread=12, verbose=0, **settings)

    fitted, judged = _folds(texts)[0]
    best = max(
        _FASTTEXT_SETTINGS,
        key=lambda settings: np.mean(_fasttext_labels(fit(fitted, settings), texts[judged]) == labels[judged]),
    )
    return fit(np.arange(len(texts)), best)


def train(peer: str, rows: str, model: str) -> None:
    table = pq.read_table(rows)
    texts = table["text"].to_pylist()
    labels = np.array(table["label"].to_pylist())
    if peer == "fastText":
        _fit_fasttext(np.array(texts, object), labels).save_model(model)
    elif peer == "linear SVM":
        Path(model).write_bytes(pickle.dumps(fit_svm(texts, labels)))
    else:
        fitted = fit_logistic(_embeddings(peer, texts), texts, labels)
        Path(model).write_bytes(pickle.dumps((fitted.coef_, fitted.intercept_, fitted.classes_)))


def predict(peer: str, rows: str, model: str, output: str) -> None:
    table = pq.read_table(rows)
    texts = table["text"].to_pylist()
    if peer == "fastText":
        import fasttext

        labels = _fasttext_labels(fasttext.load_model(model), texts)
    elif peer == "linear SVM":
        labels = pickle.loads(Path(model).read_bytes()).predict(texts)
    else:
        weights, intercepts, classes = pickle.loads(Path(model).read_bytes())
        margins = _embeddings(peer, texts) @ weights.T + intercepts
        labels = classes[margins.argmax(axis=1) if len(weights) > 1 else (margins[:, 0] > 0).astype(int)]
    pq.write_table(pa.table({"label": table["label"], "prediction": labels}), output)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
