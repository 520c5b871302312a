"""The report, `compare` and the estimators under the default encoder, whose embedding is the context."""

import itertools
import json

import pandas as pd
import pytest

from swmd_spark import SupervisedWMDModel
from swmd_spark.encoders import embedding
from swmd_spark.local import SupervisedWMD
from tests.commands import write_parquet

pytestmark = pytest.mark.download
THINGS = {"pets": "dog cat puppy kitten rabbit parrot", "cars": "truck bus sedan van tractor taxi"}
FORMS = [
    "my {} is old",
    "where is the {}",
    "we bought a new {}",
    "a {} makes noise",
    "look after this {}",
    "one small {}",
]
ROWS = pd.DataFrame(
    [
        (form.format(thing), label)
        for label in THINGS
        for form, thing in itertools.product(FORMS, THINGS[label].split())
    ],
    columns=["text", "label"],
)


@pytest.fixture(scope="module")
def model():
    return SupervisedWMD(method="blend", context_weight=1, steps=0).fit(ROWS.text, ROWS.label)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("context") / "model")
    return folder


def test_a_pair_of_the_same_words_is_apart_by_its_context_alone(model):
    pair = model.explain_pair("the dog chased the truck", "the truck chased the dog")
    assert pair.context_cost == pytest.approx(pair.distance) != 0
    assert pair.flows.cost.tolist() == pytest.approx([pair.context_cost] * 3)
    assert "The context is 100% of the distance" in pair._repr_html_()


@pytest.mark.slow
def test_the_report_shows_the_context_the_parts_and_an_off_topic_row(locally, folder, tmp_path):
    rows = write_parquet(tmp_path / "d.parquet", text=[*ROWS.text[::6], "parliament voted on quantum taxes"])
    page = (locally("report", model=folder, input=rows).folder / "report.html").read_text()
    assert "quantum taxes" in page.partition("The most novel rows")[2].partition("</div>")[0]
    assert all(words in page for words in ("The context is", "Linear, on the embedding", "Learned distance"))


@pytest.mark.slow
def test_compare_embeds_each_text_once_and_leaves_the_papers_methods_plain(locally, tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_VECTOR_CACHE_MB", "0")
    embedded, embed = [], embedding.embed
    monkeypatch.setattr(
        embedding, "embed", lambda files, texts, *more: embedded.extend(texts) or embed(files, texts, *more)
    )
    rows, methods = write_parquet(tmp_path / "d.parquet", **ROWS), "wmd,swcd,swcd-centroids,blend,encoder-logistic"

    results = locally("compare", train=rows, methods=methods, context_weight=2).rows(
        "results", "method", "settings", "error"
    )

    assert sorted(embedded) == sorted(ROWS.text)
    settings = {method: json.loads(own) for method, own, _ in results}
    assert {name: own["context_weight"] for name, own in settings.items() if "context_weight" in own} == {
        "swcd": 2,
        "blend": 2,
    }
    assert settings["blend"]["dense_weight"] > 0
    assert max(error for _, _, error in results) < 0.4


@pytest.mark.slow
def test_transform_takes_the_encoder_to_its_tasks(spark, model, folder):
    texts = ["a hamster sleeps", "the lorry stalls", "parliament voted"]
    stage = SupervisedWMDModel.load(folder).setParams(confidenceCol="confidence", noveltyCol="novelty", maxError=0.01)
    found = stage.transform(spark.createDataFrame(pd.DataFrame({"text": texts})).repartition(2)).toPandas()
    expected = model.predict_frame(pd.Series(texts, texts), max_error=0.01).drop(columns="reason")
    pd.testing.assert_frame_equal(
        found.set_index("text").loc[texts, list(expected)], expected, check_names=False, check_dtype=False
    )
