"""Small corpora and vectors that need no download."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SKY = {"sun": (0, 0), "moon": (3, 4), "star": (6, 8), "rain": (0, 5), "snow": (1, 5), "hail": (1000, 0)}
RAW = {"no_normalize": True, "stop_words": "none"}
TOPICS = ("art", "law", "sea")


def write_vectors(path, vectors):
    lines = [f"{word} {' '.join(map(repr, map(float, vector)))}" for word, vector in vectors.items()]
    path.write_text("\n".join([f"{len(lines)} {len(next(iter(vectors.values())))}", *lines, ""]), encoding="utf-8")
    return path


def topic_vectors():
    """A topic's words differ in three quiet dimensions, under nine loud ones of noise. `seanew` is in no document."""
    random, vectors = np.random.default_rng(1), {}
    for axis, topic in enumerate((*TOPICS, "filler")):
        for suffix in (*range(20), "new"):
            vectors[f"{topic}{suffix}"] = np.concatenate([0.9 * np.eye(4)[axis, :3], random.normal(size=9)])
    return vectors


def topic_documents(count, seed=0):
    random = np.random.default_rng(seed)
    labels = [TOPICS[row % 3] for row in range(count)]
    texts = [
        " ".join([f"{label}{n}" for n in random.integers(0, 20, 3)] + [f"filler{n}" for n in random.integers(0, 20, 5)])
        for label in labels
    ]
    return pa.table({"id": [f"d{seed}-{row:03d}" for row in range(count)], "text": texts, "label": labels})


def write_topics(path, count, seed=0):
    pq.write_table(topic_documents(count, seed), path)
    return path
