"""How well each distance ranks scored pairs, beside the encoder's cosine and TF-IDF's.

    python -m benchmarks.pairs DATA [--corpus NAME] [--split val]

DATA holds NAME.parquet, with the columns left_text, right_text, score and split; or with text, label and split, from
which pairs are made. Every method has its default settings, and learns from the split `train` alone.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

from benchmarks.harness import print_header, print_row, run_here
from swmd_spark.arrays import F64
from swmd_spark.encoders.encoder import embed
from swmd_spark.encoders.hub import find_files
from swmd_spark.settings.distance import DEFAULT_VECTORS
from swmd_spark.training.pairs.scores import lowest_match

SIDES = ["left_text", "right_text"]
_MADE = 2000  # pairs of each split


def pairs_of_classes(rows: pd.DataFrame) -> pd.DataFrame:
    """Give half of some texts a partner of their class, and the others any partner. The score is 1 for one class."""
    rows = rows.sample(min(len(rows), _MADE), random_state=0, ignore_index=True)
    alike = rows.index.to_series().groupby(rows.label).transform(lambda numbers: np.roll(numbers, 1))
    others = rows.iloc[np.where(rows.index % 2, alike, rows.index - 1)].reset_index()
    pairs = pd.DataFrame(
        {"left_text": rows.text, "right_text": others.text, "score": 1.0 * (rows.label == others.label)}
    )
    return pairs[pairs.left_text != pairs.right_text]


def peers(texts: pd.Series, judged: pd.DataFrame) -> Iterator[tuple[str, F64]]:
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit(texts)
    left, right = (words.transform(judged[side]) for side in SIDES)
    yield "TF-IDF cosine", -np.ravel(left.multiply(right).sum(axis=1))
    left, right = (embed(find_files(DEFAULT_VECTORS.removeprefix("hf:")), judged[side].tolist()) for side in SIDES)
    yield "The encoder's cosine", -(left * right).sum(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpus", default="stsb-pairs")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    table = pd.read_parquet(options.data / f"{options.corpus}.parquet")
    train = table[table.split == "train"]
    judged = table[table.split == options.split]
    if "label" in table:
        train = pairs_of_classes(train)
        judged = pairs_of_classes(judged)
    texts = pd.concat(train[side] for side in SIDES)
    least = lowest_match(train.score.to_numpy())

    def report(name: str, distances: F64, seconds: str = "") -> None:
        rho = spearmanr(-distances, judged.score).statistic
        auc = roc_auc_score(judged.score >= least, -distances)
        print_row(name, f"{100 * rho:.1f}", f"{100 * auc:.1f}", seconds)

    print_header("Method", "Spearman", "AUC", "Training, core-seconds")
    for peer in peers(texts, judged):
        report(*peer)
    with tempfile.TemporaryDirectory() as folder:

        def saved(name: str, frame: pd.DataFrame) -> Path:
            frame.to_parquet(path := Path(folder, f"{name}.parquet"), index=False)
            return path

        def distances(**distance: Path) -> F64:
            run_here("distances", output := Path(folder, "distances"), pairs=saved("judged", judged[SIDES]), **distance)
            found = pd.read_parquet(output / "distances").set_index("left_id").distance
            return found.reindex(range(len(judged)), fill_value=found.median()).to_numpy()  # for a rejected pair

        archive = saved("archive", texts.to_frame("text"))
        model = Path(folder, "model")
        matches = saved("matches", train.loc[train.score >= least, SIDES])
        methods: dict[str, dict[str, object]] = {
            "`--method idf`": {"method": "idf", "input": archive},
            "`--pairs`, matches alone": {"pairs": matches, "input": archive},
            "`--pairs`, with scores": {"pairs": saved("scored", train)},
        }
        report("Plain WMD", distances())
        for name, given in methods.items():
            began = time.process_time()
            run_here("train", model, engine="local", **given)
            seconds = time.process_time() - began
            report(name, distances(model=model), f"{seconds:.0f}")


if __name__ == "__main__":
    main()
