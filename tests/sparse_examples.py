"""Small problems for the sparse classifier, and independent statements of its objective."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from swmd_spark.engine.sharding import LocalShards
from swmd_spark.progress import Progress
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.text.lexicon import EVERY_WORD
from swmd_spark.training.checkpoint import NO_CHECKPOINT
from swmd_spark.training.sparse.admm import ADMMState
from swmd_spark.training.sparse.block import ConsensusBlock, LabelledRows
from swmd_spark.training.sparse.corpus import AnalysedShard, Document
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.phrases import constituents
from swmd_spark.training.sparse.problem import outputs_for
from swmd_spark.training.sparse.training import Supplied, train


def first_state(features, labels, groups, shards=1):
    """Deal the rows and the groups out to blocks. The last group stays with the driver."""
    features, labels = csr_array(np.asarray(features, float)), np.asarray(labels, np.int32)
    shape = (features.shape[1] + 1, outputs_for(labels.max() + 1))
    blocks = tuple(
        ConsensusBlock.start(
            np.arange(features.shape[1]),
            LabelledRows(features[shard::shards], labels[shard::shards]),
            LabelledRows(features[:0], labels[:0]),
            Groups.from_lists(groups[:-1][shard::shards]),
            shape,
        )
        for shard in range(shards)
    )
    return ADMMState.start(LocalShards(blocks), Groups.from_lists(groups[-1:]), shape)


def objective(features, labels, groups, strengths, weights, intercepts):
    l1, l2, strength = strengths
    margins = np.asarray(features) @ weights + intercepts
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    loss = (logsumexp(margins, axis=1) - margins[np.arange(len(labels)), labels]).sum()
    norms = sum(np.sqrt(len(group)) * np.linalg.norm(weights[group]) for group in groups)
    return loss + l1 * np.abs(weights).sum() + l2 / 2 * (weights**2).sum() + strength * norms


def cvxpy_optimum(features, labels, groups, strengths):
    import cvxpy as cp

    (l1, l2, strength), outputs = strengths, outputs_for(labels.max() + 1)
    w, b = cp.Variable((features.shape[1], outputs)), cp.Variable((1, outputs))
    margins = features @ w + np.ones((len(labels), 1)) @ b
    if outputs == 1:
        loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * labels, margins[:, 0])))
    else:
        loss = cp.sum(cp.log_sum_exp(margins, axis=1)) - cp.sum(cp.multiply(np.eye(outputs)[labels], margins))
    norms = sum(np.sqrt(len(group)) * cp.norm(w[group], "fro") for group in groups)
    total = loss + l1 * cp.sum(cp.abs(w)) + l2 / 2 * cp.sum_squares(w) + strength * norms
    return cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")


def reviews(rows, classes=("bad", "good"), seed=0):
    """Return (text, label) pairs. One sentence of each text has words of its class, and two are noise."""
    random = np.random.default_rng(seed)
    made = []
    for row in range(rows):
        label = classes[row % len(classes)]
        sentences = [[f"{label}{n}" for n in random.integers(8, size=random.integers(2, 4))]]
        sentences += [[f"noise{n}" for n in random.zipf(1.2, size=5) % 300] for _ in range(2)]
        made.append(
            (
                " ".join(
                    " ".join(words).capitalize() + "." for words in random.permutation(np.array(sentences, object))
                ),
                label,
            )
        )
    return made


def documents(rows):
    """Turn (text, label) or (text, label, tree) rows into documents."""
    return [
        Document(label, *EVERY_WORD.bag(text), text, constituents(tree[0], text) if tree else None)
        for text, label, *tree in rows
    ]


def analysed(rows, settings, shards=1):
    read = documents(rows)
    return LocalShards(tuple(AnalysedShard.analyse(read[at::shards], settings, seed=0) for at in range(shards)))


def trained(rows, shards=1, supplied=None, progress=None, checkpoint=NO_CHECKPOINT, budget=None, **options):
    settings = SparseSettings(**options)
    return train(
        analysed(rows, settings, shards),
        settings,
        supplied or Supplied(),
        0,
        progress or Progress(),
        checkpoint,
        budget,
    )


def class_probabilities(model, texts):
    return model.probabilities(model.count(map(EVERY_WORD.bag, texts)))


def accuracy(model, rows):
    chosen = class_probabilities(model, [text for text, _ in rows]).argmax(axis=1)
    return np.mean([model.classes[number] == label for number, (_, label) in zip(chosen, rows, strict=True)])
