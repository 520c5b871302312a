import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.dedup import preference
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from swmd_spark.search import corpus as corpora
from swmd_spark.search.context import Embedder
from swmd_spark.storage.manifest import SavedFolder
from tests.commands import write_parquet
from tests.encoders.test_hub import write_encoder
from tests.toy import RAW, SKY, write_vectors

CLUSTERS = ("id", "kept_id", "distance", "cluster_size")


@pytest.fixture(scope="module")
def weather(data):
    """Between single words, the distance is the squared gap: 1 from rain to snow, and 25 from sun to rain."""
    return {"vectors": write_vectors(data / "weather.vec", SKY | {"not": (0, 5.1), "sleet": (2, 5)}), **RAW}


@pytest.mark.slow_on_spark
def test_kept_has_every_column_and_the_rows_that_could_not_be_compared(swmd, tmp_path, weather):
    columns = {
        "ticket": [1, 2, 3, 4, 5, 6, 7, None],
        "text": ["rain", "Snow!", "sleet", "RAIN!", "", "zzz", "not rain", "rain"],
        "id": list("abcdefgh"),
        "label": [["x"], [], None, ["y", "z"], [], [], [], []],
        "kept": [0.5] * 8,
        "a.b c": [True] * 8,
    }
    path = write_parquet(tmp_path / "in.parquet", **columns)
    result = swmd("dedup", input=path, id_column="ticket", max_distance=1, keep_columns="text,kept", **weather)
    alone = [(name, name, 0, 1) for name in (5, 6, 7)]
    assert result.rows("clusters", *CLUSTERS) == [(1, 1, 0, 3), (2, 1, 1, 3), (3, 3, 0, 1), (4, 1, 0, 3), *alone]
    assert result.table("clusters").column_names == [*CLUSTERS, "reason", "text", "kept"]
    assert result.table("kept").to_pylist() == pa.table(columns).take([7, 0, 2, 4, 5, 6]).to_pylist()
    assert result.rows("rejects", "id", "reason") == [(None, "no_id"), (5, "empty"), (6, "no_known_words")]
    facts = result.summary["duplicates"]
    assert (facts["kept"], facts["dropped"]) == (6, 2)
    assert [each["dropped"] for each in facts["thresholds"]][:5] == [1, 1, 1, 1, 2]
    assert result.rows("review", "id", "other_id", "differences")[0] == (7, 1, "∅ → not")
    assert "<mark>Snow!</mark>" in (result.folder / "thresholds.html").read_text()


@pytest.mark.parametrize(
    ("prefer", "kept"),
    [
        (None, "2"),
        ("longest", "10"),
        ("shortest", "11"),
        ("max:score", "3"),
        ("min:score", "10"),
        (["min:day", "longest"], "3"),
    ],
)
def test_prefer_orders_a_csv_file_s_numbers_as_numbers_with_blanks_last(locally, tmp_path, prefer, kept):
    path = tmp_path / "in.csv"
    path.write_text(
        "id,text,score,day\n10,rain!!!,9,2026-02-01\n2,rain!,,\n3,rain!!,10,2026-01-31\n11,rain,9.5,2026-01-31\n"
    )
    assert locally("dedup", input=path, prefer=prefer).rows("kept", "id") == [(kept,)]


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("other", ["against", "index"])
def test_rows_that_repeat_another_set_go_first(swmd, locally, tmp_path, weather, other):
    old = {"id": list("abcd"), "text": ["snow", "not rain", "sun", "sleet"], "shop": [1, 1, 2, 1]}
    new = {"id": [1, 2, 3, 4, 5], "text": ["rain", "snow", "sun", "sun!", "rain not"], "shop": [1] * 5}
    options = {"against": write_parquet(tmp_path / "old.parquet", **old), **weather}
    if other == "index":
        locally("index", input=options["against"], output=tmp_path / "index", keep_columns="shop", **weather)
        options = {"index": tmp_path / "index"}
    options |= {"input": write_parquet(tmp_path / "new.parquet", **new), "within": "shop", "max_distance": 1}
    result = swmd("dedup", output=tmp_path / "first", **options)
    assert result.rows("clusters", *CLUSTERS, "kept_in") == [
        (1, "a", 1, 3, other),  # its negation is nearer
        (2, "a", 0, 3, other),
        (3, "3", 0, 2, "input"),
        (4, "3", 0, 2, "input"),
        (5, "b", 0, 2, other),
    ]
    assert result.summary["duplicates"]["dropped_for_other_set"] == 3
    assert locally("dedup", only_against=True, **options).rows("kept", "id") == [(3,), (4,)]
    assert locally("dedup", ignore_negations=True, **options).rows("clusters", "kept_id", "id")[-2] == ("b", 1)
    assert locally("dedup", against_where="id = 'z'", **options).rows("kept", "id") == [(1,), (3,), (5,)]


@pytest.mark.slow_on_spark
def test_a_crowd_that_no_task_can_hold_gives_the_same_rows(swmd, locally, monkeypatch, tmp_path, weather):
    draw = np.random.default_rng(0)
    texts = [" ".join(draw.choice(["rain", "snow", "sleet"], 3)) for _ in range(70)]
    options = {"input": write_parquet(tmp_path / "in.parquet", text=texts), "max_distance": 1.5, **weather}
    whole = locally("dedup", output=tmp_path / "whole", **options)
    monkeypatch.setattr(corpora, "PORTABLE_WORDS", 600)
    monkeypatch.setattr(preference, "_PART_BYTES", 3000)
    assert swmd("dedup", **options).rows("clusters", *CLUSTERS) == whole.rows("clusters", *CLUSTERS)
    assert whole.table("kept").column_names == ["text"]
    assert 1 < len(whole.table("kept")) < 5


