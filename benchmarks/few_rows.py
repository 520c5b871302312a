"""Few labelled rows, or none: accuracy on the test rows in percent, or micro-F1 where a row has several labels.

The first table trains on a sample of the training rows, with the labels as they are and replaced by numbers. The second
trains on the class names alone, and then with some training rows whose labels are removed. The third takes
every fifth class out of the sample, and leaves it only its name. No test row is in training.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import arguments, print_header, print_row, run_here
from swmd_spark.documents.class_names import name_as_text
from swmd_spark.documents.targets import listed
from swmd_spark.encoders.encoder import EncoderVectors, embed

LABELLED_ROWS = {"20news": 200, "r8": 100, "amazon4": 100, "sst2": 100, "twitter": 100, "nlupp-banking": 300}
PUBLISHED_SAMPLE = "banking77"  # which has its own ten rows a class
MANY_CLASSES = (PUBLISHED_SAMPLE, "20news")


class Corpus(NamedTuple):
    train: pd.DataFrame  # in a random order
    sample: pd.DataFrame  # the few rows that keep their labels
    test: pd.DataFrame


def read(data: Path, name: str, test_rows: int) -> Corpus:
    rows = pd.read_parquet(data / f"{name}.parquet").rename(columns={"labels": "label"})
    rows = rows[rows.text.str.strip() != ""]
    rows = rows.assign(label=[label if isinstance(label, str) else list(label) for label in rows.label])
    columns = ["id", "text", "label"]
    train, test = (rows[rows.split == split].sample(frac=1, random_state=0)[columns] for split in ("train", "test"))
    if name == PUBLISHED_SAMPLE:
        return Corpus(train, pd.read_parquet(data / f"{name}-shot10.parquet"), test)
    return Corpus(train, train[: LABELLED_ROWS[name]], test[:test_rows])


def classes_of(rows: pd.DataFrame) -> list[str]:
    return sorted({label for own in rows.label for label in listed(own)})


def numbered(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    def number(label: Any) -> Any:
        return classes.index(label) if isinstance(label, str) else list(map(classes.index, label))

    return rows.assign(label=rows.label.map(number))


def metrics_of(folder: Path, test: pd.DataFrame, **options: Any) -> dict[str, Any]:
    """Train and evaluate. An option may be a table."""
    for name, value in options.items():
        if isinstance(value, pd.DataFrame):
            value.to_parquet(path := folder / f"{name}.parquet", index=False)
            options[name] = path
    test.to_parquet(path := folder / "test.parquet", index=False)
    run_here("train", folder / "model", threads=1, **options)
    return run_here("evaluate", folder / "scores", model=folder / "model", input=path, threads=1)["metrics"]


def score(folder: Path, test: pd.DataFrame, **options: Any) -> str:
    metrics = metrics_of(folder, test, **options)
    return f"{100 * metrics.get('micro_f1', 1 - metrics['error']):.1f}"


def nearest_name(vectors: str, test: pd.DataFrame, classes: list[str]) -> str:
    """The baseline: the class whose name has the highest cosine to the text. It gives only one label a row."""
    files = EncoderVectors.open(vectors, "auto").encoder_files
    names = embed(files, [name_as_text(label) or label for label in classes])
    chosen = np.argmax(embed(files, list(test.text)) @ names.T, axis=1)
    right = sum(classes[at] in listed(own) for at, own in zip(chosen, test.label, strict=True))
    return f"{200 * right / (len(test) + sum(len(listed(own)) for own in test.label)):.1f}"


def print_few_rows(folder: Path, corpora: dict[str, Corpus], vectors: str) -> None:
    print_header("Corpus", "Labelled rows", "Labels as numbers", "Labels as names")
    for name, (train, sample, test) in corpora.items():
        classes = classes_of(pd.concat([train, test]))
        as_numbers = score(folder, numbered(test, classes), input=numbered(sample, classes), vectors=vectors)
        print_row(name, len(sample), as_numbers, score(folder, test, input=sample, vectors=vectors))


def print_no_rows(folder: Path, corpora: dict[str, Corpus], vectors: str, unlabelled_rows: int) -> None:
    print_header("Corpus", "Nearest name by cosine", "Names alone", "With unlabelled rows")
    for name, (train, _, test) in corpora.items():
        classes = classes_of(train)
        given = {"classes": pd.DataFrame({"label": classes}), "vectors": vectors}
        if not isinstance(train.label.iloc[0], str):
            given["label_separator"] = ","
        unlabelled = train[["id", "text"]][: None if name == PUBLISHED_SAMPLE else unlabelled_rows]
        scores = [score(folder, test, **given), score(folder, test, input=unlabelled, **given)]
        print_row(name, nearest_name(vectors, test, classes), *scores)


def print_new_classes(folder: Path, corpora: dict[str, Corpus], vectors: str) -> None:
    print_header("Corpus", "Classes with no rows", "Their rows that are right", "Other rows that they take")
    for name in (name for name in MANY_CLASSES if name in corpora):
        train, sample, test = corpora[name]
        classes = classes_of(train)
        hidden = classes[::5]
        given = {"classes": pd.DataFrame({"label": classes}), "input": sample[~sample.label.isin(hidden)]}
        cells = pd.DataFrame(metrics_of(folder, test, vectors=vectors, **given)["confusion"])
        own = cells[cells.label.isin(hidden)]
        others = cells[~cells.label.isin(hidden)]
        right = np.average(own.label == own.prediction, weights=own.rows)
        taken = np.average(others.prediction.isin(hidden), weights=others.rows)
        print_row(name, len(hidden), f"{100 * right:.1f}", f"{100 * taken:.1f}")


def main() -> None:
    parser = arguments(__doc__, [PUBLISHED_SAMPLE, *LABELLED_ROWS])
    parser.add_argument("--test-rows", type=int, default=500, help=f"at most, except of {PUBLISHED_SAMPLE}")
    parser.add_argument("--unlabelled-rows", type=int, default=1000, help=f"at most, except of {PUBLISHED_SAMPLE}")
    options = parser.parse_args()
    corpora = {name: read(options.data, name, options.test_rows) for name in options.corpora}
    with tempfile.TemporaryDirectory() as folder:
        print_few_rows(Path(folder), corpora, options.vectors)
        print_no_rows(Path(folder), corpora, options.vectors, options.unlabelled_rows)
        print_new_classes(Path(folder), corpora, options.vectors)


if __name__ == "__main__":
    main()
