"""Find planted copies beside semhash, MinHash and the encoder's cosine, and time `swmd dedup` beside semhash.

A false merge is an original that is within the threshold of one with another label.
"""

import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from datasketch import MinHash
from model2vec import StaticModel
from semhash import SemHash

from benchmarks.harness import arguments, print_header, print_row, run_command, use_one_core
from benchmarks.planting import KINDS, NEGATION, Planted, planted
from benchmarks.scale import cut, write
from swmd_spark.arrays import F32, F64, Mask
from swmd_spark.columns import bytes_to_matrix
from swmd_spark.dedup.deduplicate import plain_for_copies
from swmd_spark.documents.inputs import of_contents
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.engine.local import LocalEngine
from swmd_spark.local import deduplicate
from swmd_spark.progress import Progress
from swmd_spark.search.idf import learn_idf
from swmd_spark.settings.distance import (
    DEFAULT_CONTEXT_WEIGHT,
    DEFAULT_VECTORS,
    SearchSettings,
    SolverSettings,
    TextSettings,
)
from swmd_spark.text.negations import count_negations
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import nearest
from swmd_spark.transport.solving import listed_pairs

# Originals, and copies of each kind.
SAMPLES = {"banking77": (3000, 100), "sst2": (800, 50), "amazon4": (300, 30), "r8": (200, 20)}
FALSE_MERGES = 0.005
SEMHASH_MODEL = "minishlab/potion-base-8M"


class Encoder:
    """The default encoder, for semhash. It does not encode the texts whose embeddings it is given."""

    def __init__(self, known: dict[str, F32] | None = None) -> None:
        self._known, self._files = known, find_files(DEFAULT_VECTORS.removeprefix("hf:"))

    def encode(self, inputs: Sequence[str], **_: Any) -> F32:
        return np.array([self._known[text] for text in inputs]) if self._known else embed(self._files, inputs)


def our_distances(sample: Planted) -> tuple[F64, F32]:
    """Return distances from all texts to the originals, finite only for the pairs that count; and the embeddings."""
    engine, count = LocalEngine(Progress(), 1), len(sample.labels)
    plain, (prepared,) = plain_for_copies(engine, TextSettings()).prepare(
        engine, [of_contents(engine, sample.texts)], keep=["embedding"]
    )
    metric = learn_idf(engine, plain, prepared.corpus, context_weight=DEFAULT_CONTEXT_WEIGHT).metric
    table, matrix = prepared.corpus.table, np.full((len(sample.texts), count), np.inf)
    ids, documents = np.asarray(table["id"]), Documents.from_table(table)
    originals, labels = np.flatnonzero(ids < count), np.array(sample.labels)
    for label in set(sample.labels):
        own, rest = (originals[(labels[ids[originals]] == label) == wanted] for wanted in (True, False))
        found = nearest(metric, documents.take(own), documents.take(rest), SearchSettings(k=3))
        matrix[ids[own[found.query]], ids[rest[found.neighbor]]] = found.distance
    copies = np.array([at for at in range(len(originals), len(ids)) if sample.sources[ids[at] - count] in ids])
    sources = np.array(sample.sources)[ids[copies] - count]
    sides = documents.take(copies), documents.take(np.searchsorted(ids, sources))
    matrix[ids[copies], sources] = listed_pairs(metric, *sides, SolverSettings()).distance
    negations = np.array(list(map(count_negations, sample.texts)))
    matrix[negations[:, None] != negations[:count]] = np.inf
    embeddings = prepared.source.rows.select("id", "embedding").collect().sort_by("id")["embedding"]
    return matrix, bytes_to_matrix(embeddings, EMBEDDING).astype(np.float32)


def minhash_distances(sample: Planted, size: int | None) -> F64:
    """Estimate Jaccard's distance between sets of words, or of runs of so many characters."""

    def shingles(text: str) -> list[bytes]:
        line = " ".join(words := re.findall(r"\w+", text.lower()))
        return [each.encode() for each in ({line[at : at + size] for at in range(len(line))} if size else words)]

    hashes = np.array([each.hashvalues for each in MinHash.bulk(map(shingles, sample.texts), num_perm=128)])
    return np.array([(row != hashes[: len(sample.labels)]).mean(axis=1) for row in hashes])


def at_equal_false_merges(sample: Planted, matrix: F64) -> tuple[Mask, float]:
    """Return which copies are found at the widest threshold that has few enough false merges, and that threshold."""
    count, labels = len(sample.labels), np.array(sample.labels)
    wrong = np.sort(np.where(labels[:, None] != labels, matrix[:count], np.inf).min(axis=1))
    threshold = wrong[int(FALSE_MERGES * count)]
    return matrix[np.arange(count, len(matrix)), sample.sources] < threshold, float(threshold)


def by_semhash(sample: Planted, model: Any, similarity: float = 0.9) -> np.ndarray:
    """Return the kept row for each text."""
    places = {text: at for at, text in reversed(list(enumerate(sample.texts)))}
    kept = np.arange(len(sample.texts))
    for each in SemHash.from_records(sample.texts, model=model).self_deduplicate(similarity).filtered:
        kept[places[each.record]] = places[each.duplicate_of]
    return kept


