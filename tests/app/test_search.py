"""`swmd search`, and the indexes that serve it."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.documents.text_columns import COLUMN_BREAK
from swmd_spark.engine.spark.whole_files import SparkTaskFiles
from swmd_spark.local import Index
from swmd_spark.search import corpus as corpora
from swmd_spark.search.passages import ranking
from swmd_spark.transport.one_sided import K1, B
from tests.commands import write_parquet
from tests.encoders.test_hub import write_encoder
from tests.toy import write_vectors

SAMPLE = Path(__file__).parents[1] / "samples" / "format-3" / "passage-index"
HIT = ("query_id", "rank", "document_id", "score", "passage_start", "passage_end")
WORDS = ["sun", "moon", "rain", "snow", "hail", "road", "lane", "fish", "bird", "tree", "e1234", "quux"]


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    """`sunny` is near `sun`, and so on. The last two of the WORDS have no vector."""
    axes = np.eye(12)
    vectors = {word: axes[at] for at, word in enumerate(WORDS[:-2])}
    vectors |= {"sunny": axes[0] + 0.4 * axes[10], "lane": axes[5] + 0.6 * axes[11], "hail": axes[3] + 0.7 * axes[2]}
    return write_vectors(tmp_path_factory.mktemp("weather") / "weather.vec", vectors)


@pytest.fixture
def archive():
    """Each tenth document has several passages."""
    random = np.random.default_rng(0)
    sizes = [900 if row % 10 == 0 else random.integers(1, 15) for row in range(60)]
    texts = [" ".join(["tree", *random.choice(WORDS, size, p=random.dirichlet(np.ones(12)))]) for size in sizes]
    return pa.table({"id": np.arange(60), "text": texts, "shop": [f"s{row % 3}" for row in range(60)]})


@pytest.fixture
def questions(tmp_path):
    texts = ["Is it sunny?", "snow on the road", "E1234", "quux fish fish", "zzz", "?", "bird lane rain"]
    shops = ["s0", "s1", "s2", "s0", "s1", "s2", "none"]
    return write_parquet(tmp_path / "questions.parquet", id=list("abcdefg"), question=texts, shop=shops)


def written(path, table):
    pq.write_table(table, path)
    return path


def first_hits(result):
    return {row["query_id"]: row["document_id"] for row in result.table("hits").to_pylist() if row["rank"] == 1}


def test_without_near_words_the_score_is_bm25(locally, sky, archive, tmp_path):
    short = archive.filter(np.arange(60) % 10 > 0)
    query = ["fish", "fish", "quux", "road", "absent"]
    asked = write_parquet(tmp_path / "asked.parquet", id=[0], text=[" ".join(query)])
    corpus = written(tmp_path / "short.parquet", short)
    hits = locally("search", queries=asked, corpus=corpus, vectors=sky, k=60).rows("hits", "document_id", "score")

    bags = dict(
        zip(short["id"].to_pylist(), (Counter(text.split()) for text in short["text"].to_pylist()), strict=True)
    )
    mean_length = np.mean([bag.total() for bag in bags.values()])
    frequencies = Counter(word for bag in bags.values() for word in bag)
    idf = {word: math.log(1 + (len(bags) - frequencies[word] + 0.5) / (frequencies[word] + 0.5)) for word in query}
    expected = {}
    for name, bag in bags.items():
        saturation = K1 * (1 - B + B * bag.total() / mean_length)
        if bm25 := sum(idf[word] * bag[word] / (bag[word] + saturation) for word in query):
            expected[name] = bm25 / sum(map(idf.get, query))
    assert dict(hits) == pytest.approx(expected)


@pytest.mark.slow_on_spark
def test_an_index_and_a_corpus_give_the_same_explained_hits(swmd, weather, archive, questions, tmp_path, monkeypatch):
    corpus = written(tmp_path / "archive.parquet", archive)
    index = swmd("index", input=corpus, vectors=weather, passages=True, keep_columns="shop").folder
    asking = {"queries": questions, "query_text_column": "question", "within": "shop", "keep_columns": "shop", "k": 3}
    stored = swmd("search", index=index, explain=True, **asking)
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 400)
    direct = swmd("search", corpus=corpus, vectors=weather, explain=True, **asking)
    assert stored.table("hits") == direct.table("hits")
    assert stored.table("flows") == direct.table("flows")

    hits = stored.table("hits").to_pylist()
    assert stored.table("hits").column_names[:6] == ["query_id", "document_id", "rank", *HIT[3:]]
    assert Counter(hit["query_id"] for hit in hits) == dict.fromkeys("abcd", 3)
    assert all(hit["query_shop"] == hit["document_shop"] for hit in hits)
    assert stored.rows("rejects", "id", "reason") == [("f", "empty")]
    assert stored.summary["search"] == {"hits": 12, "queries_without_hits": 2}
    flows = stored.table("flows").to_pylist()
    assert ("sunny", "sun") in {(flow["query_word"], flow["document_word"]) for flow in flows}
    for hit in hits:
        own = [flow for flow in flows if (flow["query_id"], flow["rank"]) == (hit["query_id"], hit["rank"])]
        passage = archive["text"][hit["document_id"]].as_py()[hit["passage_start"] : hit["passage_end"]]
        assert {flow["document_word"] for flow in own} <= {None, *passage.split()}
        assert sum(flow["mass"] for flow in own) == pytest.approx(1)
        assert sum(flow["mass"] * flow["similarity"] for flow in own) == pytest.approx(hit["score"])


@pytest.mark.slow_on_spark
def test_a_changed_or_filtered_index_answers_as_a_fresh_one(swmd, weather, archive, questions, tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "QUERIES_AT_ONCE", 4)
    index = tmp_path / "index"

    def change(rows, **how):
        swmd("index", input=written(tmp_path / "rows.parquet", rows), output=index, **how)

    def assert_answers_as(rows, **filters):
        asking = {"queries": questions, "query_text_column": "question", "k": 5}
        fresh = swmd("search", corpus=written(tmp_path / "fresh.parquet", rows), vectors=weather, **asking)
        assert swmd("search", index=index, **asking, **filters).rows("hits", *HIT) == fresh.rows("hits", *HIT)

    secret = pa.table({"id": [5, 60], "text": ["sunny confidential tree", "sunny tree"], "shop": ["s2", "s0"]})
    change(
        pa.concat_tables([archive[:5], secret[:1], archive[6:30]]),
        vectors=weather,
        passages=True,
        keep_columns="shop",
        batch="a",
    )
    change(pa.concat_tables([archive[5:6], archive[30:], secret[1:]]), upsert=True, batch="b")
    change(pa.table({"id": [0, 1, 60]}), delete=True)
    for _ in ("changed", "compacted"):
        assert_answers_as(archive[2:])
        assert_answers_as(archive[2:].filter(np.arange(2, 60) % 3 == 1), corpus_where="shop = 's1'")
        assert_answers_as(pa.concat_tables([archive[2:5], archive[6:30]]), before_batch="b")
        swmd("index", output=index, compact=True)

    for file in filter(Path.is_file, index.rglob("*")):
        content = str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()
        assert b"confidential" not in content
        assert b"sunny" not in content


def test_a_damaged_block_changes_no_hit_and_compaction_mends_it(locally, weather, archive, questions, tmp_path):
    index = locally("index", input=written(tmp_path / "all.parquet", archive), vectors=weather, passages=True).folder
    locally("index", output=index, compact=True)
    asking = {"queries": questions, "query_text_column": "question", "index": index}
    expected = locally("search", **asking).table("hits")
    (block,) = index.glob("appends/*/passage_blocks/*")
    block.write_bytes(block.read_bytes()[:2000] + bytes(block.stat().st_size - 2000))
    damaged = locally("search", **asking)
    assert "damaged" in damaged.err
    assert damaged.table("hits") == expected
    locally("index", output=index, compact=True)
    assert "damaged" not in locally("search", **asking).err


def test_codes_chinese_and_the_end_of_a_long_document_are_found(locally, weather, tmp_path):
    answer = "The zebra 😀 crossed."
    long_text = "Él saw the sun and the moon. " * 3000 + "\n\n" + "A fish swam. " * 30 + answer
    bodies = [
        "ERR-E1234 in the rain",
        "E1235 E1236 E1237",
        "北京今天下雨了。",
        "上海今天是晴天。",
        long_text,
        " ",
        None,
        "Not to be!",
    ]
    titles = [None, "E1233", None, None, "Sky", None, "Only a title", None]
    corpus = write_parquet(tmp_path / "corpus.parquet", id=range(8), title=titles, body=bodies)
    asked = ["e1234", "北京的天气", "Where is the zebra?", "title", "To be or not to be", "E9999", "nowhere"]
    queries = write_parquet(tmp_path / "queries.parquet", id=asked, text=asked)
    result = locally(
        "search",
        queries=queries,
        query_text_column="text",
        corpus=corpus,
        text_column=["title", "body"],
        vectors=weather,
    )
    assert first_hits(result) == dict(zip(asked, [0, 2, 4, 6, 7], strict=False))
    assert result.rows("rejects", "source", "reason") == [("corpus", "empty")]
    hits = result.table("hits").to_pylist()
    assert [hit["document_id"] for hit in hits if hit["query_id"] == "e1234"] == [0]
    (hit,) = [hit for hit in hits if "zebra" in hit["query_id"]]
    passage = f"Sky{COLUMN_BREAK}{long_text}"[hit["passage_start"] : hit["passage_end"]]
    assert passage == "A fish swam. " * 30 + answer


def test_python_and_explain_give_the_commands_hits(locally, weather, archive, questions, tmp_path):
    columns = archive.to_pydict()
    index = Index.create(
        tmp_path / "index",
        columns["text"],
        columns["id"],
        columns={"shop": columns["shop"]},
        vectors=weather,
        passages=True,
    )
    explained = locally("explain", index=tmp_path / "index", input=questions, text_column="question")
    asked = pq.read_table(questions).to_pydict()
    answers = dict(zip(asked["id"], index.ask(asked["question"], explain=True), strict=True))
    hits = [(name, rank, *hit[:4]) for name, own in answers.items() for rank, hit in enumerate(own, 1)]
    assert hits == explained.rows("hits", *HIT)
    flows = [flow for own in answers.values() for hit in own for flow in hit.flows]
    assert [flow._asdict() for flow in flows] == explained.table("flows").select(flows[0]._fields).to_pylist()

    assert {hit.columns["shop"] for hit in index.ask("sunny", within={"shop": "s1"})} == {"s1"}
    assert index.ask("sunny", where="id < 0") == index.ask([]) == []
    index.add(["The heron is a bird."], [99], columns={"shop": ["s9"]})
    assert [hit.id for hit in index.ask("heron")] == [99]
    index.delete([*columns["id"], 99])
    index.compact()
    assert index.ask("heron") == []


def test_an_index_without_passages_is_refused(locally, vectors, test_set):
    index = locally("index", input=test_set, vectors=vectors).folder
    assert "Build it again with --passages" in locally.refusal("search", index=index, queries=test_set)
    assert "has no passages" in locally.refusal("index", output=index, input=test_set, append=True, passages=True)


@pytest.mark.slow_on_spark
def test_the_context_adds_its_cosine_for_the_words_that_the_encoder_knows(swmd, tmp_path):
    axes = np.eye(64, dtype=np.float32)
    states = np.array([0 * axes[0], 0 * axes[0], axes[0], axes[1], axes[2], axes[3]])
    encoder = write_encoder(tmp_path / "encoder", states, ["[UNK]", "[CLS]", "cat", "dog", "fish", "query"])
    (encoder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "query "}}')
    corpus = write_parquet(tmp_path / "corpus.parquet", id=[1, 2], text=["cat dog", "fish e1234"])
    queries = write_parquet(tmp_path / "queries.parquet", id=[1, 2, 3], text=["cat", "cat e1234", "e1234"])
    index = swmd("index", input=corpus, vectors=f"hf:{encoder}", passages=True).folder
    result = swmd("search", index=index, queries=queries, context_weight=2, explain=True)
    found = {row[:2]: row[2] for row in result.rows("flows", "query_id", "document_id", "context_score")}
    # The cosine of `query cat` and `cat dog` is a half. The code has half of the second query's mass.
    assert [found[1, 1], found[2, 1], found[3, 2]] == pytest.approx([1, 0.5, 0], abs=0.02)
    assert (3, 1) not in found


def test_the_saved_sample_answers_as_it_did(locally, weather, tmp_path):
    """It has `The sun and the moon.` (a), `Snow on the road, code E1234.` (b) and, appended, `Hail in a lane` (c)."""
    queries = write_parquet(tmp_path / "queries.parquet", id=[1, 2, 3], text=["sunny", "snow road", "E1234"])
    result = locally("search", index=SAMPLE, queries=queries, moved_vectors=weather)
    assert not result.summary["warnings"]
    hits = result.rows("hits", *HIT)
    assert [hit[:3] + hit[4:] for hit in hits] == [
        (1, 1, "a", 0, 21),
        (2, 1, "b", 0, 29),
        (2, 2, "c", 0, 14),
        (3, 1, "b", 0, 29),
    ]
    assert hits[1][3] == pytest.approx(1 / (1 + K1 * (1 - B + B * 4 / (8 / 3))))


@pytest.mark.slow
def test_spark_reads_blocks_of_passages_that_are_too_large_to_share(
    on_spark, locally, weather, archive, questions, tmp_path, monkeypatch
):
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 400)
    monkeypatch.setattr(SparkTaskFiles, "reaches", lambda *_: False)
    monkeypatch.setattr(SparkTaskFiles, "too_large_to_share", lambda *_: True)
    index = on_spark("index", input=written(tmp_path / "all.parquet", archive), vectors=weather, passages=True).folder
    asking = {"queries": questions, "query_text_column": "question", "index": index}
    asking |= {"output": tmp_path / "found", "overwrite": True}
    expected = locally("search", **asking, corpus_where="id < 50").table("hits")
    assert on_spark("search", **asking, corpus_where="id < 50").table("hits") == expected
    assert on_spark("search", **asking, corpus_where="bit_count(id) >= 0 AND id < 50").table("hits") == expected

    _, block, *_ = sorted(index.glob("passage_blocks/*.txt"), key=lambda file: -file.stat().st_size)
    block.write_bytes(block.read_bytes()[::-1])
    damaged = on_spark("search", **asking, corpus_where="id < 50")
    assert damaged.table("hits") == expected
    assert "damaged" in damaged.err
