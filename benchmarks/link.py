"""Accuracy of `swmd link` on two product corpora against character TF-IDF, and its time and memory on made-up people.

The data folder has NAME-records.parquet and NAME-pairs.parquet for abt-buy and walmart-amazon.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_curve

from benchmarks.harness import print_header, print_row, run_command, run_here
from tests.link.people import people

CORPORA = ("abt-buy", "walmart-amazon")
PAIR = ["left_id", "right_id"]
_PEER_GRAMS = ((3, 3), (2, 4), (3, 5))


class Corpus:
    """Two tables, the pairs to learn from and those to judge by, as frames and as files in a folder."""

    def __init__(self, data: Path, name: str, judged_split: str, folder: Path) -> None:
        records = pd.read_parquet(data / f"{name}-records.parquet")
        pairs = pd.read_parquet(data / f"{name}-pairs.parquet")
        self.left = records[records["source"] == "left"].drop(columns="source").set_index("id")
        self.right = records[records["source"] == "right"].drop(columns="source").set_index("id")
        self.known = pairs[~pairs["split"].isin([judged_split, "test"])]
        self.judged = pairs[pairs["split"] == judged_split]
        self.matches = pd.concat([self.known, self.judged]).query("label == 1")[PAIR]
        self.folder = folder
        for table in ("left", "right", "known", "judged"):
            getattr(self, table).to_parquet(folder / f"{table}.parquet")

    def link(self, output: str, **options: object) -> pd.DataFrame:
        tables = {side: self.folder / f"{side}.parquet" for side in ("left", "right")}
        run_here("link", self.folder / output, **tables, **options)
        return pd.read_parquet(self.folder / output / "links")

    def top_one(self, best: pd.DataFrame) -> float:
        """Return the share of the left rows with a listed match whose best candidate is one."""
        return len(best.merge(self.matches, on=PAIR)) / self.matches["left_id"].nunique()

    def recall(self, candidates: pd.DataFrame) -> float:
        return len(candidates.merge(self.matches, on=PAIR)) / len(self.matches)

    def f1(self, links: pd.DataFrame) -> float:
        found = self.judged.merge(links.drop_duplicates(PAIR), on=PAIR, how="left")
        return f1_score(found["label"], found["matched"].eq(True))


def character_tfidf(corpus: Corpus, columns: list[str], grams: tuple[int, int]) -> tuple[float, float, float]:
    """Return the top-1, the recall in ten, and the F1 at the threshold that is best on the known pairs."""
    texts = [table[columns].fillna("").agg(" ".join, axis=1) for table in (corpus.left, corpus.right)]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=grams, sublinear_tf=True, dtype=np.float32)
    vectors = vectorizer.fit_transform(pd.concat(texts))
    cosines = (vectors[: len(corpus.left)] @ vectors[len(corpus.left) :].T).toarray()
    best = corpus.right.index[cosines.argmax(axis=1)]
    ten = corpus.right.index[np.argpartition(-cosines, 10, axis=1)[:, :10].ravel()]

    def of_pairs(pairs: pd.DataFrame) -> np.ndarray:
        return cosines[corpus.left.index.get_indexer(pairs.left_id), corpus.right.index.get_indexer(pairs.right_id)]

    precision, recall, thresholds = precision_recall_curve(corpus.known["label"], of_pairs(corpus.known))
    threshold = thresholds[np.argmax(precision * recall / np.maximum(precision + recall, 1e-9))]
    return (
        corpus.top_one(pd.DataFrame({"left_id": corpus.left.index, "right_id": best})),
        corpus.recall(pd.DataFrame({"left_id": corpus.left.index.repeat(10), "right_id": ten})),
        f1_score(corpus.judged["label"], of_pairs(corpus.judged) >= threshold),
    )


def accuracy(name: str, corpus: Corpus) -> None:
    """The peer gets its best n-grams and columns for each measure. Judged pairs are scored with no label at hand."""
    texts = list(corpus.left.select_dtypes("object"))
    choices = {(texts[0],), tuple(texts), tuple(each for each in texts if each != "category")}
    peer = np.max([character_tfidf(corpus, list(columns), grams) for columns in choices for grams in _PEER_GRAMS], 0)
    print_row(name, "Character TF-IDF", f"{peer[0]:.1%}", f"{peer[1]:.1%}", "", f"{peer[2]:.1%}")
    unlabelled = corpus.link("unlabelled")
    corpus.link("trained", pairs=corpus.folder / "known.parquet")
    judged = corpus.link("scored", model=corpus.folder / "trained", only_pairs=corpus.folder / "judged.parquet")
    top_one = corpus.top_one(unlabelled[unlabelled["rank"] == 1])
    measures = (top_one, corpus.recall(unlabelled), corpus.f1(unlabelled), corpus.f1(judged))
    print_row(name, "swmd link", *(f"{each:.1%}" for each in measures))


def scale(rows: int, shared: float, folder: Path) -> None:
    """A share of the people are in both tables, and no pair is labelled."""
    tables = people(rows, shared)
    pq.write_table(tables.left, folder / "left.parquet")
    pq.write_table(tables.right, folder / "right.parquet")
    matches = pd.DataFrame(tables.matches, columns=PAIR)
    del tables
    inputs = {side: folder / f"{side}.parquet" for side in ("left", "right")}
    run = run_command("link", folder / "linked", watch_memory=True, engine="local", **inputs)
    links = pd.read_parquet(folder / "linked" / "links", columns=[*PAIR, "probability", "matched"])
    found = links.merge(matches, on=PAIR)
    print_row(
        f"{rows:,}",
        f"{run.seconds:.0f}",
        f"{run.core_seconds:.0f}",
        f"{run.peak_bytes / 2**30:.2f}",
        f"{len(found) / len(matches):.1%}",
        f"{found['matched'].sum() / links['matched'].sum():.1%}",
        f"{found['matched'].sum() / len(matches):.1%}",
        f"{links['probability'].sum() / len(matches):.3f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="*", default=CORPORA)
    parser.add_argument("--split", choices=("val", "test"), default="test", help="val leaves the test pairs unseen")
    parser.add_argument("--rows", nargs="*", type=int, default=[100_000, 1_000_000], help="of each made-up table")
    parser.add_argument("--shared", type=float, default=0.5, help="the share of the made-up rows that have a match")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_header("Corpus", "Method", "Top-1, no labels", "Recall in ten", "F1, no labels", "F1, with pairs")
        for name in options.corpora:
            accuracy(name, Corpus(options.data, name, options.split, Path(scratch)))
        print_header("Rows", "Seconds", "Core-seconds", "GiB", "In ten", "Precision", "Recall", "Expected ÷ matches")
        for rows in options.rows:
            scale(rows, options.shared, Path(scratch))


if __name__ == "__main__":
    main()
