import itertools

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from swmd_spark.search import pairs
from tests.commands import write_parquet
from tests.formulas import distance_function, texts_of
from tests.toy import RAW, SKY, write_vectors

COLUMNS = ("left_id", "right_id", "distance")


def between(swmd, folder, cases, **options):
    """Return the distance for each pair of texts."""
    texts = [text for pair in cases for text in pair[:2]]
    documents = write_parquet(folder / "documents.parquet", id=range(len(texts)), text=texts)
    listed = write_parquet(folder / "pairs.parquet", left_id=range(0, len(texts), 2), right_id=range(1, len(texts), 2))
    return [row[2] for row in swmd("distances", input=documents, pairs=listed, **options).rows("distances", *COLUMNS)]


def test_exact_distances_of_small_cases(swmd, tmp_path, sky):
    cases = [
        ("sun", "moon", 5),
        ("sun", "sun", 0),
        ("moon sun", "Sun, MOON!", 0),
        ("sun sun sun moon", "sun moon moon moon", 2.5),
        ("sun star", "moon", 5),
        ("sun zzz", "moon", 5),
        ("sun moon rain", "star snow", 4.516503),
    ]
    assert between(swmd, tmp_path, cases, vectors=sky, **RAW) == pytest.approx(
        [case[2] for case in cases], rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    ("epsilon", "cases"),
    [
        (1, [("sun moon rain", "star snow", 4.683689), ("rain snow", "rain snow", 0.268941)]),
        (0.1, [("sun moon", "hail star", 502.500044)]),
        (0.001, [("sun moon rain", "star snow", 4.516503)]),
    ],
)
@pytest.mark.slow_on_spark
def test_sinkhorn_distances_of_small_cases(swmd, tmp_path, sky, epsilon, cases):
    found = between(swmd, tmp_path, cases, vectors=sky, solver="sinkhorn", epsilon=epsilon, **RAW)
    assert found == pytest.approx([case[2] for case in cases], rel=1e-3)


@pytest.mark.slow_on_spark
def test_real_text_equals_gensim(swmd, tmp_path, reuters):
    path, vectors, tokens = reuters
    documents = write_parquet(tmp_path / "d.parquet", id=range(12), t=tokens[:12])
    result = swmd("distances", input=documents, tokens_column="t", vectors=path)
    for left, right, distance in result.rows("distances", *COLUMNS):
        assert distance == pytest.approx(vectors.wmdistance(tokens[left], tokens[right]), abs=1e-5)
    assert result.summary["pairs"] == len(result.table("distances")) == 66


@pytest.mark.parametrize(("learned", "seconds"), [(False, 1e-9), (True, 1e-3)])
@pytest.mark.slow_on_spark
def test_all_pairs_come_once_and_follow_the_formula(swmd, monkeypatch, test_set, vectors, model, learned, seconds):
    monkeypatch.setitem(pairs._SECONDS_A_CELL, "exact", seconds)  # one task, or several
    result = swmd("distances", input=test_set, **({"model": model} if learned else {"vectors": vectors}))
    texts, formula, rows = (
        texts_of(test_set),
        distance_function(model if learned else None),
        result.rows("distances", *COLUMNS),
    )
    assert [row[:2] for row in rows] == list(itertools.combinations(sorted(texts), 2))
    assert [row[2] for row in rows] == pytest.approx([formula(texts[a], texts[b]) for a, b, _ in rows], abs=1e-5)
    assert len(pd.read_parquet(result.folder / "distances")) == 435
    assert duckdb.read_parquet(f"{result.folder}/distances/*").count("*").fetchall() == [(435,)]
    assert (result.folder / "_SUCCESS").exists()


