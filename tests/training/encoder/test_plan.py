"""The plan of fine-tuning, its steps and its first head."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.documents.targets import MULTILABEL, SINGLE_LABEL
from swmd_spark.encoders.encoder import find_files
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.progress import no_update
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import NO_CHECKPOINT
from swmd_spark.training.encoder import descent
from swmd_spark.training.encoder.network import HEAD_SCALE, Head
from swmd_spark.training.encoder.plan import BATCH_ROWS, Plan, Step, steps_of, tokens_within
from swmd_spark.training.encoder.trainer import PASSAGE_TOKENS, short_passages
from tests.toy_tuning import LAYERS, PIECES, WIDTH, WORDS, write_toy_bert


def test_a_token_costs_six_operations_for_each_weight_of_the_layers(tmp_path):
    files = find_files(str(write_toy_bert(tmp_path / "bert")))
    weights = LAYERS * (6 * WIDTH * (WIDTH + 1) + 4 * WIDTH)
    assert tokens_within(files, seconds=3) == pytest.approx(3 * 32e9 / (6 * weights))


@given(st.integers(1, 10**7), st.floats(0, 1e6))
def test_a_plan_keeps_to_its_budget_and_samples_only_if_one_pass_is_too_dear(rows, affordable):
    plan = Plan.of(rows, affordable)
    assert 1 <= plan.passes <= 8
    assert plan.rows * plan.passes <= affordable + BATCH_ROWS
    assert plan.rows == rows or (affordable < rows and plan.passes < 1.05) or plan.rows == BATCH_ROWS


@given(st.integers(1, 900), st.integers(0, 9))
def test_each_pass_has_each_row_once_with_its_next_passage(rows, seed):
    texts = [[[row] * (1 + row % 7), [-row]] for row in range(rows)]
    batches = -(-rows // BATCH_ROWS)
    steps = steps_of(texts, 2 * batches, seed)
    assert steps == steps_of(texts, 2 * batches, seed)
    for number in range(2):
        own = steps[number * batches : (number + 1) * batches]
        assert Counter(row for step in own for row in step.rows) == Counter(range(rows))
        assert all(step.passages == [texts[row][number] for row in step.rows] for step in own)
        assert max(len(step.rows) for step in own) <= BATCH_ROWS


@pytest.mark.parametrize("words", [1, 60, 200, 1400])
def test_a_long_text_is_trained_on_in_short_passages_from_its_start_to_its_end(tmp_path, words):
    pieces = Pieces(find_files(str(write_toy_bert(tmp_path / "bert"))), "")
    passages = short_passages(pieces, " ".join(WORDS[100 : 100 + words]), 256)
    read = [PIECES[token] for passage in passages for token in passage[1:]]
    assert max(map(len, passages)) <= PASSAGE_TOKENS
    assert (read[0], read[-1]) == (WORDS[100], WORDS[99 + words])
    assert 0.95 * min(words, 250) <= len(read) <= 256


def test_a_batch_needs_little_padding():
    lengths = np.random.default_rng(0).integers(5, 65, 3200)
    steps = steps_of([[[0] * length] for length in lengths], 100, 0)
    assert sum(len(step.rows) * max(map(len, step.passages)) for step in steps) < 1.06 * lengths.sum()


@pytest.mark.parametrize(("seconds_a_step", "steps_taken"), [(0.5, 100), (4.0, 25)])
def test_a_slow_machine_stops_in_time_at_a_low_rate_and_says_so(monkeypatch, seconds_a_step, steps_taken):
    rates = []
    network = SimpleNamespace(step=lambda passages, targets, rate, seed: rates.append(rate), state=dict)
    monkeypatch.setattr(descent, "time", SimpleNamespace(process_time=lambda: seconds_a_step * len(rates)))
    settings = TrainingSettings(fine_tune=True, fine_tune_seconds=100)
    spent = descent.take_steps(network, [Step([0], [[0]])] * 100, np.zeros(1), settings, no_update, NO_CHECKPOINT)
    assert spent == (steps_taken, steps_taken * seconds_a_step, steps_taken < 100)
    assert max(rates[0], rates[-1]) < 0.06
    assert max(rates) > 0.99


@pytest.mark.parametrize("form", [SINGLE_LABEL, MULTILABEL])
def test_the_first_head_knows_the_classes_and_gives_the_mean_row_their_shares(form):
    labels = np.repeat([0, 1, 2], [500, 300, 200])
    embeddings = np.eye(4, dtype=np.float32)[labels]
    head = Head.from_class_means(embeddings, SINGLE_LABEL.indicators(labels, 4), form)  # the last class has no row

    def probabilities(rows):
        return form.probabilities(HEAD_SCALE * rows @ head.vectors.T + head.intercepts)

    assert (probabilities(embeddings).argmax(axis=1) == labels).all()
    np.testing.assert_allclose(probabilities(embeddings.mean(axis=0)[None]), [[0.5, 0.3, 0.2, 0]], atol=1e-3)