def together(sample: Planted, kept: np.ndarray) -> Mask:
    return kept[len(sample.labels) :] == kept[sample.sources]


def shares(sample: Planted, found: Mask) -> list[str]:
    kinds = np.array(sample.kinds)
    return [f"{found[own].mean():.1%}" for own in (kinds != NEGATION, *(kinds == kind for kind in KINDS))]


def accuracy(data: Path, corpus: str, seed: int, own_model: Any) -> None:
    sample = planted(data, corpus, *SAMPLES[corpus], seed)
    ours, embeddings = our_distances(sample)
    count, encoder = len(sample.labels), Encoder(dict(zip(sample.texts, embeddings, strict=True)))
    by_cosine, gap = at_equal_false_merges(sample, 1 - embeddings @ embeddings[:count].T)
    print_header(f"{corpus}, at {FALSE_MERGES:.1%} false merges", "Found", *KINDS)
    print_row("swmd", *shares(sample, at_equal_false_merges(sample, ours)[0]))
    print_row("Cosine", *shares(sample, by_cosine))
    print_row("semhash, same encoder", *shares(sample, together(sample, by_semhash(sample, encoder, 1 - gap))))
    for name, size in {"words": None, "3 characters": 3, "5 characters": 5}.items():
        print_row(
            f"MinHash, {name}", *shares(sample, at_equal_false_merges(sample, minhash_distances(sample, size))[0])
        )

    runs = {"swmd": deduplicate(sample.texts, n_jobs=1).clusters.kept_id.to_numpy()}
    runs["semhash, same encoder"] = by_semhash(sample, encoder)
    runs |= {"semhash, own model": by_semhash(sample, own_model)} if own_model else {}
    print_header(f"{corpus}, default threshold", "Found", *KINDS, "Originals dropped", "For another label")
    labels = np.array([*sample.labels, *(sample.labels[source] for source in sample.sources)])
    for name, kept in runs.items():
        lost = (kept[:count] != np.arange(count), labels[kept[:count]] != labels[:count])
        print_row(name, *shares(sample, together(sample, kept)), *(f"{each.mean():.1%}" for each in lost))


def time_ours(texts: list[str], folder: Path) -> tuple[float, dict[str, Any]]:
    """Return the whole command's core-seconds, and its summary."""
    path, before = write(folder / "texts.parquet", texts), os.times()
    summary = run_command("dedup", folder / "output", input=path, engine="local").summary
    return sum(os.times()[2:4]) - sum(before[2:4]), summary


def time_semhash(texts: list[str], model: Any) -> float:
    started = time.process_time()
    SemHash.from_records(texts, model=model).self_deduplicate()
    return time.process_time() - started


def speed(sentences: list[str], sizes: Sequence[int], folder: Path, own_model: Any) -> None:
    print_header("Core-seconds", "swmd dedup", "semhash, same encoder", "Ratio", "semhash, own model", "Our stages")
    for size in sizes:
        (ours, summary), theirs = time_ours(sentences[:size], folder), time_semhash(sentences[:size], Encoder())
        own = f"{time_semhash(sentences[:size], own_model):.1f}" if own_model else "not run"
        print_row(
            f"{size:,}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", own, summary["timings"]["stages"]
        )


def crowds(size: int, folder: Path) -> None:
    notice = "Your parcel has left our warehouse and should arrive within three working days, tracking number"
    inputs = {"copies": [notice] * size, "near copies": [f"{notice} {100_000 + row}" for row in range(size)]}
    print_header(f"{size:,} rows", "Core-seconds", "Kept", "Our stages")
    for name, texts in inputs.items():
        seconds, summary = time_ours(texts, folder)
        print_row(name, f"{seconds:.1f}", summary["duplicates"]["kept"], summary["timings"]["stages"])


def semhash_s_model() -> Any:
    try:
        return StaticModel.from_pretrained(SEMHASH_MODEL)
    except Exception as error:
        print(f"{SEMHASH_MODEL} is left out, since it cannot be had: {type(error).__name__}")
        return None


def main() -> None:
    parser, sections = arguments(__doc__, list(SAMPLES)), ["accuracy", "speed", "crowds"]
    parser.add_argument("--sections", nargs="+", choices=sections, default=sections)
    parser.add_argument("--seed", type=int, default=2, help="the default threshold was chosen on seed 1")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--sentences", type=Path, help="a Parquet file of them; by default they are cut from the data")
    given, own_model = parser.parse_args(), semhash_s_model()
    use_one_core()
    for corpus in given.corpora if "accuracy" in given.sections else ():
        accuracy(given.data, corpus, given.seed, own_model)
    with tempfile.TemporaryDirectory() as folder:
        if "speed" in given.sections:
            texts = pq.read_table(given.sentences)["text"].to_pylist() if given.sentences else None
            speed(texts or cut(given.data, max(given.sizes)), given.sizes, Path(folder), own_model)
        if "crowds" in given.sections:
            crowds(min(given.sizes), Path(folder))


if __name__ == "__main__":
    main()
