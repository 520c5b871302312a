import itertools
import math

import pytest

from swmd_spark.settings.budget import Budget
from swmd_spark.training.tuning import Range, minimize

SPACE = {"rate": Range(1.0, 1e-4, 10.0), "size": Range(4, 1, 64), "kind": ["bad", "good"]}


def bowl(settings):
    return math.log10(settings["rate"] / 0.01) ** 2 + (settings["kind"] == "bad"), dict(settings)


def test_tuning_starts_at_the_first_settings_and_finds_the_least_loss():
    study = minimize(bowl, SPACE, Budget(tune_trials=25), seed=0)
    assert study.trials[0].settings == {"rate": 1.0, "size": 4, "kind": "bad"}
    assert (len(study.trials), study.capped, study.settings["kind"]) == (25, False, "good")
    assert study.result == study.settings == min(study.trials, key=lambda trial: trial.loss).settings
    assert study.settings["rate"] == pytest.approx(0.01, rel=1)
    assert all(isinstance(trial.settings["size"], int) for trial in study.trials)


def test_the_seed_decides_the_trials():
    first, again, other = (minimize(bowl, SPACE, Budget(tune_trials=7), seed).trials for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("seconds", "trials"), [(1, 1), (35, 3)])
def test_no_trial_starts_that_would_pass_the_time_limit(seconds, trials):
    now = [0]

    def slow(settings):
        now[0] += 10
        return bowl(settings)

    study = minimize(slow, SPACE, Budget(tune_seconds=seconds), 0, clock=lambda: now[0])
    assert (len(study.trials), study.capped) == (trials, True)


def test_a_small_space_is_tried_once_and_ties_go_to_the_first():
    calls = itertools.count()
    study = minimize(lambda _: (0.0, next(calls)), {"a": [1, 2], "b": [None, "x"]}, Budget(), 0)
    assert (len(study.trials), next(calls), study.capped) == (4, 4, False)
    assert (study.settings, study.result) == ({"a": 1, "b": None}, 0)
