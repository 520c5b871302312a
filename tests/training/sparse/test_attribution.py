import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.sparse import attribution
from swmd_spark.training.sparse.attribution import sentence_ratios, word_contributions
from swmd_spark.training.sparse.model import SparseModel

WORDS = [f"word{number}" for number in range(12)]
SENTENCES = st.lists(
    st.lists(st.sampled_from([*WORDS, "unseen", "the"]), min_size=1, max_size=8), min_size=1, max_size=6
)
MODELS = st.tuples(st.integers(0, 1000), st.sampled_from([2, 4]), st.sampled_from(["log-tfidf", "counts"]))
RULES = st.sampled_from([TextRules(frozenset({"the"}), limit, normalize=False) for limit in (3, 1000)])


def random_model(seed, classes, features):
    random, outputs = np.random.default_rng(seed), 1 if classes == 2 else classes
    weights = random.normal(size=(len(WORDS), outputs)) * (np.arange(len(WORDS)) > 2)[:, None]
    idf = random.uniform(1, 5, len(WORDS))
    return SparseModel(list(range(classes)), WORDS, features, idf, weights, random.normal(size=outputs))


def score(model, rules, content):
    return model.probabilities(model.count([rules.capped_bag(content)]))[0]


@given(SENTENCES, MODELS, RULES, st.booleans())
def test_ratios_equal_a_rescoring_without_the_sentence(sentences, details, rules, as_tokens):
    model = random_model(*details)
    parts = [["Then", *words, "!"] for words in sentences]

    def content(some):
        tokens = [token for part in some for token in part]
        return tokens if as_tokens else " ".join(tokens)

    whole = score(model, rules, content(parts))
    found = sentence_ratios(model, rules, content(parts), whole.argmax(), "en")

    assert found.sentences == [" ".join(part) for part in parts]
    without = [score(model, rules, content(parts[:at] + parts[at + 1 :]))[whole.argmax()] for at in range(len(parts))]
    np.testing.assert_allclose(found.values, whole.max() / np.array(without), rtol=1e-9)


@given(SENTENCES, MODELS, RULES)
def test_contributions_sum_to_the_log_odds_against_the_runner_up(sentences, details, rules):
    model, text = random_model(*details), " ".join(word for words in sentences for word in words)
    probabilities = score(model, rules, text)
    second, first = np.argsort(probabilities)[-2:]

    found = word_contributions(model, rules, text, first)

    intercepts = model.intercepts if len(model.intercepts) > 1 else [0, *model.intercepts]
    odds = np.log(probabilities[first] / probabilities[second])
    assert found.against == second
    assert found.values.sum() + intercepts[first] - intercepts[second] == pytest.approx(odds)
    assert found.counts.tolist() == [text.split().count(word) for word in found.words]


def test_a_decisive_sentence_has_a_finite_ratio_even_when_sentences_are_scored_one_by_one(monkeypatch):
    monkeypatch.setattr(attribution, "_CELLS", 1)
    model = SparseModel(["no", "yes"], ["good", "bad"], "counts", np.ones(2), np.array([[3.0], [-2.0]]), np.zeros(1))
    text = f"Good {'good ' * 999}indeed. Bad {'bad ' * 999}indeed. So it goes."
    found = sentence_ratios(model, TextRules(frozenset(), 10, normalize=False), text, 1, "en")
    assert found.values.tolist() == [np.exp(700), 1, 1]
