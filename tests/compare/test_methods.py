import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from swmd_spark.compare import methods
from swmd_spark.compare.contest import NO_ANSWER, Contest, Material, Predictor
from swmd_spark.compare.examples import Examples, Split, folds, random_split
from swmd_spark.settings.compare import METHOD_NAMES, METHOD_SETS, ContestSettings
from swmd_spark.text.lexicon import EVERY_WORD, Lexicon, content_key
from swmd_spark.training.sparse.phrases import Phrases
from swmd_spark.training.vocabulary import count_matrix
from tests.toy import topic_documents, topic_vectors


def material_of(texts, labels, **settings):
    bags = [EVERY_WORD.bag(text) for text in texts]
    words, counts = count_matrix(*zip(*bags, strict=True))
    counts.sort_indices()
    vectors = topic_vectors()
    lexicon = Lexicon(EVERY_WORD, "toy", "", list(vectors), np.array(list(vectors.values()), np.float32), complete=True)
    encodings = np.array([sum(vectors.get(word, np.zeros(12)) for word in text.split())[:3] for text in texts])
    trees = [pickle.dumps(Phrases(text.split(), [(0, len(text.split())), (0, 1)])) for text in texts]
    rows = Examples(texts, np.array(labels), np.array([content_key(*bag) for bag in bags]), counts, encodings, trees)
    settings = ContestSettings(**{"tune_trials": 1, "topics": 10, "brown_clusters": 10} | settings)
    return Material(rows, words.to_pylist(), max(labels) + 1, EVERY_WORD, settings, lexicon)


@pytest.fixture(scope="module")
def material():
    return material_of(topic_documents(150)["text"].to_pylist(), [row % 3 for row in range(150)])


@pytest.fixture(autouse=True)
def _one_fold(monkeypatch):
    monkeypatch.setattr("swmd_spark.compare.neighbors.HELD_OUT_ROWS", 1)
    monkeypatch.setattr("swmd_spark.training.sparse.strengths.ENOUGH_HELD_OUT", 1)


SPLIT = Split(np.arange(105), np.arange(105, 150))


def test_every_name_is_a_method_and_the_paper_has_26_baselines():
    assert sorted(methods.METHODS) == sorted(METHOD_NAMES)
    assert len([name for name in METHOD_SETS["knn"] if not name.startswith("sw")]) == 26


@pytest.mark.parametrize("family", methods.families(METHOD_NAMES), ids=lambda family: family[0])
def test_every_method_learns_the_toy_topics(material, family):
    for name, outcome in methods.run(material, SPLIT, family).items():
        error = np.mean(outcome.predictions != material.rows.labels[SPLIT.test])
        assert error == pytest.approx(2 / 3) if name == "majority" else error < 0.45, name
        assert outcome.train_seconds > 0


def test_every_method_copes_with_two_rows_unknown_words_and_an_unseen_class():
    tiny = material_of(["art1 art2", "law1", "art1", "unheard", "sea1"], [0, 1, 0, 1, 2], tune_trials=2)
    outcomes = methods.run(tiny, Split(np.arange(2), np.arange(2, 5)), METHOD_NAMES)
    assert all(set(outcome.predictions) <= {0, 1, NO_ANSWER} for outcome in outcomes.values())
    assert {name: outcomes[name].predictions[:2].tolist() for name in ("wmd", "ridge", "blend")} == {
        name: [0, NO_ANSWER] for name in ("wmd", "ridge", "blend")
    }


def test_the_svm_and_the_tfidf_vote_are_scikit_learns_at_the_chosen_settings(material):
    material = replace(material, settings=replace(material.settings, tune_trials=5))
    outcomes = methods.run(material, SPLIT, ["svm", "tfidf"])
    (train, test), labels = (material.rows.take(rows).contents for rows in SPLIT), material.rows.labels[SPLIT.train]

    chosen = outcomes["svm"].settings
    tfidf = TfidfVectorizer(sublinear_tf=chosen["log_counts"]).fit(train)
    svm = LinearSVC(C=chosen["C"]).fit(tfidf.transform(train), labels)
    assert outcomes["svm"].predictions.tolist() == svm.predict(tfidf.transform(test)).tolist()

    chosen = outcomes["tfidf"].settings
    tfidf = TfidfVectorizer(sublinear_tf=chosen["log_counts"], norm=chosen["norm"]).fit(train)
    knn = KNeighborsClassifier(chosen["k"], metric=chosen["norm"], weights=lambda gaps: gaps ** -chosen["power"])
    knn.fit(tfidf.transform(train), labels)
    assert outcomes["tfidf"].predictions.tolist() == knn.predict(tfidf.transform(test)).tolist()


@pytest.mark.parametrize(
    "family", [["lsi", "lsi-nca", "lsi-lmnn"], ["brown-features", "brown-groups"], ["lda-features", "lda-groups"]]
)
def test_a_method_gives_the_same_alone_as_after_its_family(material, family):
    together, alone = (methods.run(material, SPLIT, names)[family[-1]] for names in (family, family[-1:]))
    assert (together.predictions.tolist(), together.settings) == (alone.predictions.tolist(), alone.settings)


def test_a_method_sees_no_test_label_and_is_charged_for_shared_work(material, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.process_time", lambda: now[0])

    def method(contest):
        contest.once("work", lambda: now.__setitem__(0, now[0] + 5))
        return Predictor(lambda rows: rows.labels, {})

    contest = Contest(material, SPLIT)
    first, second = contest.run(method), contest.run(method)
    assert (now[0], first.train_seconds, second.train_seconds, second.score_seconds) == (5, 5, 5, 0)
    assert set(first.predictions) == {NO_ANSWER}


@given(sizes=st.lists(st.integers(1, 40), min_size=2, max_size=5), copies=st.integers(1, 3), seed=st.integers(0, 99))
def test_splits_are_stratified_and_keep_equal_documents_together(sizes, copies, seed):
    labels, keys = np.tile(np.repeat(range(len(sizes)), sizes), copies), np.tile(np.arange(sum(sizes)), copies)
    rows = Examples([], labels, keys, None)
    drawn, held_out = random_split(rows, 0.3, (seed,)), list(folds(rows, len(labels), seed))
    for train, test in [drawn, *held_out]:
        assert sorted([*train, *test]) == list(range(len(labels)))
        assert not set(keys[train]) & set(keys[test])
    tested = np.bincount(labels[drawn.test], minlength=len(sizes)) / copies
    assert np.abs(tested - 0.3 * np.array(sizes)).max() <= 0.5 + 1e-9
    assert len({row for _, test in held_out for row in test}) == sum(len(test) for _, test in held_out)
