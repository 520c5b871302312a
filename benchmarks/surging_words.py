"""How often the drift check's test of surging words fires by itself. It needs no model.

Batches that should raise no alarm have no change, a day's news, or near copies of two texts. Each of the others has a
fifth of its 500 rows from one class that was held back.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.drift import BATCH, NEW_ROWS
from benchmarks.harness import arguments, print_header, print_row
from swmd_spark.arrays import I64
from swmd_spark.classify.drift.detection import SIGNAL_LEVEL
from swmd_spark.classify.drift.surging_words import TrainingFrequencies, find_surge
from swmd_spark.classify.drift.unseen_words import SAMPLE_ROWS, with_unseen_words
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress

CORPORA = ("20news", "amazon4", "banking77", "classic4", "ohsumed10", "r8", "sst5", "thucnews-zh", "twitter")
TRAINING_ROWS = (30, 200, 1000)
BATCH_ROWS = (20, 100, BATCH, SAMPLE_ROWS)  # no batch is compared by more rows than the last
NEWS_SHARE = 0.03
MOST_CLASSES = 10


def words_of(data: Path, corpus: str) -> pa.Table:
    """Return the `label`, `words` and `copies` of each distinct training text."""
    rows = pq.read_table(data / f"{corpus}.parquet", filters=pc.field("split") == "train")[:6000]
    with LocalEngine(Progress()) as engine:
        texts = engine.table(pa.table({"id": rows["id"], "label": rows["label"], "content": rows["text"]}))
        return with_unseen_words(texts, np.empty(0, np.int64), ()).select(["label", "words", "copies"])


def with_added(batch: pa.Table, rows: I64, additions: list[list[str]]) -> pa.Table:
    """Add to a batch a copy of each of some of its rows, with more words."""
    words = [own + added for own, added in zip(batch["words"].take(rows).to_pylist(), additions, strict=True)]
    added = pa.table({"words": pa.array(words, batch["words"].type), "copies": np.ones(len(rows), np.int64)})
    return pa.concat_tables([batch.select(["words", "copies"]), added])


def with_news(batch: pa.Table) -> pa.Table:
    count = round(NEWS_SHARE * len(batch))
    return with_added(batch, np.arange(count), [["zeppelin", "regatta"]] * count)[count:]


def with_near_copies(batch: pa.Table) -> pa.Table:
    longest = np.argsort(pc.list_value_length(batch["words"]))[-2:]
    rows = np.repeat(longest, len(batch) // 8)
    return with_added(batch, rows, [[f"name{row}"] for row in range(len(rows))])


def false_alarms(texts: pa.Table, random: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Yield the kind of batch and whether it was flagged, once for each pair of sizes."""
    for training_rows in TRAINING_ROWS:
        order = random.permutation(len(texts))
        training = TrainingFrequencies.of(texts.take(order[:training_rows]))
        for batch_rows in BATCH_ROWS:
            batch = texts.take(random.permutation(order[training_rows:])[:batch_rows])
            batches = {"No change": batch, "News": with_news(batch), "Near copies": with_near_copies(batch)}
            for kind, each in batches.items():
                yield kind, find_surge(each, training, SIGNAL_LEVEL) is not None


def found_share(texts: pa.Table, is_new: np.ndarray, random: np.random.Generator, draws: int) -> float:
    known = random.permutation(np.flatnonzero(~is_new))
    training_rows = min(1500, len(known) - BATCH)
    training = TrainingFrequencies.of(texts.take(known[:training_rows]))
    found = 0
    for _ in range(draws):
        usual = random.permutation(known[training_rows:])[: BATCH - NEW_ROWS]
        new = random.permutation(np.flatnonzero(is_new))[:NEW_ROWS]
        found += find_surge(texts.take(np.append(usual, new)), training, SIGNAL_LEVEL) is not None
    return found / draws


def main() -> None:
    parser = arguments(__doc__, CORPORA)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    print_header("Corpus", "No change", "News", "Near copies", "With each class")
    for corpus in options.corpora:
        random = np.random.default_rng(0)
        texts = words_of(options.data, corpus)
        alarms = defaultdict(list)
        for _ in range(options.rounds):
            for kind, is_flagged in false_alarms(texts, random):
                alarms[kind].append(is_flagged)

        labels = np.asarray(texts["label"])
        classes, sizes = np.unique(labels, return_counts=True)
        classes = classes[(sizes >= NEW_ROWS) & (len(texts) - sizes >= 2 * BATCH)][:MOST_CLASSES]
        found = [f"{label} {found_share(texts, labels == label, random, options.draws):.0%}" for label in classes]
        print_row(corpus, *(f"{sum(flags)} of {len(flags)}" for flags in alarms.values()), ", ".join(found))


if __name__ == "__main__":
    main()
