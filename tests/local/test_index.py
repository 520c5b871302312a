import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from swmd_spark.errors import InputError
from swmd_spark.local import Index
from swmd_spark.local.found import Neighbor
from swmd_spark.search import corpus
from tests.commands import write_parquet
from tests.formulas import distance_function
from tests.references import assert_nearest
from tests.toy import RAW, SKY, topic_documents, write_vectors


@pytest.fixture
def sky(tmp_path):
    return write_vectors(tmp_path / "sky.vec", SKY)


@pytest.fixture
def index(tmp_path, sky):
    columns = pd.DataFrame({"tenant": ["a", "a", "b"]})
    return Index.create(
        tmp_path / "index",
        ["sun", "moon", "star"],
        [1, 2, 3],
        labels=["x", "y", "y"],
        columns=columns,
        vectors=sky,
        **RAW,
    )


def ids_of(neighbors):
    return [each.id for each in neighbors]


def test_search(index):
    assert index.search("moon", 2) == [Neighbor(2, 0, "y", {"tenant": "a"}), Neighbor(1, 5, "x", {"tenant": "a"})]
    assert list(map(ids_of, index.search(["star", "", ["rain"], "qwerty"], max_distance=5))) == [[3, 2], [], [2, 1], []]
    assert ids_of(index.search("sun", within={"tenant": "b"})) == [3]
    assert list(map(ids_of, index.search(["sun"] * 3, within={"tenant": ["b", "a", None]}))) == [[3], [1, 2], []]
    assert ids_of(index.search("sun", where="label = 'y' AND tenant = 'a'")) == [2]
    assert index.search([]) == []


def test_the_commands_and_python_share_an_index(index, locally, tmp_path):
    counts = index.upsert(["rain", "star", "snow"], [1, 3, 4], columns={"tenant": ["a", "b", "b"]})
    assert counts == {"added": 1, "already_there": 1, "replaced": 1, "deleted": 0, "total": 4, "rejected": 0}
    locally("index", input=write_parquet(tmp_path / "gone.parquet", id=[2]), delete=True, output=tmp_path / "index")
    locally("index", compact=True, output=tmp_path / "index")
    assert ids_of(index.search("moon")) == [2, 4, 1, 3]
    index.refresh()
    assert ids_of(index.search("moon")) == [4, 1, 3]
    assert index.delete(["4", "x"]) == {"deleted": 1, "not_there": 1, "total": 2, "rejected": 0}
    queries = write_parquet(tmp_path / "q.parquet", text=["moon"])
    assert locally("neighbors", queries=queries, index=tmp_path / "index").rows("neighbors", "neighbor_id") == [
        (1,),
        (3,),
    ]


def test_an_index_from_python_votes_as_its_model_does(locally, tmp_path, sky):
    rows = {"id": [1, 2, 3], "text": ["sun", "moon", "rain"], "label": ["x", "y", "y"]}
    training = write_parquet(tmp_path / "d.parquet", **rows)
    model = locally("train", input=training, vectors=sky, method="wmd", k=1, **RAW).folder
    Index.create(tmp_path / "index", rows["text"], rows["id"], labels=rows["label"], model=model).compact()
    assert locally("predict", input=training, index=tmp_path / "index").rows(
        "predictions", "id", "prediction", "confidence"
    ) == (locally("predict", input=training, model=model).rows("predictions", "id", "prediction", "confidence"))


def test_it_follows_an_index_that_was_built_again(index, tmp_path, sky):
    Index.create(tmp_path / "index", ["hail"], ["z"], overwrite=True, vectors=sky, **RAW)
    assert len(index) == 3
    index.add(["rain"], ["y"])
    assert [(each.id, each.distance) for each in index.search("sun")] == [("y", 5), ("z", 1000)]


def test_it_follows_an_index_that_was_built_again_from_the_same_rows(tmp_path, sky):
    def create():
        return Index.create(tmp_path / "index", ["sun"], [1], overwrite=True, vectors=sky, **RAW)

    first = create()
    first.add(["moon"], [2])
    create().add(["star"], [3])
    first.add(["hail"], [4])
    assert ids_of(first.search("sun")) == ids_of(Index.open(tmp_path / "index").search("sun")) == [1, 3, 4]


