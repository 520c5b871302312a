import numpy as np
import ot
import pandas as pd
import pytest

from swmd_spark.dedup import matcher, preference
from swmd_spark.errors import InputError
from swmd_spark.local import deduplicate
from swmd_spark.text.negations import count_negations
from swmd_spark.transport.cascade import Pruner
from tests.toy import RAW, write_vectors


def word(number):
    """A word with a digit would be a code, which no distance merges with another."""
    return "w" + "".join("abcdefghij"[int(digit)] for digit in str(number))


POINTS = dict(zip([*map(word, range(7)), "not"], np.random.default_rng(0).normal(size=(8, 3)), strict=True))


def sequential(rows, threshold):
    """Return the kept row and the distance to it for each of (name, text, shop), taken in the order given."""
    bags = {tuple(sorted(text.split())) for _, text, _ in rows}
    rarity = {word: 1 + np.log((1 + len(bags)) / (1 + sum(word in bag for bag in bags))) for word in POINTS}

    def distance(*texts):
        masses = [np.array([rarity[word] for word in text.split()]) for text in texts]
        costs = ot.dist(*(np.array([POINTS[word] for word in text.split()]) for text in texts))
        return ot.emd2(*(mass / mass.sum() for mass in masses), costs)

    kept, result = [], {}
    for name, text, shop in rows:
        alike = (row for row in kept if row[2] == shop and row[1].count("not") == text.count("not"))
        near = ((other, gap) for other, theirs, _ in alike if (gap := distance(text, theirs)) <= threshold)
        result[name] = next(near, (name, 0))
        kept += [(name, text, shop)] * (result[name][0] == name)
    return result


@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_that_of_one_pass_in_any_row_order_however_it_is_split(tmp_path, monkeypatch, seed):
    draw, vectors = np.random.default_rng(seed), write_vectors(tmp_path / "words.vec", POINTS)
    texts = [" ".join(draw.choice(list(POINTS), draw.integers(1, 5))) for _ in range(90)]
    table = pd.DataFrame({"name": range(90), "text": texts, "shop": draw.integers(0, 1 + seed % 2, 90)})
    threshold = (0.3, 0.8, 2.0)[seed % 3]
    expected = sequential(list(table.itertuples(index=False)), threshold)
    for threads in (1, 2):
        shuffled = table.sample(frac=1, random_state=threads)
        options = {"prefer": "min:name", "within": "shop", "max_distance": threshold, "vectors": vectors, **RAW}
        result, names = deduplicate(shuffled.text, columns=shuffled, n_jobs=threads, **options), shuffled.name.values
        assert list(names[result.clusters.kept_id]) == [expected[name][0] for name in names]
        assert list(result.clusters.distance) == pytest.approx([expected[name][1] for name in names], abs=1e-4)
        assert list(result.clusters.cluster_size) == list(result.clusters.groupby("kept_id").id.transform("size"))
        assert set(names[result.kept]) == {kept for kept, _ in expected.values()}
        monkeypatch.setattr(matcher, "_PAIRS_A_DOCUMENT", 3)
        monkeypatch.setattr(matcher, "_NEVER_HALVED", 20)
        monkeypatch.setattr(matcher, "_FIRST_ASKED", 2)
        monkeypatch.setattr(preference, "_PART_BYTES", 2500)


@pytest.mark.parametrize(("gap", "copies", "kept"), [(0, 1, 1), (1e-4, 1, 1), (0.9, 1, 400), (9, 200, 4)])
def test_copies_cliques_and_chains_take_few_distances_a_row(tmp_path, monkeypatch, gap, copies, kept):
    points = {word(n): (1 + gap * (n // copies), 1e-4 * (n % copies)) for n in range(800)}
    texts, pairs, solve = list(points) if gap else ["wa"] * 800, [], Pruner._solve
    monkeypatch.setattr(Pruner, "_solve", lambda *given: pairs.append(len(given[2])) or solve(*given))
    monkeypatch.setattr("swmd_spark.dedup.thresholds.survey", lambda *_: [])
    result = deduplicate(texts, vectors=write_vectors(tmp_path / "line.vec", points), max_distance=1, **RAW)
    assert len(result.kept) == kept
    assert result.clusters.distance.max() <= 1
    assert 0 < sum(pairs) < 30 * len(texts)


def test_against_and_rejects(tmp_path):
    options = {"vectors": write_vectors(tmp_path / "words.vec", POINTS), "max_distance": 0, **RAW}
    result = deduplicate(["wb wc", None, "wd", ["wc", "wb"]], against=["we", "WD."], **options)
    assert list(result.kept) == [0, 1]
    assert list(result.clusters.kept_id) == [0, 1, 1, 0]
    assert list(result.clusters.kept_in) == ["input", "input", "against", "input"]
    assert result.clusters.rejected[1] == "empty"
    with pytest.raises(InputError, match="columns has no column 'shop'"):
        deduplicate(["wb"], within="shop", **options)


def test_numbers_codes_and_words_with_no_vector_send_a_pair_to_review(tmp_path):
    points = {"pay": (1, 0), "5": (0, 1), "6": (0, 1), "xr1": (0, 1), "two": (0, 1), "now": (0, 1), "today": (0, 1)}
    texts = ["pay now", "pay today", "pay 5", "pay 6", "pay XR1", "pay two", "pay now Kari", "pay now Ola"]
    result = deduplicate(texts, vectors=write_vectors(tmp_path / "words.vec", points), max_distance=0.5, **RAW)
    assert list(result.clusters.reason.fillna("")) == ["", "meaning", *[""] * 6]
    assert {*result.review.id, *result.review.other_id} == set(result.kept)


def test_cliques_that_differ_by_a_negation_take_few_distances_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr("swmd_spark.dedup.meaning._LARGE_SET", 200)
    points = {word(n): (1, 1e-4 * n) for n in range(400)}
    pairs = []
    solve = Pruner._solve
    monkeypatch.setattr(Pruner, "_solve", lambda *given: pairs.append(len(given[2])) or solve(*given))
    options = {"vectors": write_vectors(tmp_path / "line.vec", points | {"not": (1, 0)}), "max_distance": 1, **RAW}
    result = deduplicate([f"not {each}" for each in points], against=list(points), only_against=True, **options)
    assert len(result.kept) == result.review.id.nunique() == 400
    assert 0 < sum(pairs) < 30 * 400
    assert result.review.other_id.nunique() <= 128  # only the sample was searched


@pytest.mark.parametrize(
    "text", ["It isn't on", "I CANNOT pay", "i cant pay", "never came", "not-working", "geht nicht", "我不喜欢"]
)
def test_a_negation_is_counted_however_it_is_written(text):
    assert count_negations(text) == 1


@pytest.mark.download
def test_the_default_distance_finds_copies_and_keeps_other_questions_and_negations():
    texts = [
        "My new card is working at the cash machine since Monday.",
        "I was charged twice for one transfer to my landlord.",
        "My new card is not working at the cash machine since Monday.",
        "I was charged twice for a withdrawal abroad.",
        "Hello, my new card is working at the cash machine since Monday.",
        "I WAS CHARGED TWICE for one transfer to my landlord. Thanks",
    ]
    assert list(deduplicate(texts, match="meaning").clusters.kept_id) == [0, 1, 2, 3, 0, 1]
