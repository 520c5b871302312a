import pytest

from swmd_spark.errors import InputError
from swmd_spark.settings.sparse import SparseSettings, TrainSparseOptions


def test_kinds_are_joined_by_commas():
    assert SparseSettings(groups="brown, lda").group_kinds == {"brown", "lda"}
    assert SparseSettings(groups="none").group_kinds == set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": -1}, "--l1 must be at least 0"),
        ({"group_strength": float("nan")}, "--group-strength must be a finite number"),
        ({"groups": "sentences"}, "--groups must be .* Did you mean 'sentence'"),
        ({"groups": "none,lda"}, "none alone"),
        ({"add_features": "parse"}, "--add-features must be"),
        ({"keep_words": 5}, "--keep-words must be at most 1"),
        ({"keep_words": 0.05, "l1": 1}, "Give either it or --l1"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        SparseSettings(**options)


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        ({}, {"sentence"}),
        ({"groups_table": "g.csv"}, set()),
        ({"groups_table": "g.csv", "groups": "sentence"}, {"sentence"}),
        ({"tree_column": "tree", "brown_paths": "paths"}, {"parse", "brown"}),
        ({"brown_paths": "paths", "add_features": "brown"}, {"sentence"}),
    ],
)
def test_the_default_groups_follow_what_is_supplied(given, kinds):
    assert TrainSparseOptions(input="in", output="out", **given).learning().group_kinds == kinds
