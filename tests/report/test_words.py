from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.report import words
from swmd_spark.text.contents import content_column
from swmd_spark.text.lexicon import EVERY_WORD
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.transport.metric import Metric

CLASSES = ["no", "yes"]


def rows_of(**columns):
    count = len(next(iter(columns.values())))
    return LocalEngine(Progress()).table(pa.table({"id": range(count)} | columns))


def linear_ranking(weights, texts, predictions, multilabel=False):
    matrix = np.array(list(weights.values()), float)
    model = SparseModel(CLASSES, list(weights), "counts", np.ones(len(weights)), matrix, np.zeros(1), multilabel)
    linear = SimpleNamespace(weights=model, rules=EVERY_WORD, classes=pa.array(CLASSES))
    ranking = words.rank_for_linear(linear, rows_of(content=content_column(texts), prediction=predictions), seed=0)
    return {label: [(each.word, each.share) for each in own] for label, own in ranking.by_class.items()}


def test_neither_a_rare_heavy_word_leads_nor_one_that_all_classes_use():
    weights = {"film": [5], "good": [1], "superb": [3], "bad": [-1]}
    texts = ["good film"] * 9 + ["superb film"] + ["bad film"] * 10

    ranking = linear_ranking(weights, texts, ["yes"] * 10 + ["no"] * 10)

    assert ranking == {"no": [("bad", 1)], "yes": [("good", pytest.approx(0.75)), ("superb", pytest.approx(0.25))]}


def test_an_input_of_one_class_has_words_for_that_class_alone():
    assert linear_ranking({"good": [1], "bad": [-1]}, ["good bad"], ["yes"]) == {"no": [], "yes": [("good", 1)]}


def test_a_function_word_keeps_its_share_and_is_not_listed_but_a_negation_is():
    assert linear_ranking({"of": [3], "not": [1]}, ["not of"], ["yes"])["yes"] == [("not", 0.25)]


def test_a_row_counts_for_each_of_its_labels():
    weights = {"good": [0, 1], "bad": [1, 0]}

    ranking = linear_ranking(weights, ["good bad", "unknown"], [["no", "yes"], []], multilabel=True)

    assert ranking == {"no": [("bad", 1)], "yes": [("good", 1)]}


def test_a_distances_shares_split_the_squared_gap_between_centroids():
    points = np.array([[4, 0], [2, 1], [-3, 0], [0, 9]], np.float32)
    weights = np.array([1, 2, 1, 1], np.float32)
    distance = SimpleNamespace(metric=Metric(points, weights), words=["good", "fine", "bad", "the"])
    training = rows_of(label=["yes", "no"], word_ids=[[0, 1, 3], [2, 3]], counts=[[1, 1, 1], [3, 1]])
    masses = np.array([[1, 2, 0, 1], [0, 0, 3, 1]]) / 4
    centre = masses.mean(axis=0) @ points
    gap = masses[0] @ points - centre
    parts = (masses[0] - masses.mean(axis=0)) * ((points - centre) @ gap)

    ranking = words.rank_for_distance(SimpleNamespace(distance=distance, classes=pa.array(CLASSES)), training, seed=0)

    assert parts.sum() == pytest.approx(gap @ gap)
    shares = {each.word: each.share for each in ranking.by_class["yes"]}
    assert shares == pytest.approx({"good": parts[0] / parts[:2].sum(), "fine": parts[1] / parts[:2].sum()})
