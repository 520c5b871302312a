import numpy as np

from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse import topics
from swmd_spark.training.sparse.problem import Problem
from tests.sparse_examples import analysed

THEMES = ["sea", "sky", "soil"]


def learned(shards):
    random = np.random.default_rng(0)
    rows = [(" ".join(f"the {theme}{n}" for n in random.integers(15, size=30)), theme) for theme in THEMES * 30]
    options = SparseSettings(groups="lda")
    corpora = analysed(rows, options, shards)
    problem = Problem.number(corpora, corpora.total(lambda corpus: corpus.count()), options)
    return [[problem.words[word] for word in top] for top in topics.learn_topics(problem, 3, seed=0)]


def test_each_topic_gives_ten_words_of_one_theme_and_no_stop_word():
    found = learned(shards=1)
    assert [len(words) for words in found] == [10, 10, 10]
    assert sorted(sorted({word.rstrip("0123456789") for word in words}) for words in found) == [[t] for t in THEMES]


def test_the_sample_does_not_depend_on_the_shards(monkeypatch):
    whole = learned(shards=1)
    monkeypatch.setattr(topics, "SAMPLE_ENTRIES", 500)
    assert learned(shards=1) == learned(shards=4) != whole