def test_a_distance_with_no_measured_threshold_merges_only_equal_words(locally, tmp_path, weather):
    path = write_parquet(tmp_path / "in.parquet", text=["rain", "RAIN", "snow", "sleet", "sun"])
    summary = locally("dedup", input=path, match="meaning", **weather).summary
    assert (summary["duplicates"]["dropped"], summary["duplicates"]["max_distance_from"]) == (1, "unmeasured")
    assert "No threshold has been measured" in summary["warnings"][-1]
    assert summary["duplicates"]["thresholds"][-1]["dropped"] > 1


def test_a_model_from_pairs_brings_its_threshold(locally, tmp_path, test_set, vectors):
    texts = pq.read_table(test_set)["text"].to_pylist()
    copies = [" ".join(reversed(text.split())) for text in texts]
    pairs = {"left_text": texts * 2, "right_text": copies + texts[1:] + texts[:1], "label": [1] * 30 + [0] * 30}
    model = locally("train", pairs=write_parquet(tmp_path / "pairs.parquet", **pairs), vectors=vectors, steps=1).folder
    result = locally("dedup", input=write_parquet(tmp_path / "in.parquet", text=texts + copies), model=model)
    facts, threshold = result.summary["duplicates"], SavedFolder(LocalPlace(str(model)), "model").details["threshold"]
    assert (facts["max_distance"], facts["max_distance_from"]) == (threshold, "model")
    assert facts["dropped"] >= 25


@pytest.mark.parametrize(("content", "kept"), [("", 0), ("id,text,shop\n", 0), ("id,text,shop\n1,,a\n", 1)])
@pytest.mark.parametrize("match", ["copies", "meaning"])
def test_an_input_with_nothing_to_compare(locally, tmp_path, weather, content, kept, match):
    (path := tmp_path / "in.csv").write_text(content)
    result = locally("dedup", input=path, within="shop", match=match, max_rejected=1, **weather)
    assert len(result.table("kept")) == len(result.table("clusters")) == kept


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prefer": "earliest"}, "min:COLUMN"),
        ({"prefer": "min:labl"}, "label"),
        ({"within": "shop"}, "Check --within"),
        ({"keep_columns": "shop"}, "Check --keep-columns"),
        ({"match": "copies", "max_distance": 1}, "by meaning"),
        ({"only_against": True}, "--against or --index"),
        ({"against": "a", "index": "b"}, "not both"),
    ],
)
def test_refusals(locally, test_set, vectors, options, words):
    assert words in locally.refusal("dedup", input=test_set, vectors=vectors, **options)


@pytest.mark.parametrize("match", ["copies", "meaning"])
def test_an_index_that_has_no_texts_drops_only_what_it_can_prove(locally, tmp_path, weather, monkeypatch, match):
    old = write_parquet(tmp_path / "old.parquet", id=["a"], text=["rain, snow and sleet"])
    index = locally("index", input=old, **weather).folder
    texts = StoredIndex.texts
    monkeypatch.setattr(StoredIndex, "texts", lambda *given: texts(*given).add(lambda _: {"text": pa.nulls(1)}))
    new = write_parquet(tmp_path / "new.parquet", id=[1, 2], text=["rain, snow and sleet", "sleet, snow and rain 2"])
    result = locally("dedup", input=new, index=index, match=match)
    assert result.rows("clusters", "id", "kept_id", "reason") == [(1, "a", "equal"), (2, "2", None)]
    assert result.rows("review", "id", "other_id", "differences") == [(2, "a", "∅ → and 2")]


@pytest.mark.parametrize("other", [None, "against", "index"])
def test_only_the_texts_that_the_words_leave_in_doubt_are_encoded(locally, tmp_path, weather, monkeypatch, other):
    pieces = ["[UNK]", "[CLS]", "rain", "snow", "sun", "sleet"]
    states = np.random.default_rng(0).normal(size=(len(pieces), 16)).astype(np.float32)
    options = weather | {"context": f"hf:{write_encoder(tmp_path / 'encoder', states, pieces)}", "context_weight": 1}
    old = ["rain snow", "sleet"]
    new = ["snow rain", "sun", "sun"]
    if other == "index":
        built = locally("index", input=write_parquet(tmp_path / "old.parquet", text=old), **options)
        options = {"index": built.folder}
    elif other:
        options["against"] = write_parquet(tmp_path / "old.parquet", text=old)
    encoded = []
    add_to = Embedder.add_to

    def recording(embedder, engine, rows):
        encoded.extend(rows.collect()["content"].to_pylist())
        return add_to(embedder, engine, rows)

    monkeypatch.setattr(Embedder, "add_to", recording)
    path = write_parquet(tmp_path / "new.parquet", text=new if other else old + new)
    result = locally("dedup", input=path, max_distance=0.1, **options)
    assert sorted(encoded) == (["snow rain"] if other == "index" else ["rain snow", "snow rain"])
    assert result.summary["duplicates"]["reasons"] == {"equal": 1, "meaning": 1}
