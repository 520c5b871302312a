"""A label that trains also scores, however each file spells it."""

import datetime
import math
from decimal import Decimal

import pyarrow as pa
import pytest

from swmd_spark.documents.classes import as_class
from tests.commands import write_parquet
from tests.toy import RAW

TEXTS = ["sun", "sun sun", "hail", "hail hail"]
TEST_TEXTS = ["sun sun sun", "sun moon", "hail hail hail", "hail hail hail sun"]


def labelled(path, one, other, texts=TEXTS):
    if path.suffix == ".csv":
        path.write_text("text,label\n" + "".join(map("{},{}\n".format, texts, [one, one, other, other])))
        return path
    return write_parquet(path, text=texts, label=pa.array([one, one, other, other]))


def trained(swmd, source, sky):
    return swmd("train", input=source, vectors=sky, method="wmd", k=1, **RAW)


def test_numbers_are_one_class_however_they_are_spelt(locally, tmp_path, sky):
    model = trained(locally, labelled(tmp_path / "a.csv", "0.0", "1.0"), sky).folder
    for name, labels in {"b.csv": ("0", "1"), "b.parquet": (0, 1), "c.parquet": (False, True)}.items():
        result = locally("evaluate", model=model, input=labelled(tmp_path / name, *labels, TEST_TEXTS)).summary
        assert (result["metrics"]["error"], result["metrics"]["unseen_labels"]) == (0, [])


@pytest.mark.parametrize("labels", [("1", "1.0"), ("Sea", "sea"), ("é", "e\u0301")])
def test_two_spellings_in_one_training_set_bring_a_warning(locally, tmp_path, sky, labels):
    warnings = trained(locally, labelled(tmp_path / "a.csv", *labels), sky).summary["warnings"]
    assert any("are taken as two classes" in warning for warning in warnings)


@pytest.mark.parametrize(
    "labels",
    [
        ("nan", "inf"),
        ("1", "1.0"),
        (-0.0, 0.1),
        (2**62, 2**62 + 1),
        (False, True),
        (b"a", b"\xff"),
        (Decimal("0.10"), Decimal("2.00")),
        (datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)),
        (datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC), datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)),
    ],
    ids=str,
)
def test_every_label_that_trains_also_scores(locally, tmp_path, sky, labels):
    model = trained(locally, labelled(tmp_path / "a.parquet", *labels), sky).folder
    rows = labelled(tmp_path / "b.parquet", *labels, TEST_TEXTS)
    metrics = locally("evaluate", model=model, input=rows).summary["metrics"]
    assert (metrics["error"], len(metrics["per_class"])) == (0, 2)


def test_an_infinite_label_is_no_label(locally, tmp_path, sky):
    source = write_parquet(tmp_path / "a.parquet", text=TEXTS, label=[0, math.inf, 1, math.nan])
    assert trained(locally, source, sky).rows("rejects", "reason") == [("no_label",)] * 2


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [
        ("1.00", ["1", "1.0"], "1.00"),
        (1, ["1.0", "1"], "1"),
        (str(2**62 + 1), [2**62, 2**62 + 1], 2**62 + 1),
        (str(2**62 + 2), [2**62, 2**62 + 1], str(2**62 + 2)),
        ("1_0", [10, 11], "1_0"),
        (" e\u0301 ", ["a", "é"], "é"),
    ],
)
def test_a_label_is_a_class_only_if_it_means_exactly_one(label, classes, expected):
    assert as_class(label, classes) == expected
