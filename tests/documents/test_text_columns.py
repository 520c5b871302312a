"""Several columns of text, and the names that a model or an index remembers."""

import pandas as pd
import pytest

from swmd_spark import local
from swmd_spark.app.cli import parse
from swmd_spark.errors import InputError
from tests.commands import write_parquet
from tests.toy import RAW, topic_documents

BOTH = ["title", "body"]


def topics(count, seed=0):
    """Return documents with the topic's words in `title`, the fillers in `body`, and both in `text`."""
    frame = topic_documents(count, seed).to_pandas()
    words = frame["text"].str.split()
    return frame.assign(title=words.str[:3].str.join(" "), body=words.str[3:].str.join(" "))


def saved(frame, path):
    frame.to_parquet(path)
    return path


def test_columns_count_as_one_text_and_only_a_row_with_none_is_rejected(swmd, tmp_path, sky):
    corpus = write_parquet(
        tmp_path / "corpus.parquet",
        id=[1, 2, 3, 4],
        title=["sun", None, "moon", None],
        body=["moon", "star", None, " "],
        empty=[float("nan")] * 4,
    )
    queries = write_parquet(tmp_path / "queries.parquet", id=[7], query=["sun moon"])
    columns = {"text_column": [*BOTH, "empty"], "query_text_column": "query"}
    found = swmd("neighbors", corpus=corpus, queries=queries, vectors=sky, k=4, **columns, **RAW)
    assert found.rows("neighbors", "neighbor_id", "distance") == [(1, 0), (2, 7.5), (3, 2.5)]
    assert found.rows("rejects", "id", "reason") == [(4, "empty")]
    assert found.summary["settings"]["text_column"] == columns["text_column"]


def test_an_index_remembers_its_columns_through_changes(locally, tmp_path, sky):
    first = write_parquet(tmp_path / "first.parquet", id=[1, 2], title=["sun", "rain"], body=["moon", None])
    index = locally("index", input=first, text_column=BOTH, vectors=sky, **RAW).folder
    moved = tmp_path / "moved.csv"
    moved.write_text("id,Body,Title\n1,moon,sun\n2,rain,\n")
    assert "id 2, with another text" in locally.refusal("index", input=moved, output=index, append=True)
    assert "1 were replaced" in locally("index", input=moved, output=index, upsert=True).out
    locally("index", output=index, compact=True)

    def nearest(queries):
        return locally("neighbors", index=index, queries=queries, k=1).rows("neighbors", "neighbor_id", "distance")

    assert nearest(first) == [(1, 0), (2, 0)]
    (tmp_path / "plain.json").write_text('{"data": [{"id": 1, "text": "moon sun"}]}')
    assert nearest(tmp_path / "plain.json") == [(1, 0)]
    titles = write_parquet(tmp_path / "titles.parquet", title=["sun"], text=["sun"])
    message = locally.refusal("neighbors", index=index, queries=titles)
    assert "no column 'body'" in message
    assert "--query-text-column" in message
    frame = pd.DataFrame({"body": ["moon"], "title": ["sun"], "note": ["hail"]})
    assert local.Index.open(index).search(frame, 1)[0][0][:2] == (1, 0)


def test_a_model_remembers_its_columns(locally, tmp_path, vectors):
    training = saved(topics(30), tmp_path / "training.parquet")
    test = topics(12, seed=1)
    joined = saved(test[["id", "text", "label"]], tmp_path / "joined.parquet")
    apart = saved(test.assign(text="art1"), tmp_path / "apart.parquet")
    options = {"input": training, "vectors": vectors, "method": "wmd", "held_out": 0}
    model = locally("train", text_column=BOTH, **options).folder
    expected = locally("predict", model=model, input=joined).table("predictions")
    assert locally("predict", model=model, input=apart).table("predictions") == expected
    index = locally("index", model=model, input=training).folder
    assert locally("predict", index=index, input=apart).summary["settings"]["text_column"] == BOTH
    assert local.SupervisedWMD.load(model).predict(test.assign(text="")).tolist() == expected["prediction"].to_pylist()

    titled = locally("train", text_column="title", **options).folder
    assert "--text-column" in locally.refusal("promote", model=model, input=apart, output=titled)
    with_text = locally("predict", model=titled, input=apart)
    assert with_text.summary["settings"]["text_column"] == "text"
    assert "was built from 'title'" in with_text.err
    without = saved(test.drop(columns="text"), tmp_path / "without.parquet")
    assert locally("predict", model=titled, input=without).summary["settings"]["text_column"] == "title"


@pytest.mark.slow_on_spark
def test_copies_must_match_in_each_column(swmd, tmp_path):
    rows = [
        ("Flight from Paris", "London next week"),
        ("FLIGHT from Paris.", "london next week"),
        ("Flight from", "Paris London next week"),
        ("Flight from Paris London next week", None),
        (None, "Flight from Paris London next week"),
    ]
    titles, bodies = zip(*rows, strict=True)
    source = write_parquet(tmp_path / "rows.parquet", id=range(5), title=titles, body=bodies)
    found = swmd("dedup", input=source, text_column=BOTH)
    assert found.rows("kept", "id") == [(0,), (2,), (3,), (4,)]
    review = found.rows("review", "id", "differences")
    assert set(review) == {(row, "the same words are in other columns") for row in (2, 3, 4)}
    frame = pd.DataFrame(rows, columns=BOTH)
    assert local.deduplicate(frame, text_column=BOTH).kept.tolist() == [0, 2, 3, 4]


def test_both_kinds_of_estimator_read_the_columns_as_the_commands_do(spark, tmp_path, vectors):
    from swmd_spark import SupervisedWMDModel

    training = topics(30)
    test = topics(6, seed=1).assign(text="art1")
    test.loc[0, "body"] = None
    estimator = local.SupervisedWMD(vectors=vectors, method="wmd", held_out=0, text_column=BOTH)
    expected = estimator.fit(training, training["label"]).predict_proba(test)
    assert expected == pytest.approx(estimator.predict_proba(test["title"] + " " + test["body"].fillna("")))
    with pytest.raises(InputError, match="text_column names several columns"):
        estimator.fit(training["title"], training["label"])

    estimator.save(tmp_path / "model")
    model = SupervisedWMDModel.load(str(tmp_path / "model"))
    assert model.getTextCol() == BOTH
    frame = spark.read.parquet(str(saved(test, tmp_path / "test.parquet")))
    found = model.transform(frame).orderBy("id").collect()
    assert expected == pytest.approx(pd.DataFrame([row.probability.toArray() for row in found]).to_numpy())


def test_a_settings_file_has_a_name_or_a_list_and_flags_replace_it(tmp_path):
    def columns(value, *flags):
        (tmp_path / "job.toml").write_text(f"text-column = {value}")
        arguments = ["index", "--input", "i", "--output", "o", "--config", str(tmp_path / "job.toml"), *flags]
        return parse(arguments)[1].text_column

    assert columns('"a,b"') == ("a,b",)
    assert columns('["a", "b"]') == ("a", "b")
    assert columns('["a", "b"]', "--text-column", "c") == ("c",)
    with pytest.raises(InputError, match="names 'A' twice"):
        columns('["a", "A"]')
    with pytest.raises(InputError, match="must be the name of a column, not 3"):
        columns("3")
