"""The score of one-sided transport against a linear programme, and the search by bounds against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from swmd_spark.transport import one_sided, sketches
from swmd_spark.transport import passages as searching
from swmd_spark.transport.context import as_codes, squared_length
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.one_sided import Routes
from swmd_spark.transport.passages import PassageArrays, PassageQuery, PassageRanker
from swmd_spark.transport.sketches import COSINE_A_GAP, SketchedCodes

TERMS = 30


@pytest.fixture(scope="module", autouse=True)
def _sketches_that_leave_something_out():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sketches, "WIDTH", 4)
        yield


def cosines(left, right):
    gaps = ((left[:, None].astype(float) - right) ** 2).sum(axis=2)
    return 1 - gaps / (2 * squared_length(left.shape[1]))


class Problem:
    """Few terms in few dimensions, so that many are near. Some passages are copies, so that there are ties."""

    def __init__(self, seed, count, context_weight, stretch):
        random = np.random.default_rng(seed)
        terms = [np.sort(random.choice(TERMS, random.integers(1, 12), replace=False)) for _ in range(count)]
        terms[0] = np.arange(TERMS)
        counts = [random.geometric(0.5, len(own)) for own in terms]
        bags = Documents.from_lists(terms, counts)
        bags = Documents(bags.starts, bags.words, bags.counts, as_codes(random.normal(size=(count, 6))))
        self.bags = bags.take(np.append(0, random.integers(0, count, count)))
        self.documents = np.cumsum(random.random(count + 1) < 0.5, dtype=np.int32)
        self.allowed = random.random(count + 1) < 0.8
        self.allowed[-1] = True
        term_codes = as_codes(random.normal(size=(TERMS, 4)))
        self.block = PassageArrays.of(self.documents, self.bags, np.arange(TERMS, dtype=np.int32), term_codes)
        self.mean_length = stretch * self.block.mean_length

        word_codes = as_codes(random.normal(size=(random.integers(1, 6), 4)))
        context = as_codes(random.normal(size=(1, 6)))
        self.mass = random.dirichlet(np.ones(len(word_codes)))
        least = one_sided.LEAST_COSINE
        self.similarities = ((cosines(word_codes, term_codes) - least) / (1 - least)).clip(0)
        self.context_scores = context_weight * cosines(context, self.bags.context)[0]
        near = list(self.block.near_terms(word_codes))
        words = np.repeat(np.arange(len(near)), [len(each.terms) for each in near])
        routes = Routes(words, *map(np.concatenate, zip(*near, strict=True)))
        (gaps,) = self.block.context.sketch_gaps(context, np.arange(count + 1))
        self.query = PassageQuery(self.mass, routes, context_weight, context[0], gaps if context_weight else gaps[:0])

    def terms_and_capacities(self, passage):
        span = slice(*self.bags.starts[passage : passage + 2])
        counts = self.bags.counts[span]
        saturation = one_sided.K1 * (1 - one_sided.B + one_sided.B * counts.sum() / self.mean_length)
        return self.bags.words[span], counts / (counts + saturation)

    def by_linear_programme(self, passage):
        terms, capacities = self.terms_and_capacities(passage)
        gains = self.mass[:, None] * self.similarities[:, terms]
        sums = np.kron(np.eye(len(gains)), np.ones(len(terms)))
        bounds = [(0, capacity) for _ in gains for capacity in capacities]
        return self.context_scores[passage] - linprog(-gains.ravel(), sums, np.ones(len(gains)), bounds=bounds).fun

    def by_filling(self, passage):
        terms, capacities = self.terms_and_capacities(passage)
        score = self.context_scores[passage]
        for mass, similarities in zip(self.mass, self.similarities[:, terms], strict=True):
            order = np.argsort(-similarities)
            score += mass * np.diff(capacities[order].cumsum().clip(max=1), prepend=0) @ similarities[order]
        return score

    def brute_force(self, score_of, k):
        scored = sorted((-score_of(passage), passage) for passage in np.flatnonzero(self.allowed))
        best = {}
        for loss, passage in scored:
            if loss < 0:
                best.setdefault(self.documents[passage], (passage, -loss))
        return list(best.values())[:k]

    def check(self, score_of, k):
        ranker = PassageRanker(self.block, self.mean_length, k)
        found = ranker.rank(self.query, self.allowed, np.flatnonzero(self.allowed))
        expected = self.brute_force(score_of, k)
        assert found.passages.tolist() == [passage for passage, _ in expected]
        assert found.scores == pytest.approx([score for _, score in expected], abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_score_is_the_optimum_of_the_linear_programme(seed):
    problem = Problem(seed, count=20, context_weight=seed / 2, stretch=1.3)
    problem.check(problem.by_linear_programme, k=100)


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 120),
    context_weight=st.sampled_from([0.0, 0.1, 1.0]),
    stretch=st.sampled_from([0.3, 1.0, 8.0]),
    k=st.integers(1, 6),
)
def test_the_bounds_lose_no_hit(seed, count, context_weight, stretch, k):
    problem = Problem(seed, count, context_weight, stretch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searching, "_FIRST_STAGE", 5)
        patch.setattr(searching, "_STAGE_GROWTH", 3)
        problem.check(problem.by_filling, k)


@given(seed=st.integers(0, 2**32), width=st.sampled_from([1, 3, 4, 40]), rank=st.integers(1, 5))
def test_a_sketch_bounds_the_cosine(seed, width, rank):
    random = np.random.default_rng(seed)
    rows = as_codes(random.normal(size=(50, rank)) @ random.normal(size=(rank, width)))
    queries = np.vstack([rows[:5], as_codes(random.normal(size=(5, width)))])
    sketched = SketchedCodes.of(rows)
    gaps = np.array([each.copy() for each in sketched.sketch_gaps(queries, np.arange(50))])
    assert (cosines(queries, rows) <= sketched.highest_bound - COSINE_A_GAP * gaps).all()
