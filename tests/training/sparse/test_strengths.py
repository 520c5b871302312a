import pytest

from swmd_spark.progress import Progress
from swmd_spark.settings.budget import Budget
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse.corpus import FOLDS
from swmd_spark.training.sparse.problem import Problem
from tests.sparse_examples import accuracy, analysed, reviews, trained


def noisy(rows):
    """Flip every seventh label, so that a penalty too weak does worse than a fair one."""
    return [(text, label if row % 7 else rows[row - 1][1]) for row, (text, label) in enumerate(rows)]


def test_the_best_point_of_the_path_is_refitted_on_all_rows():
    rows = noisy(reviews(200))
    result = trained(rows)
    path = result.tuning.path
    (chosen,) = [point for point in path if point.strengths == result.strengths]
    assert chosen.loss <= min(point.loss for point in path) * 1.002
    assert chosen.loss < 0.9 * path[0].loss
    assert result.tuning.held_out_rows == 200
    assert result.solution.objective == trained(rows, **result.strengths._asdict()).solution.objective
    assert accuracy(result.model, reviews(200, seed=1)) > 0.95


def test_a_budget_goes_on_from_where_the_walk_ended(monkeypatch):
    monkeypatch.setattr("swmd_spark.training.sparse.strengths.LEAST_GAIN", 0.9)  # so that the walk leaves much to gain
    rows, given = noisy(reviews(100)), {"l1": 0.01}
    walked, refined = trained(rows, **given).tuning, trained(rows, budget=Budget(tune_trials=8), **given).tuning
    assert refined.path[: len(walked.path)] == walked.path
    assert len(refined.path) == len(walked.path) + 7
    assert {point.strengths.l1 for point in refined.path} == {0.01}
    assert refined.chosen.loss == min(trial.loss for trial in refined.study.trials) < walked.chosen.loss


def test_a_budget_with_nothing_to_tune_is_warned_of():
    trained(reviews(60), progress=(progress := Progress()), budget=Budget(), groups="none", l1=1, l2=1)
    assert "--tune has no effect" in progress.warnings[0]


def test_given_strengths_stay_as_they_are():
    result = trained(reviews(60), l2=0, group_strength=0.01)
    assert result.tuning.tuned == ("l1",)
    assert {point.strengths[1:] for point in result.tuning.path} == {(0, 0.01)}
    assert len({point.strengths.l1 for point in result.tuning.path}) > 1


def test_rows_are_held_out_even_if_every_strength_is_given():
    result = trained(noisy(reviews(60)), shards=2, groups="none", l1=0, l2=1)
    (point,) = result.tuning.path
    wrong = [fold.model.answers(fold.bags).argmax(axis=1) != fold.truth for fold in result.held_out]
    assert sum(map(len, wrong)) == 60
    assert sum(map(sum, wrong)) / 60 == point.error > 0


@pytest.mark.parametrize(("share", "classes"), [(0.1, "ab"), (0.3, "ab"), (0.15, "abc")])
def test_a_small_model_keeps_no_more_than_its_share(share, classes):
    model = trained(noisy(reviews(240, classes)), keep_words=share).model
    assert 0.5 * share <= model.words_kept / len(model.words) <= share
    assert accuracy(model, reviews(200, classes, seed=1)) > 0.9


@pytest.mark.parametrize("share", [pytest.param(1e-6, marks=pytest.mark.slow), 1.0])
def test_the_extreme_shares_end(share):
    model = trained(reviews(30), keep_words=share).model
    assert (model.words_kept > 0) == (share == 1)


def test_held_out_rows_give_no_word_and_no_group_and_equal_texts_stay_together():
    rows = [(f"Only{n}.", n % 2) for n in range(50)] * 2
    options = SparseSettings()
    corpora = analysed(rows, options)
    problem = Problem.number(corpora, corpora.total(lambda corpus: corpus.count()), options)
    for fold in range(FOLDS):
        (block,) = problem.start(fold).blocks.values
        assert len(block.held_out.labels) == problem.counts.classes[fold].sum() > 0
        assert block.held_out.features[:, :-1].nnz == 0
        assert block.copies.groups.counts.sum() == len(block.training.labels)


def test_a_single_tag_is_tuned_as_two_classes_are():
    rows = noisy(reviews(60))
    tagged = trained([(text, (label,) if label == "good" else ()) for text, label in rows], groups="none", l1=0)
    classes = trained(rows, groups="none", l1=0)
    assert tagged.strengths == classes.strengths
    assert tagged.model.weights == pytest.approx(classes.model.weights)


def test_a_class_with_one_document_does_not_derail_tuning():
    result = trained([*reviews(100), ("Something else.", "other")])
    assert result.solution.converged
    assert accuracy(result.model, reviews(100, seed=1)) > 0.95