def test_every_row_and_pair_is_used_or_rejected(swmd, tmp_path, sky):
    texts = ["sun", "moon", "", None, "the and", "zzz qqq", "star"]
    documents = write_parquet(tmp_path / "d.parquet", id=[1, 2, 3, 4, 5, 6, None], text=texts)
    (tmp_path / "p.csv").write_text("Left_ID,right_id\n2,1\n1,99\n6,1\n1,x\n1,2,3\n1,1\n")
    result = swmd(
        "distances", input=documents, pairs=tmp_path / "p.csv", vectors=sky, no_normalize=True, max_rejected=1
    )
    assert result.rows("distances", *COLUMNS) == [(1, 1, 0), (2, 1, 5)]
    assert result.table("distances").schema.field("left_id").type == pa.int64()
    assert result.rows("rejects", "source", "id", "reason") == [
        ("input", None, "no_id"),
        ("input", "3", "empty"),
        ("input", "4", "empty"),
        ("input", "5", "no_known_words"),
        ("input", "6", "no_known_words"),
        ("pairs", "1", "malformed"),
        ("pairs", "6", "no_known_words"),
        ("pairs", "99", "unknown_id"),
        ("pairs", "x", "unknown_id"),
    ]
    assert [result.summary["counts"][name] for name in ("read", "used", "rejected")] == [13, 4, 9]
    assert result.summary["coverage"]["tokens"] == pytest.approx(2 / 4)


@pytest.mark.slow_on_spark
def test_case_and_accents_do_not_hide_a_word(swmd, tmp_path):
    vectors = write_vectors(tmp_path / "v", {"Paris": (1, 0), "cafe\u0301": (0, 1)})
    assert between(
        swmd, tmp_path, [("paris", "PARIS"), ("Caf\u00e9", "cafe\u0301"), ("paris", "café")], vectors=vectors
    ) == [
        0,
        0,
        pytest.approx(2**0.5),
    ]


@pytest.mark.slow_on_spark
def test_a_huge_document_is_capped_and_reported(swmd, tmp_path):
    words = [f"w{number}" for number in range(100_000)]
    vectors = write_parquet(tmp_path / "v.parquet", word=words, vector=[[float(n < 2), 0.0] for n in range(100_000)])
    documents = write_parquet(tmp_path / "d.parquet", id=[1, 2], text=[" ".join([*words, "w0 " * 8]), "w1"])
    result = swmd("distances", input=documents, vectors=vectors, max_words=2, solver="sinkhorn", **RAW)
    assert result.rows("distances", "distance") == [(pytest.approx(0.1, rel=5e-3),)]
    assert (result.summary["truncated_documents"], result.summary["exact"]) == (1, False)
    assert result.summary["convergence"]["log_domain_pairs"] == 0
    assert "--max-words" in result.err


@pytest.mark.slow_on_spark
def test_more_partitions_than_rows_and_a_single_document(on_spark, spark, sky):
    spark.createDataFrame([("a", "sun"), ("b", "moon")], "id string, text string").repartition(
        9
    ).createOrReplaceTempView("few")
    assert on_spark("distances", input="table:few", vectors=sky, **RAW).rows("distances", *COLUMNS) == [("a", "b", 5)]
    assert (
        on_spark("distances", input="table:few", where="id = 'a'", vectors=sky, solver="sinkhorn", **RAW).rows(
            "distances"
        )
        == []
    )


@pytest.mark.slow_on_spark
def test_too_many_pairs_are_refused_and_a_dry_run_writes_nothing(swmd, test_set, vectors):
    message = swmd.refusal("distances", input=test_set, vectors=vectors, max_pairs=100)
    assert "--max-pairs 435" in message
    assert "swmd neighbors" in message
    result = swmd("distances", input=test_set, vectors=vectors, max_pairs=100, dry_run=True)
    assert "435 rows" in result.out
    assert not result.folder.exists()


@pytest.mark.slow_on_spark
@pytest.mark.parametrize(("ids", "found"), [([1, 2], 1), (["1", "2"], 1), (["1", "2.0"], 0)])
def test_a_pair_that_pandas_wrote_as_floats_is_found_unless_ids_have_points(on_each, tmp_path, ids, found):
    documents = write_parquet(tmp_path / "d.parquet", id=ids, text=["sun", "moon"])
    (listed := tmp_path / "pairs.csv").write_text("left_id,right_id\n1.0,2.0\n,2.0\n")
    result = on_each(
        "distances", input=documents, pairs=listed, vectors=write_vectors(tmp_path / "v", SKY), max_rejected=1, **RAW
    )
    assert result.rows("distances", "left_id", "right_id", "distance") == [(*ids, 5)] * found
