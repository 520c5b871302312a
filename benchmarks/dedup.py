"""Measure `swmd dedup` at its defaults, beside datasketch's MinHash LSH: distinct rows lost, copies found, and speed.

The data folder needs the corpora of `benchmarks.scale`, banking77, sst2, and the two tables of product records.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness import arguments, command_line, print_header, print_row, use_one_core
from benchmarks.minhash import kept_by_minhash
from benchmarks.planting import COPY_KINDS, DISTINCT_KINDS, FOOTER, planted
from benchmarks.scale import cut, write
from swmd_spark.local import deduplicate

# Originals, and copies of each kind.
SAMPLES = {"banking77": (3000, 200), "sst2": (1500, 150), "amazon4": (800, 100), "r8": (600, 80)}
DISTINCT_PAIRS = 300  # of each kind, from each corpus


def _letters_and_digits(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _distinct(texts: Sequence[str]) -> list[str]:
    """Keep one of the texts that have the same letters and digits. All the others count as distinct."""
    return list({_letters_and_digits(text): text for text in texts}.values())


def distinct_tables(data: Path) -> Iterator[tuple[str, list[str]]]:
    for name, column in (("abt-buy", "name"), ("walmart-amazon", "title")):
        for side in ("left", "right"):
            table = pq.read_table(data / f"{name}-records.parquet", filters=[("source", "=", side)])
            yield f"{name}, {side} table", _distinct(table[column].drop_null().to_pylist())
    questions = _distinct(pq.read_table(data / "banking77.parquet")["text"].to_pylist())
    for count in (150, len(questions)):
        yield (
            "banking77 with a shared footer",
            [f"{text}\n\n{FOOTER}" for text in random.Random(0).sample(questions, count)],
        )


def distinct_rows(data: Path, corpora: Sequence[str], seed: int) -> None:
    print_header("Distinct rows dropped", "Rows", "swmd", "datasketch")
    for name, texts in distinct_tables(data):
        kept = (deduplicate(texts).clusters.kept_id.to_numpy(), kept_by_minhash(texts))
        print_row(name, f"{len(texts):,}", *(f"{np.mean(each != np.arange(len(texts))):.2%}" for each in kept))
    for kind, change in DISTINCT_KINDS.items():
        merged: tuple[list[bool], list[bool]] = ([], [])
        for corpus in corpora:
            sample = planted(data, corpus, 2 * DISTINCT_PAIRS, DISTINCT_PAIRS, seed, {kind: change})
            merged[0].extend(sample.are_merged(deduplicate(sample.texts).clusters.kept_id.to_numpy()))
            merged[1].extend(sample.are_merged(kept_by_minhash(sample.texts)))
        print_row(f"Pairs that differ by {kind}", f"{len(merged[0]):,}", *(f"{np.mean(each):.2%}" for each in merged))


def copies(data: Path, corpora: Sequence[str], seed: int) -> None:
    print_header("Planted copies", "", "All", *COPY_KINDS)
    for corpus in corpora:
        sample = planted(data, corpus, *SAMPLES[corpus], seed, COPY_KINDS)
        found = deduplicate(sample.texts)
        dropped = sample.are_merged(found.clusters.kept_id.to_numpy())
        pairs = set(zip(found.review.id, found.review.other_id, strict=True))
        reviewed = np.array([pair in pairs for pair in enumerate(sample.sources, sample.originals)])
        results = {
            "swmd, dropped": dropped,
            "swmd, dropped or in review": dropped | reviewed,
            "datasketch, dropped": sample.are_merged(kept_by_minhash(sample.texts)),
        }
        kinds = np.array(sample.kinds)
        for name, hits in results.items():
            print_row(corpus, name, f"{hits.mean():.1%}", *(f"{hits[kinds == kind].mean():.1%}" for kind in COPY_KINDS))


class Cost(NamedTuple):
    core_seconds: float
    peak_gib: float


def cost_of(module: str, *words: object) -> Cost:
    """Run a module in a process of its own."""
    process = subprocess.Popen([sys.executable, "-m", module, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{module} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


def speed(inputs: dict[str, list[str]], largest_for_peer: int) -> None:
    print_header("Whole command", "swmd, core-seconds", "GiB", "datasketch, core-seconds", "GiB")
    for name, texts in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            path = write(Path(folder) / "texts.parquet", texts)
            ours = cost_of("swmd_spark", *command_line("dedup", Path(folder) / "ours", input=path, engine="local"))
            cells = [f"{value:.1f}" for value in ours]
            if len(texts) <= largest_for_peer:
                cells += [f"{value:.1f}" for value in cost_of("benchmarks.minhash", path, Path(folder) / "theirs")]
        print_row(name, *cells, *["not run"] * (4 - len(cells)))


def crowds(size: int) -> dict[str, list[str]]:
    notice = "Your parcel has left our warehouse and should arrive within three working days, tracking number"
    return {
        f"{size:,} copies of one text": [notice] * size,
        f"{size:,} texts that differ in a number": [f"{notice} {100_000 + row}" for row in range(size)],
    }


def main() -> None:
    sections = ["distinct", "copies", "speed", "crowds"]
    parser = arguments(__doc__, list(SAMPLES))
    parser.add_argument("--sections", nargs="+", choices=sections, default=sections)
    parser.add_argument("--seed", type=int, default=2, help="the rule was developed on seed 1")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--largest-for-peer", type=int, default=100_000)
    given = parser.parse_args()
    use_one_core()
    if "distinct" in given.sections:
        distinct_rows(given.data, given.corpora, given.seed)
    if "copies" in given.sections:
        copies(given.data, given.corpora, given.seed)
    if "speed" in given.sections:
        sentences = cut(given.data, max(given.sizes))
        speed({f"{size:,} sentences": sentences[:size] for size in given.sizes}, given.largest_for_peer)
    if "crowds" in given.sections:
        speed(crowds(min(given.sizes)), 0)


if __name__ == "__main__":
    main()
