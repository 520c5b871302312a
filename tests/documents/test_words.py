"""Words as people write them, through whole commands and estimators."""

import shutil
from pathlib import Path

import pytest

from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from tests.commands import write_parquet
from tests.toy import SKY, write_vectors

SAMPLES = Path(__file__).parents[1] / "samples" / "format-1"
VECTORS = {
    **dict.fromkeys(["team", "litres", "lunch", "c", "2", "5", "apple", "inek", "hund"], (0, 0)),
    **dict.fromkeys(["won", "2.5", "😍", "C++", "❤️", "U.S.", "Apple", "İzmir", "猫", "und"], (3, 4)),
    **{"5.2": (6, 8), "t-shirt": (0, 9), "shirt": (0, 7), "🤮": (-3, -4), "not": (0, 4), "why": (0, 2), "狗": (0, 0)},
}
# Two texts, and their distance.
PAIRS = [
    ("team", "team is not", 2),
    ("why not?", "team", 3),
    ("team won’t", "team won", 1.5),
    ("team won't", "team will not", 0),
    ("2.5 litres", "5.2 litres", 2.5),
    ("t-shirt", "shirt", 2),
    ("C++", "C", 5),
    ("C#", "C", 0),
    ("team-shirt, shirt-of-the-team shirt", "team team shirt shirt shirt", 0),
    ("2.5-litres", "litres", 2.5),
    ("the U.S.", "team", 5),
    ("lunch 😍", "lunch 🤮", 5),
    ("❤", "lunch", 5),
    ("İnek", "inek", 0),
    ("izmir", "inek", 5),
    ("team™", "team", 0),
    ("我的猫", "我的狗", 5),
]


@pytest.fixture(scope="module")
def raw(data):
    return {"vectors": write_vectors(data / "words.vec", VECTORS), "no_normalize": True}


@pytest.fixture
def measure(tmp_path, raw):
    def distances(run, pairs, **options):
        texts, lefts = [text for pair in pairs for text in pair[:2]], range(0, 2 * len(pairs), 2)
        documents = write_parquet(tmp_path / "documents.parquet", id=range(len(texts)), text=texts)
        listed = write_parquet(tmp_path / "pairs.parquet", left_id=lefts, right_id=[left + 1 for left in lefts])
        result = run("distances", input=documents, pairs=listed, **raw, **options)
        return list(map(dict(result.rows("distances", "left_id", "distance")).get, lefts))

    return distances


def test_distances_follow_the_rules(swmd, measure):
    assert measure(swmd, PAIRS) == pytest.approx([pair[2] for pair in PAIRS])


def test_tokens_never_fall_back(locally, measure, raw):
    assert measure(locally, [(["team-shirt", "lunch"], ["lunch"])], tokens_column="text") == [0]
    model = SupervisedWMD(method="wmd", held_out=0, **raw).fit(["team", "lunch", "won", "shirt"], [0, 0, 1, 1])
    assert model.distances([["team-shirt", "lunch"], "team-shirt"], ["lunch"]).tolist() == [[0], [3.5]]


