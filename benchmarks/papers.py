"""Rebuild the tables of Huang et al. (2016) and of Yogatama and Smith (2014) with `swmd compare`.

The smallest corpora run first. Results are kept in a folder, and a rerun adds only what is missing from it.
"""

import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from benchmarks.harness import TEST, TRAIN, arguments, print_header, print_row, run_command
from benchmarks.published import HUANG_ERRORS, KNN_CORPORA, PAIR_ACCURACIES, SATO_ERRORS
from benchmarks.sparse_data import PAIRS
from swmd_spark.settings.compare import METHOD_NAMES, METHOD_SETS, REPRESENTATIONS

KNN_METHODS = [*METHOD_SETS["knn"], "encoder-knn", "encoder-logistic", "svm", "blend"]
BASELINES = [name for name in KNN_METHODS if name.partition("-")[0] in REPRESENTATIONS]  # nearly all of the tuning
SPARSE_CORPORA = [*PAIRS, "sst2", "polarity2"]
SPARSE_METHODS = list(METHOD_SETS["sparse"])
RANDOMLY_SPLIT = {"bbcsport", "twitter", "classic4", "amazon4", "polarity2"}  # they have no official split

Scores = dict[str, list[dict[str, Any]]]  # each method's rows of `splits/`


class Cell(NamedTuple):
    errors: list[float]  # in percent, one for each split
    capped: bool

    def text(self, accuracy: bool = False) -> str:
        mean = 100 - fmean(self.errors) if accuracy else fmean(self.errors)
        return f"{mean:.1f}" + (f" ± {stdev(self.errors):.1f}" if len(self.errors) > 1 else "") + "†" * self.capped


def kept_scores(folder: Path) -> Scores:
    """Read a corpus's finished comparisons. Of several for one method, the one with the most splits counts."""
    scores: Scores = {}
    for done in sorted(folder.glob("[0-9]*/_SUCCESS")):
        rows = pq.read_table(done.parent / "splits").to_pylist()
        for method, own in itertools.groupby(rows, lambda row: row["method"]):
            scores[method] = max(list(own), scores.get(method, []), key=len)
    return scores


def compare(options: Namespace, corpus: str, methods: Sequence[str], **more: object) -> None:
    folder, splits = options.results / corpus, options.splits if corpus in RANDOMLY_SPLIT else 1
    kept = kept_scores(folder)
    missing = [name for name in methods if name in options.methods and len(kept.get(name, ())) < splits]
    if corpus not in options.corpora or options.tables_only or not missing:
        return
    data = options.data / f"{'20news' if corpus in PAIRS else corpus}.parquet"
    among = f" AND label IN {PAIRS[corpus]}" if corpus in PAIRS else ""
    official = {"test": data, "train_where": TRAIN + among, "test_where": TEST + among}
    run_command(
        "compare",
        folder / str(len(list(folder.glob("[0-9]*")))),
        train=data,
        methods=",".join(missing),
        vectors=options.vectors,
        parser=options.parser,
        resume=True,
        **{"splits": splits} if corpus in RANDOMLY_SPLIT else official,
        **more,
    )


def column(options: Namespace, corpus: str) -> dict[str, Cell]:
    """Return a corpus's cells, on the splits that all of the chosen methods have."""
    scores = {name: rows for name, rows in kept_scores(options.results / corpus).items() if name in options.methods}
    shared = min(map(len, scores.values()), default=0)
    return {
        method: Cell([100 * row["error"] for row in rows[:shared]], any(row["capped"] for row in rows[:shared]))
        for method, rows in scores.items()
    }


def rows_of(columns: dict[str, dict[str, Cell]], methods: Sequence[str]) -> Iterator[tuple[str, list[Cell | None]]]:
    for method in methods:
        if any(cells := [own.get(method) for own in columns.values()]):
            yield method, cells


def print_errors(options: Namespace) -> None:
    columns = {corpus: column(options, corpus) for corpus in KNN_CORPORA}
    print_header("Test error", *KNN_CORPORA, "Relative to WMD")
    print_row("Splits", *(max((len(cell.errors) for cell in own.values()), default="") for own in columns.values()), "")
    for method, cells in rows_of(columns, KNN_METHODS):
        pairs = zip(cells, (own.get("wmd") for own in columns.values()), strict=True)
        ratios = [fmean(cell.errors) / fmean(wmd.errors) for cell, wmd in pairs if cell and wmd]
        relative = f"{fmean(ratios):.2f}" + f" (of {len(ratios)})" * (len(ratios) < len(cells)) if ratios else ""
        published = [f" *({error})*" for error in HUANG_ERRORS.get(method, ())] or [""] * len(cells)
        texts = ((cell.text() if cell else "") + theirs for cell, theirs in zip(cells, published, strict=True))
        print_row(f"`{method}`", *texts, relative)
        if method in SATO_ERRORS:
            print_row("*Sato et al.*", *(f"*{error}*" for error in SATO_ERRORS[method]), "")


def print_accuracies(options: Namespace) -> None:
    columns = {corpus: column(options, corpus) for corpus in SPARSE_CORPORA}
    print_header("Test accuracy", *SPARSE_CORPORA, "Mean of the pairs", "Published mean")
    for method, cells in rows_of(columns, SPARSE_METHODS):
        pairs = [fmean(cell.errors) for cell in cells[: len(PAIRS)] if cell]
        mean = f"{100 - fmean(pairs):.1f}" if len(pairs) == len(PAIRS) else ""
        texts = (cell.text(accuracy=True) if cell else "" for cell in cells)
        print_row(f"`{method}`", *texts, mean, PAIR_ACCURACIES.get(method, ""))


def main() -> None:
    parser = arguments(__doc__, [*KNN_CORPORA, *SPARSE_CORPORA])
    parser.add_argument("results", type=Path, help="the folder in which results are kept")
    parser.add_argument("--methods", nargs="+", default=METHOD_NAMES, choices=METHOD_NAMES, metavar="NAME")
    parser.add_argument("--splits", type=int, default=5, help="of a corpus that has no official split")
    parser.add_argument("--tables-only", action="store_true", help="print what is kept, and run nothing")
    parser.add_argument("--parser", default="en_core_web_sm", help="as in swmd compare")
    parser.add_argument("--tune-seconds", type=float, default=60, help="for each kNN baseline on counts, on each split")
    options = parser.parse_args()
    for corpus in KNN_CORPORA:
        compare(options, corpus, [name for name in KNN_METHODS if name not in BASELINES])
        compare(options, corpus, BASELINES, tune_seconds=options.tune_seconds)
    print_errors(options)
    for corpus in SPARSE_CORPORA:
        compare(
            options, corpus, SPARSE_METHODS, features="counts", **{"tree_column": "tree"} if corpus == "sst2" else {}
        )
    print_accuracies(options)
    print("\n± is the standard deviation over the splits. † Time ended the method's tuning.")


if __name__ == "__main__":
    main()
