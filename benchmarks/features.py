"""The error of `swmd train` with and without --feature-columns, against scikit-learn on the same columns.

The data folder has banking77.parquet and walmart-amazon-records.parquet. `tickets` are real questions with made-up
features: the text tells the intent, and the features whether it is urgent. `products` is a real table, whose titles
already say most of what the brand and the price do.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from benchmarks.harness import print_header, print_row, run_here

_CLASSES = 12
_TRAINING_SHARE = 0.6
_MOST_ROWS = 2500


class Table(NamedTuple):
    rows: pd.DataFrame
    features: str
    number: str  # these two are the columns as a user of scikit-learn would prepare them
    categories: list[str]


def _commonest_classes(rows: pd.DataFrame) -> pd.DataFrame:
    chosen = rows[rows["label"].isin(rows["label"].value_counts().index[:_CLASSES])]
    return chosen.sample(frac=1, random_state=0)[:_MOST_ROWS]


def tickets(data: Path) -> Table:
    """Very small and very large amounts are urgent, as are the gold plan and Sundays. `serial` says nothing."""
    rows = _commonest_classes(pd.read_parquet(data / "banking77.parquet", columns=["text", "label"]))
    random = np.random.default_rng(0)
    rows["amount"] = random.lognormal(4, 1.5, len(rows)).round(2)
    rows["plan"] = random.choice(["gold", "silver", "bronze", "free", "trial"], len(rows))
    rows["opened"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 365, len(rows)), "D")
    rows["serial"] = range(len(rows))
    rows["weekday"] = rows["opened"].dt.dayofweek
    is_urgent = ~rows["amount"].between(10, 400) | (rows["plan"] == "gold") | (rows["weekday"] == 6)
    rows["label"] += np.where(is_urgent, ", urgent", "")
    return Table(rows, "amount,plan,opened,serial", "amount", ["plan", "weekday"])


def products(data: Path) -> Table:
    records = pd.read_parquet(data / "walmart-amazon-records.parquet").query("source == 'right'")
    rows = _commonest_classes(records.rename(columns={"title": "text", "category": "label"}))
    return Table(rows, "brand,price,modelno", "price", ["brand"])


def peer_error(table: Table, known: pd.DataFrame, new: pd.DataFrame) -> float:
    """The peer gets the penalty that is best on the new rows."""
    curve = make_pipeline(SimpleImputer(strategy="median"), SplineTransformer(20, degree=1, knots="quantile"))
    columns = make_column_transformer(
        (TfidfVectorizer(sublinear_tf=True), "text"),
        (curve, [table.number]),
        (OneHotEncoder(handle_unknown="ignore"), table.categories),
    )
    known_matrix = columns.fit_transform(known)
    fits = (LogisticRegression(C=c, max_iter=300).fit(known_matrix, known["label"]) for c in (10, 100, 1000))
    return min(1 - fit.score(columns.transform(new), new["label"]) for fit in fits)


def own_error(folder: Path, **options: object) -> float:
    run_here("train", folder / "model", input=folder / "known.parquet", **options)
    summary = run_here("evaluate", folder / "scores", model=folder / "model", input=folder / "new.parquet")
    return summary["metrics"]["error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print_header("Table", "Training rows", "Test rows", "Text alone", "With features", "scikit-learn, with features")
    for make in (tickets, products):
        table = make(data)
        rows = table.rows.drop_duplicates("text")
        known = rows[: int(_TRAINING_SHARE * len(rows))]
        new = rows[len(known) :]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            known.to_parquet(folder / "known.parquet", index=False)
            new.to_parquet(folder / "new.parquet", index=False)
            errors = own_error(folder), own_error(folder, feature_columns=table.features), peer_error(table, known, new)
        print_row(make.__name__, f"{len(known):,}", f"{len(new):,}", *(f"{error:.1%}" for error in errors))


if __name__ == "__main__":
    main()