def test_a_pickled_index_opens_its_folder_again(index):
    assert pickle.loads(pickle.dumps(index)).search("moon") == index.search("moon")


def test_bad_calls_name_their_cause(index, tmp_path, sky):
    tenant = {"columns": {"tenant": ["a"]}}
    for call, words in {
        lambda: index.add(["hail"], [1], **tenant): r"another text.*upsert\(\)",
        lambda: index.add(["hail"], [8]): "keeps the column 'tenant'",
        lambda: index.add(["hail"], [8, 9], **tenant): "a value for each",
        lambda: index.add(["hail", "sun"], [8, 8]): "differ",
        lambda: index.add(["hail", "sun"], [8, "a"]): "one type",
        lambda: index.upsert([""], [1], **tenant): "raise max_rejected",
        lambda: index.delete("12"): "a list",
        lambda: index.search("sun", 0): "k must be at least 1",
        lambda: index.search("sun", max_distanse=1): "max_distance",
        lambda: index.search("sun", within={"day": 1}): "did not keep",
        lambda: Index.open(tmp_path / "none"): "does not exist",
        lambda: Index.create(tmp_path / "index", ["sun"], [1], vectors=sky): "overwrite=True",
    }.items():
        with pytest.raises(InputError, match=words):
            call()
    with pytest.warns(UserWarning, match="1 rows were left out"):
        assert index.add([""], [8], max_rejected=1, **tenant)["rejected"] == 1
    assert len(index) == 3


def test_threads_search_with_new_words_while_it_changes(index):
    distances = {"rain": 5, "snow": pytest.approx(26**0.5), "hail": 1000}
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda word: (word, index.search(word, where="id = 1")[0].distance), [*distances] * 10)
        index.delete([2])
        index.compact()
        assert all(distance == distances[word] for word, distance in found)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
@pytest.mark.filterwarnings("ignore:.*rows were left out")
def test_any_sequence_of_changes_answers_as_a_fresh_index_does(tmp_path, vectors, monkeypatch, seed):
    monkeypatch.setattr(corpus, "BLOCK_WORDS", 30)
    random, formula = np.random.default_rng(seed), distance_function()
    texts, queries = (
        [*topic_documents(25, seed)["text"].to_pylist(), "", ""],
        ["art1 sea2 seanew", "law3 filler4 filler4"],
    )
    index, rows = (
        Index.create(tmp_path / "index", texts[:1], [0], columns={"n": [0]}, vectors=vectors),
        {0: (texts[0], 0, "")},
    )
    for step in range(14):
        ids, batch = random.choice(30, random.integers(1, 16), replace=False).tolist(), f"{step:02d}"
        new = {own: (texts[random.integers(len(texts))], int(random.integers(2))) for own in ids}
        match random.choice(["add", "upsert", "upsert", "delete", "compact"]):
            case "delete":
                index.delete(ids)
                rows = {own: row for own, row in rows.items() if own not in ids}
            case "compact":
                index.compact()
            case change:
                new |= {own: rows[own][:2] for own in ids if own in rows and (change == "add" or own % 2)}
                given, numbers = zip(*new.values(), strict=True)
                getattr(index, change)(given, ids, columns={"n": numbers}, batch=batch, max_rejected=1)
                rows |= {own: (*row, batch) for own, row in new.items() if rows.get(own, ())[:2] != row}
                rows = {own: row for own, row in rows.items() if row[0]}
        assert len(index) == len(rows)
        for before in (None, f"{step // 2:02d}"):
            for query, found in zip(queries, index.search(queries, 4, before_batch=before), strict=True):
                truth = {own: formula(query, row[0]) for own, row in rows.items() if not before or row[2] < before}
                assert_nearest([each[:2] for each in found], truth, k=4, tolerance=1e-5)
                assert [each.columns["n"] for each in found] == [rows[each.id][1] for each in found]
    if rows:
        given, numbers, _ = zip(*rows.values(), strict=True)
        fresh = Index.create(tmp_path / "fresh", given, list(rows), columns={"n": numbers}, vectors=vectors)
        assert Index.open(tmp_path / "index").search(queries, 99) == fresh.search(queries, 99)