def test_case_and_stop_lists(locally, measure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = [("The Apple", "apple"), ("Hund und", "Hund"), ("team won", "team won't")]
    assert measure(locally, pairs) == pytest.approx([0, 2.5, 1.5])
    assert measure(locally, pairs, keep_case=True)[0] == 5
    assert measure(locally, pairs, stop_words="german")[1] == measure(locally, pairs, stop_words="de")[1] == 0
    Path("german").write_text("won't\n")
    assert measure(locally, pairs, stop_words="german") == pytest.approx([0, 2.5, 2.5])


@pytest.mark.parametrize("method", ["swmd", "blend", "sparse"])
def test_texts_of_only_stop_words_are_trained_on_and_labelled(locally, tmp_path, method):
    vectors = write_vectors(
        tmp_path / "v.vec", {"do": (1, 0), "it": (1, 1), "are": (0, 9), "you": (-1, 9), "sun": (5, 5)}
    )
    texts = ["do it", "are you there", "the sun"]
    rows = write_parquet(tmp_path / "rows.parquet", id=range(9), text=texts * 3, label=["order", "hello", "sky"] * 3)
    if method == "sparse":
        model = locally("train-sparse", input=rows, stop_words="english", l1=0, l2=0.1, group_strength=0.01)
    else:
        model = locally("train", input=rows, vectors=vectors, method=method, k=1, steps=1)
    queries = write_parquet(tmp_path / "queries.parquet", id=range(3), text=["Do it!", "Are you?", "do it, sun"])
    predicted = locally("predict", model=model.folder, input=queries).rows("predictions", "id", "prediction")
    assert model.summary["counts"]["rejected"] == 0
    assert predicted == [(0, "order"), (1, "hello"), (2, "sky")]


def test_texts_of_only_stop_words_are_searched_for(locally, tmp_path):
    vectors = write_vectors(tmp_path / "v.vec", {"do": (0, 0), "it": (0, 2), "sun": (3, 4)})
    rows = write_parquet(tmp_path / "rows.parquet", id=["a", "b"], text=["do it", "do sun"])
    index = locally("index", input=rows, vectors=vectors, no_normalize=True).folder
    found = locally("neighbors", index=index, queries=write_parquet(tmp_path / "q.parquet", id=["q"], text=["do"]))
    assert found.rows("neighbors", "neighbor_id", "distance") == [("a", 1), ("b", 5)]


def test_a_format_1_index_keeps_its_rules_when_added_to(locally, tmp_path):
    index = shutil.copytree(SAMPLES / "index", tmp_path / "index")
    stored = {"moved_vectors": write_vectors(tmp_path / "sky.vec", SKY)}
    rows = write_parquet(tmp_path / "rows.parquet", id=["e", "f"], text=["hail™", "hail"], label=["ice", "ice"])
    added = locally("index", input=rows, output=index, append=True, **stored)
    assert "Added 1 documents" in added.out
    found = locally("neighbors", queries=rows, index=index, k=1, **stored)
    assert (found.rows("neighbors", "query_id"), found.summary["settings"]["text_rules"]) == ([("f",)], 1)
    refusal = locally.refusal("neighbors", queries=rows, index=index, keep_case=True, **stored)
    assert "--keep-case does not match" in refusal


def test_a_format_1_model_keeps_its_rules_when_saved_again(tmp_path):
    GroupLassoClassifier.load(SAMPLES / "sparse-model").save(tmp_path / "again")
    glued, apart, without = GroupLassoClassifier.load(tmp_path / "again").predict_proba(
        ["good™ dull", "good dull", "dull"]
    )
    assert glued.tolist() == without.tolist() != apart.tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, {"team", "will", "not", "t-shirt", "t", "shirt", "😍"}),
        ({"keep_case": True}, {"Team", "will", "not", "T-shirt", "T", "shirt", "😍"}),
    ],
)
def test_a_linear_part_is_trained_saved_and_explained_under_the_rules(tmp_path, raw, options, words):
    texts, labels = (
        [f"Team won't {n}. T-shirt 😍" for n in range(6)] + [f"lunch {n}" for n in range(6)],
        [0] * 6 + [1] * 6,
    )
    sparse = GroupLassoClassifier(l1=0, l2=0.1, group_strength=0.01, **options)
    for name, model in [("sparse", sparse), ("blend", SupervisedWMD(method="blend", steps=1, **raw, **options))]:
        model.fit(texts, labels).save(tmp_path / name)
        explained = type(model).load(tmp_path / name).explain("Team won't. T-shirt 😍").contributions["word"]
        assert {word for pair in explained for word in pair.split()} == words


@pytest.mark.download
@pytest.mark.slow_on_spark
def test_the_default_encoder_tells_texts_apart_and_warns_of_other_languages(swmd, locally, tmp_path):
    texts = ["my card is working", "my card is not working", "lunch 😍", "lunch 🤮", "why not?"]
    result = locally("distances", input=write_parquet(tmp_path / "en.parquet", id=range(5), text=texts))
    assert len(distances := result.table("distances")["distance"].to_pylist()) == 10
    assert min(distances) > 0.2
    assert not result.summary["warnings"]

    german = write_parquet(
        tmp_path / "de.parquet", id=[1, 2], text=["Das ist nicht meine Karte", "Ich bin hier im Haus"]
    )
    (warning,) = swmd("distances", input=german, stop_words="de", output=tmp_path / "de").summary["warnings"]
    assert "German" in warning
    assert "--vectors hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2" in warning

    mixed = write_parquet(tmp_path / "zh.parquet", id=range(7), text=[*texts, "my card", "退款"])
    result = locally("distances", input=mixed)
    ((detail,),) = result.rows("rejects", "detail")
    assert "cannot read Chinese characters" in detail
    assert "--vectors hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2" in detail
    assert "1 texts are in a script" in result.err
