"""How many flipped training labels head `label_errors/`, beside the encoder with logistic regression."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.harness import arguments, print_header, print_row, run_here
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.settings.distance import DEFAULT_VECTORS


def with_flips(rows: pd.DataFrame, per_class: int, share: float, seed: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), rows.groupby("label").sample(per_class, random_state=seed)
    numbers, classes = pd.factorize(rows.label)
    flipped = random.permutation(len(rows)) < share * len(rows)
    numbers = (numbers + flipped * random.integers(1, len(classes), len(rows))) % len(classes)
    return rows.assign(label=classes[numbers], flipped=flipped)


def ranked_by_peer(rows: pd.DataFrame, seed: int) -> pd.Series:
    """Return the ids by the rising out-of-fold probability of their labels, under the best of several penalties."""
    features, labels = (
        embed(find_files(DEFAULT_VECTORS.removeprefix("hf:")), list(rows.text)),
        pd.factorize(rows.label)[0],
    )
    folds = StratifiedKFold(7, shuffle=True, random_state=seed)
    peers = (LogisticRegression(C=strength, max_iter=300) for strength in (3, 10, 30))
    answers = (cross_val_predict(peer, features, labels, cv=folds, method="predict_proba") for peer in peers)
    best = max((each[np.arange(len(rows)), labels] for each in answers), key=lambda own: np.log(own).sum())
    return rows.id.iloc[np.argsort(best)]


def main() -> None:
    parser = arguments(__doc__, ["banking77"])
    parser.add_argument("--per-class", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_header("Corpus", "Flipped", "List", "Found by the blend", "Found by the peer")
    with tempfile.TemporaryDirectory() as folder:
        documents, model, report = (Path(folder, name) for name in ("documents.parquet", "model", "report"))
        for name in options.corpora:
            rows = pd.read_parquet(options.data / f"{name}.parquet").query("split == 'train'")
            (rows := with_flips(rows, options.per_class, 0.05, options.seed)).to_parquet(documents)
            run_here("train", model, input=documents, vectors=options.vectors, method="blend")
            run_here("report", report, input=documents, model=model, sample=20)
            lists = pd.read_parquet(report / "label_errors").id, ranked_by_peer(rows, options.seed)
            flipped = rows.id[rows.flipped]
            for length in (len(flipped), len(lists[0])):
                print_row(name, len(flipped), length, *(ids.iloc[:length].isin(flipped).sum() for ids in lists))


if __name__ == "__main__":
    main()
