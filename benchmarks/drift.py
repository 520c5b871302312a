"""How often `predict` finds drift in batches of 500: with no change, and with a fifth from classes that are new.

Some groups of classes are held back from training. The other rows of the training split are divided at random between
training and a pool, since a test split may have other class shares. The pool is labelled once, and batches are drawn
from its answers. The constants of the tests of scores were chosen on the `--development` trials, which share no row
with the rest. Those of surging words were chosen with other classes held back.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import arguments, print_header, print_row, run_here
from swmd_spark.classify.drift.detection import compare, sample_answers
from swmd_spark.classify.model import Model
from swmd_spark.classify.model_folder import read_model
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.manifest import SavedFolder

BATCH = 500
NEW_ROWS = 100  # of a batch that has drifted
MOST_OF_A_GROUP = 250
ROUTES = {
    "": ScoringSettings(),
    "--max-error 0.1": ScoringSettings(max_error=0.1),
    "--no-cascade": ScoringSettings(no_cascade=True),
}


class Trial(NamedTuple):
    corpus: str
    groups: tuple[str, ...]  # patterns of the labels that are held back
    training_rows: int
    pool_rows: int
    rows: slice = slice(None)  # of the training split, once it is shuffled
    characters: int | None = None  # to which long texts are cut, for speed
    kinds: tuple[str, ...] = ("blend", "sparse")


REPORTED = (
    Trial(
        "banking77",
        ("top_up|topping", "exchange", "pin(?:_|$)", "verif", "[rR]efund", "virtual"),
        3500,
        1400,
        slice(7000),
        kinds=("blend",),
    ),
    Trial("amazon4", ("dvd",), 1500, 1200, characters=200, kinds=("blend", "swmd", "sparse")),
    Trial("classic4", ("cisi",), 1500, 1200, characters=200),
    Trial("nlupp-banking", ("loan|mortgage", "overdraft|limits"), 750, 700),
    Trial("thucnews-zh", ("sports", "stocks", "education"), 1900, 1200, kinds=("sparse",)),
)
DEVELOPMENT = (
    Trial("banking77", ("transfer_", "cash_with", "card_payment"), 1300, 800, slice(7000, None)),
    Trial("r8", ("crude", "interest", "trade"), 1500, 1200, characters=160),
    Trial("twitter", ("positive",), 1100, 700),
)


def divided(data: Path, trial: Trial) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows to train on, and those to label. Each of the latter has its `group`, or NULL."""
    rows = pd.read_parquet(data / f"{trial.corpus}.parquet").rename(columns={"labels": "label"})
    rows = rows[rows.split == "train"].sample(frac=1, random_state=0).iloc[trial.rows]
    rows = rows.assign(text=rows.text.str[: trial.characters], group=None)[["id", "text", "label", "group"]]
    for pattern in trial.groups:
        rows.loc[rows.label.astype(str).str.contains(pattern), "group"] = pattern
    known = rows[rows.group.isna()]
    pool = known.iloc[trial.training_rows :].head(trial.pool_rows)
    return known.head(trial.training_rows), pd.concat([pool, rows.groupby("group").head(MOST_OF_A_GROUP)])


def train(folder: Path, rows: pd.DataFrame, kind: str, vectors: str) -> Path:
    rows.drop(columns="group").to_parquet(folder / "train.parquet")
    if kind == "sparse":
        run_here("train-sparse", folder / kind, input=folder / "train.parquet")
    else:
        run_here("train", folder / kind, input=folder / "train.parquet", method=kind, vectors=vectors)
    return folder / kind


def labelled(folder: Path, texts: list[str]) -> Iterator[tuple[str, Model, pa.Table]]:
    """Yield the flag, the model and its answers, for each route that the model has. An id is a place."""
    with LocalEngine(Progress()) as engine:
        model = read_model(engine, SavedFolder(engine.locate(str(folder)), "model"))
        for flag, settings in ROUTES.items():
            if flag and not model.cascade:
                continue
            result = model.classify(engine, of_contents(engine, texts), settings)
            yield flag, result.model, sample_answers(result)


def flagged_share(model: Model, answers: pa.Table, groups: pd.Series, group: str | None, draws: int) -> float:
    """Return the share of batches that are flagged. `groups` has the group of each answer."""
    random = np.random.default_rng(0)
    known = np.flatnonzero(groups.isna())
    new = np.flatnonzero(groups == group)
    new_rows = NEW_ROWS if group else 0
    flagged = 0
    for _ in range(draws):
        rows = np.append(random.permutation(known)[: BATCH - new_rows], random.permutation(new)[:new_rows])
        flagged += bool(compare(model, answers.take(rows)).drifted)
    return flagged / draws


def results(model: Model, answers: pa.Table, pool: pd.DataFrame, trial: Trial, draws: int) -> list[object]:
    groups = pool.group.iloc[answers["id"].to_numpy()]
    whole_pool = compare(model, answers.filter(groups.isna().to_numpy()))
    unchanged = flagged_share(model, answers, groups, None, draws)
    changed = [f"{flagged_share(model, answers, groups, group, draws):.1%}" for group in trial.groups]
    return [whole_pool.held_out_rows, whole_pool.drifted, f"{unchanged:.1%}", ", ".join(changed)]


def main() -> None:
    parser = arguments(__doc__, sorted({trial.corpus for trial in REPORTED + DEVELOPMENT}))
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--development", action="store_true")
    options = parser.parse_args()
    print_header("Corpus", "Model", "Held-out rows", "Whole pool flagged", "No change", "With each group")
    for trial in DEVELOPMENT if options.development else REPORTED:
        if trial.corpus not in options.corpora:
            continue
        training, pool = divided(options.data, trial)
        for kind in trial.kinds:
            with tempfile.TemporaryDirectory() as folder:
                saved = train(Path(folder), training, kind, options.vectors)
                for flag, model, answers in labelled(saved, pool.text.tolist()):
                    print_row(trial.corpus, f"{kind} {flag}", *results(model, answers, pool, trial, options.draws))


if __name__ == "__main__":
    main()
