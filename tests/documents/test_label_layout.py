"""Labels as tools export them."""

import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.documents.label_cells import parse_cell
from swmd_spark.documents.label_layout import LabelLayout, LabelSurvey
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import as_labels
from tests.commands import write_parquet
from tests.toy import RAW

BY_POSITION = [[1, 2], [0], []]


def converted(labels, separator=None):
    """Survey each row apart, as an engine may."""
    column = pa.array(labels)
    surveys = [LabelSurvey.of(column[row : row + 1], separator) for row in range(len(column))]
    layout = LabelLayout.detect(surveys, column.type, separator, refuse_as="--input")
    assert layout.convert(column).type == layout.column_type(column.type)
    return layout.convert(column).to_pylist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([[0, 1, 1], [1, 0, 0], [0, 0, 0]], BY_POSITION),
        ([[0.0, 1.0, 1.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0], None], [*BY_POSITION, None]),
        ([[False, True, True], [True, False, False], [False, False, False]], BY_POSITION),
        (["[0, 1, 1]", "[1 0 0]", "[0. 0. 0.]"], BY_POSITION),
        ([[0, 1], [1, 0]], [[1], [0]]),
        ([[0, 1], [1], []], [[0, 1], [1], []]),
        ([[0], [1]], [[0], [1]]),
        ([[0, 1, 2], [2, 1, 1]], [[0, 1, 2], [1, 2]]),
        (["['b', 'a']", '["a"]', "['a' 'b']", "('a',)", "[]", None], [["a", "b"], ["a"], ["a", "b"], ["a"], [], None]),
        (['{"choices": ["b", "a"]}', "a", "[deleted]"], [["a", "b"], ["a"], ["deleted"]]),
        (["[billing, card lost]", "[billing]"], [["billing", "card lost"], ["billing"]]),
        (["[3, 10]", "3"], [["10", "3"], ["3"]]),
    ],
)
def test_lists_and_flags(labels, expected):
    assert converted(labels) == expected


@pytest.mark.parametrize("labels", [["[deleted]", "[removed]"], ["[0, 10]", "(10, 20]"], ["0", "1"], ["a, b", "(c)"]])
def test_single_labels_stay_as_they_are(labels):
    assert converted(labels) == labels


def test_a_separator_splits_flags_and_leaves_lists_whole():
    assert converted(["0,1,1", "1,0,0", "0,0,0"], ",") == BY_POSITION
    assert converted(["['a', 'b, c']", "a, d"], ",") == [["a", "b, c"], ["a", "d"]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", '{"start": 1, "labels": ["b"]}'], 'has the label {"start": 1'),
        (["['a', 'b']", "['a', 'b"], r"has the label \['a', 'b,"),
        ([[0, 1, 1], [1, 0, 0, 1]], "some rows have 3 of them and others 4"),
    ],
)
def test_what_would_be_misread_is_refused(labels, message):
    with pytest.raises(InputError, match=message):
        converted(labels)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"])), min_size=1, max_size=4))
def test_any_list_comes_back_from_python_and_json(labels):
    for cell in (repr(labels), repr(tuple(labels)), json.dumps(labels), json.dumps({"choices": labels})):
        assert parse_cell(cell).items == labels


@pytest.mark.slow_on_spark
def test_exported_lists_train_and_score(swmd, locally, tmp_path, sky):
    texts = ["sun", "sun sun", "hail", "hail hail"]
    with (tmp_path / "cells.csv").open("w", newline="") as file:
        cells = ["[1, 1, 0]", "[1 1 0]", "[0, 0, 1]", "[0.0, 0.0, 1.0]"]
        csv.writer(file).writerows([("text", "label"), *zip(texts, cells, strict=True)])
    model = swmd("train", input=tmp_path / "cells.csv", vectors=sky, method="wmd", k=1, **RAW)
    assert model.summary["classes"] == [0, 1, 2]
    lists = write_parquet(tmp_path / "lists.parquet", text=["moon", "hail hail hail sun"], label=[[0, 1], [2]])
    scores = locally("evaluate", model=model.folder, input=lists, output=tmp_path / "scores")
    assert scores.summary["metrics"]["micro_f1"] == 1


@pytest.mark.parametrize("method", ["swmd", "blend", "sparse"])
def test_one_tag_is_present_or_not(locally, tmp_path, sky, method):
    texts = [" ".join([word] * count) for word in ("sun", "hail") for count in range(1, 21)]
    labels = [["hot"]] * 20 + [[]] * 20
    rows = write_parquet(tmp_path / "rows.parquet", id=range(40), text=texts, label=labels)
    if method == "sparse":
        model = locally("train-sparse", input=rows, l1=0, l2=0.1, group_strength=0.01)
    else:
        model = locally("train", input=rows, vectors=sky, method=method, steps=1, **RAW)
    predictions = locally("predict", model=model.folder, input=rows).rows("predictions", "id", "prediction")
    assert [prediction for _, prediction in predictions] == labels


def test_a_tag_that_every_row_has_is_refused(locally, tmp_path):
    rows = write_parquet(tmp_path / "rows.parquet", text=["sun", "hail"], label=[["hot"], ["hot"]])
    assert "only the class 'hot'" in locally.refusal("train-sparse", input=rows)


def test_the_labels_of_an_estimator():
    flags = [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
    for y in (flags, np.array(flags), np.array(flags, bool).tolist(), list(map(str, flags))):
        kind, labels = as_labels(y, 3)
        assert (kind, labels.to_pylist()) == (np.int64, BY_POSITION)
    assert as_labels(["['a', 'b']", "a"], 2)[1].to_pylist() == [["a", "b"], ["a"]]
    assert as_labels([1.0, 2.0], 2)[1].to_pylist() == [1, 2]
    for y in ([0.5, 2.0], [[0.5], [1.0, 0.0]]):
        with pytest.raises(InputError, match="Unknown label type: continuous"):
            as_labels(y, 2)
