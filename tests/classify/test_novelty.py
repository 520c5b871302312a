"""A blend's novelty reads the plain embedding, whatever its distance has learned to ignore."""

import itertools

import numpy as np
import pandas as pd
import pytest

from swmd_spark.classify import embedding_novelty
from swmd_spark.local import SupervisedWMD
from tests.commands import write_parquet

pytestmark = pytest.mark.download
THINGS = {"pets": "dog cat puppy kitten rabbit parrot", "cars": "truck bus sedan van tractor taxi"}
FORMS = ("my {} is old", "where is the {}", "we bought a new {}", "a {} makes noise", "one small {}", "wash this {}")
LABELS = [label for label in THINGS for _ in range(36)]
TEXTS = [form.format(thing) for own in THINGS.values() for form, thing in itertools.product(FORMS, own.split())]
# An ordinary text and a strange one. The vote alone finds both novel.
QUERIES = ["the dog is old", "why should you be so old before you have a dog, and how was that?"]


@pytest.mark.slow_on_spark
def test_the_embedding_tells_an_ordinary_text_from_a_strange_one_in_any_batch_and_engine(swmd, tmp_path):
    training_rows = write_parquet(tmp_path / "train.parquet", text=TEXTS, label=LABELS)
    folder = swmd("train", output=tmp_path / "model", input=training_rows, steps=0).folder
    model = SupervisedWMD.load(folder)
    rows = write_parquet(tmp_path / "d.parquet", id=[0, 1], text=QUERIES)

    novelty = model.predict_frame(QUERIES).novelty.tolist()

    assert novelty[0] < 0.95 < novelty[1]
    assert [model.predict_frame([text]).novelty[0] for text in QUERIES] == novelty
    assert swmd("predict", model=folder, input=rows).rows("predictions", "id", "novelty") == [*enumerate(novelty)]


def test_the_references_are_bounded_and_keep_a_rare_class(monkeypatch, tmp_path):
    monkeypatch.setattr(embedding_novelty, "MOST_REFERENCES", 20)
    rare = ["the piano is out of tune", "tune my piano", "a piano lesson"]
    model = SupervisedWMD(steps=0).fit(TEXTS + rare, LABELS + ["music"] * 3)
    model.save(tmp_path / "model")
    assert len(pd.read_parquet(tmp_path / "model/novelty_references")) == 20
    assert np.all(model.predict_frame(rare).novelty == 0)
