import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, roc_auc_score

from swmd_spark.settings.distance import SolverSettings
from swmd_spark.training.distance.steps import Point
from swmd_spark.training.pairs import scores
from swmd_spark.training.pairs.gradients import PairShard, gradient, ranking_loss
from swmd_spark.transport.documents import Documents

PAIRS, WORDS, WIDTH = 12, 40, 5
SOLVING = SolverSettings(solver="sinkhorn", epsilon=0.3, tolerance=1e-6)


def problem(width):
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    bags = [random.choice(WORDS, random.integers(1, 20), replace=False).tolist() for _ in range(2 * PAIRS)]
    documents = Documents.from_lists(bags, [random.integers(1, 4, len(bag)).tolist() for bag in bags])
    targets, held_out = random.integers(0, 3, PAIRS).astype(float), np.arange(PAIRS) % 6 == 0
    shard = PairShard(documents, np.arange(2 * PAIRS), normal(2 * PAIRS, width), targets, held_out, normal(WORDS, 6))
    return shard, Point(normal(3, 6) / 5, normal(WORDS) / 2, normal(width, width + 1), np.array(0.4, np.float32))


@pytest.mark.parametrize(
    ("name", "width"), [*((name, WIDTH) for name in Point._fields), ("projection", 0), ("log_weights", 0)]
)
def test_gradients_match_finite_differences(name, width):
    (shard, point), pairs, step = problem(width), np.arange(1, 9), 3e-3
    found, own = gradient(point, 3.0, SOLVING, pairs, shard), getattr(point, name)
    slopes = getattr(found.slopes, name)
    if name == "log_weights":
        slopes = np.bincount(found.words, slopes, WORDS)
    for seed in range(3):
        direction = np.array(np.random.default_rng(seed).normal(size=own.shape), np.float32)
        higher, lower = (
            gradient(point._replace(**{name: own + by * direction}), 3.0, SOLVING, pairs, shard).loss
            for by in (step, -step)
        )
        assert abs(higher - lower) > 1e-6
        assert np.sum(slopes * direction) == pytest.approx((higher - lower) / (2 * step), rel=0.01, abs=1e-4)


def test_the_loss_compares_only_pairs_with_unequal_targets():
    loss, _ = ranking_loss(np.array([1.0, 3.0, 0.0]), np.array([1, 0, 0]))
    assert loss == pytest.approx((np.log1p(np.exp(-2)) + np.log1p(np.exp(1))) / 2)
    loss, slopes = ranking_loss(np.array([1.0, 3.0]), np.ones(2))
    assert (loss, slopes.tolist()) == (0, [0, 0])


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), max_size=20))
def test_scores_match_their_references(rows):
    distances, matches = map(np.array, zip(*rows, (2.0, True), (3.0, False), strict=True))
    assert scores.auc(distances, matches) == pytest.approx(roc_auc_score(matches, -distances))
    assert scores.spearman(distances, matches * 1.0) == pytest.approx(spearmanr(-distances, matches).statistic)
    found = scores.at_threshold(distances, matches, scores.best_threshold(distances, matches))
    assert found["f1"] == pytest.approx(max(f1_score(matches, distances <= each) for each in set(distances)))
