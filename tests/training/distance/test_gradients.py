import numpy as np
import ot
import pytest
from scipy.special import logsumexp, rel_entr

from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance.gradients import QueryBatch
from swmd_spark.training.distance.loss import loss_and_slopes
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric, Parameters
from tests.references import problem, random_documents

WORDS, QUERIES = 30, np.array([0, 1, 2])


def reference_loss(vectors, documents, labels, projection, log_weights, settings, context):
    """The loss from POT's plans, in float64."""
    metric, total = Metric(vectors @ projection.T, np.exp(log_weights), squared=True), 0.0
    for query in QUERIES:
        others, objectives = np.delete(np.arange(len(documents)), query), []
        for other in others:
            a, b, costs = problem(metric, documents, query, documents, other)
            plan = ot.sinkhorn(a, b, costs, settings.epsilon, stopThr=1e-11, numItermax=20000)
            objectives.append((plan * costs).sum() + settings.epsilon * rel_entr(plan, np.outer(a, b)).sum())
        weight, z = context
        gaps = np.square(z[others] - z[query]).sum(axis=1)
        logits = -settings.temperature * (np.array(objectives) + weight * gaps) / (1 + weight)
        total += logsumexp(logits) - logsumexp(logits[labels[others] == labels[query]])
    return total


@pytest.mark.parametrize(
    ("epsilon", "tolerance", "weight"),
    [(0.3, 1e-5, 0), pytest.param(0.02, 1e-4, 0, marks=pytest.mark.slow), (0.1, 1e-8, 0), (0.3, 1e-5, 0.5)],
    ids=["shared", "staged", "log", "context"],
)
def test_gradients_match_finite_differences(epsilon, tolerance, weight):
    random = np.random.default_rng(0)
    vectors, documents = random.normal(size=(WORDS, 6)).astype(np.float32), random_documents(random, 9, WORDS, 20, 4)
    labels, settings = np.arange(9) % 3, TrainingSettings(temperature=3.0, epsilon=epsilon)
    projection, log_weights = 0.2 * random.normal(size=(3, 6)), 0.5 * random.normal(size=WORDS)
    parameters = Parameters(projection.astype(np.float32), np.exp(log_weights).astype(np.float32))
    shard = LabelledShard(documents, labels, np.full(9, -1), vectors, np.random.default_rng(1).normal(size=(9, 40)))
    gradient = QueryBatch(parameters, settings, QUERIES, tolerance, weight).gradient(shard)
    context = weight, shard.directions()

    def loss(along_projection, along_weights):
        return reference_loss(
            vectors, documents, labels, projection + along_projection, log_weights + along_weights, settings, context
        )

    assert gradient.loss == pytest.approx(loss(0, 0), rel=1e-4)
    for _ in range(2):
        step = 1e-4 * random.normal(size=projection.shape)
        assert (gradient.slopes.projection * step).sum() == pytest.approx(
            (loss(step, 0) - loss(-step, 0)) / 2, rel=5e-3
        )
        step = 1e-4 * random.normal(size=WORDS)
        assert gradient.slopes.log_weights @ step[gradient.words] == pytest.approx(
            (loss(0, step) - loss(0, -step)) / 2, rel=5e-3
        )


def test_a_query_with_no_neighbour_of_its_label_is_skipped_and_counted():
    random = np.random.default_rng(0)
    documents, vectors = random_documents(random, 4, WORDS, 8, 4), random.normal(size=(WORDS, 4)).astype(np.float32)
    shard = LabelledShard(documents, np.array([0, 1, 1, 1]), np.full(4, -1), vectors)
    parameters = Parameters(np.eye(4, dtype=np.float32), np.ones(WORDS, np.float32))
    gradient = QueryBatch(parameters, TrainingSettings(), np.array([0])).gradient(shard)
    assert (gradient.skipped, gradient.loss, gradient.slopes.projection.any()) == (1, 0, False)


def test_long_documents_give_the_gradient_of_their_most_frequent_words():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(WORDS, 4)).astype(np.float32)
    words = [random.permutation(WORDS)[: 3 + row] for row in range(6)]
    counts = [1 + random.permutation(len(own)) for own in words]
    kept = [own > len(own) - 4 for own in counts]
    whole = Documents.from_lists(words, counts)
    cut = Documents.from_lists(*([own[at] for own, at in zip(side, kept, strict=True)] for side in (words, counts)))
    parameters = Parameters(0.3 * np.eye(4, dtype=np.float32), np.ones(WORDS, np.float32))

    def gradient(documents, most_words):
        shard = LabelledShard(documents, np.arange(6) % 2, np.full(6, -1), vectors)
        return QueryBatch(parameters, TrainingSettings(), QUERIES, most_words=most_words).gradient(shard)

    found = gradient(whole, 4)
    expected = gradient(cut, None)
    np.testing.assert_equal(tuple(found), tuple(expected))
    assert found.loss != gradient(whole, None).loss


def test_the_loss_stays_finite_when_the_right_label_is_very_far():
    loss, slopes = loss_and_slopes(np.array([0.0, 5000.0]), np.array([False, True]))
    assert loss == pytest.approx(5000)
    np.testing.assert_allclose(slopes, [-1, 1], atol=1e-12)
