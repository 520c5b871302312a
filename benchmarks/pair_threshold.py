"""Set the precision that `train --pairs` prints beside that of a search at its threshold.

    python -m benchmarks.pair_threshold DATA [--corpus NAME]

DATA holds NAME-records.parquet (id, name) and NAME-pairs.parquet (left_id, right_id, label, split). The model learns
from the split `train`. The queries are the left records of the other splits' matches, and all records are searched.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import print_header, print_row, run_here
from swmd_spark.training.pairs.scores import at_threshold, best_threshold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpus", default="abt-buy")
    parser.add_argument("--text-column", default="name")
    options = parser.parse_args()
    records = pd.read_parquet(options.data / f"{options.corpus}-records.parquet")
    records = pd.DataFrame({"id": records.id, "text": records[options.text_column]})
    pairs = pd.read_parquet(options.data / f"{options.corpus}-pairs.parquet")
    matches = pairs[pairs.label == 1]
    wanted = matches[~matches.left_id.isin(matches[matches.split == "train"].left_id)]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def saved(name: str, frame: pd.DataFrame) -> Path:
            path = folder / f"{name}.parquet"
            frame.to_parquet(path, index=False)
            return path

        model = folder / "model"
        corpus = saved("records", records)
        run_here("train", model, input=corpus, pairs=saved("train", pairs[pairs.split == "train"]))
        printed = json.loads((model / "summary.json").read_text())["metrics"]

        validation = saved("validation", pairs[pairs.split == "val"])
        run_here("evaluate", folder / "listed", model=model, input=corpus, pairs=validation)
        listed = pd.read_parquet(folder / "listed" / "distances")
        listed_distances = listed.distance.to_numpy()
        listed_matches = listed.label.to_numpy() == 1
        on_listed = at_threshold(listed_distances, listed_matches, best_threshold(listed_distances, listed_matches))

        queries = saved("queries", records[records.id.isin(wanted.left_id)])
        reach = max(printed["threshold"], on_listed["threshold"])
        run_here("neighbors", folder / "search", model=model, queries=queries, corpus=corpus, max_distance=reach)
        found = pd.read_parquet(folder / "search" / "neighbors").query("query_id != neighbor_id")

    wanted_pairs = list(zip(wanted.left_id, wanted.right_id, strict=True))
    right = found.set_index(["query_id", "neighbor_id"]).index.isin(wanted_pairs)
    print_header("Threshold", "Stated precision", "In a search", "Stated recall", "In a search")
    for name, stated in {"Chosen on listed pairs": on_listed, "Chosen by `train`": printed}.items():
        taken = right[found.distance.to_numpy() <= stated["threshold"]]
        figures = [stated["precision"], taken.mean(), stated["recall"], taken.sum() / len(wanted)]
        print_row(name, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
