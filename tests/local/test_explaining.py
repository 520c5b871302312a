import numpy as np
import pytest
from scipy.special import expit

from swmd_spark import InputError
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from tests.browser import MARKUP, opened
from tests.toy import RAW, SKY, write_vectors


@pytest.fixture
def sky(tmp_path):
    vectors = write_vectors(tmp_path / "sky.vec", SKY | {"<i>": (1, 1)})
    return SupervisedWMD(method="wmd", k=2, vectors=vectors, **RAW).fit(
        ["sun", "moon", "star", "hail"], [MARKUP, "b", "b", MARKUP]
    )


@pytest.fixture
def reviews():
    model = GroupLassoClassifier(groups="none", features="counts", l1=0, l2=1)
    return model.fit(["good fine", "bad poor", "good", "bad"], [MARKUP, "no", MARKUP, "no"])


def test_a_pair_is_explained_by_its_flows(sky):
    pair = sky.explain_pair("sun sun sun moon", "moon star")
    flows = {(left, right): (mass, cost) for left, right, mass, cost in pair.flows.to_numpy()}
    assert pair.distance == sky.distance("sun sun sun moon", "moon star") == 6.25
    assert sum(mass * cost for mass, cost in flows.values()) == 6.25
    assert pair.flows.groupby("left_word")["mass"].sum().to_dict() == {"moon": 0.25, "sun": 0.75}
    with pytest.raises(InputError, match="no known word"):
        sky.explain_pair("sun", "unheard")


def test_a_document_is_explained_by_its_voters(sky):
    explained = sky.explain("rain")
    near = [(each.id, each.label, each.words) for each in explained.neighbors]
    assert near == [(1, "b", ["moon"]), (0, MARKUP, ["sun"]), (2, "b", ["star"])]
    assert [each.pair.distance for each in explained.neighbors] == pytest.approx(np.sqrt([10, 25, 45]))
    assert [each.vote for each in explained.neighbors] == pytest.approx([*sky.predict_proba(["rain"])[0, ::-1], 0])
    assert (explained.prediction, explained.confidence) == ("b", pytest.approx(explained.neighbors[0].vote))


def test_a_sparse_model_explains_sentences_and_words(reviews):
    explained = reviews.explain("Good, good and fine. A bad end.")
    confidence = reviews.predict_proba(["Good, good and fine. A bad end."])[0, 0]
    assert (explained.prediction, explained.confidence) == (MARKUP, confidence)
    weights = dict(zip(reviews.words_, -reviews.coef_[0], strict=True))
    margins = np.array([2 * weights["good"] + weights["fine"], weights["bad"]])  # of each sentence
    whole = expit(margins.sum() - reviews.intercept_[0])
    assert explained.sentences["ratio"].tolist() == pytest.approx(whole / expit(margins[::-1] - reviews.intercept_[0]))
    assert explained.contributions["word"].tolist() == ["good", "fine", "bad"]
    assert explained.contributions["contribution"].tolist() == [2 * weights["good"], weights["fine"], weights["bad"]]


@pytest.mark.filterwarnings("ignore:.*no known word")
def test_a_notebook_draws_them_and_markup_stays_text(sky, reviews, browser, tmp_path):
    cells = [
        sky.explain_pair(["<i>", "sun"], ["sun", "moon"]),
        sky.explain("sun"),
        reviews.explain(f"Good {MARKUP}. {'So bad, and so good. ' * 2000}"),
        reviews.explain(""),
    ]
    (tmp_path / "cells.html").write_text("<meta charset=utf-8>" + "".join(cell._repr_html_() for cell in cells))
    with opened(tmp_path / "cells.html", browser) as page:
        pair, voted, shaded, _ = page.locator(".swmd").all()
        assert sorted(pair.locator("text").all_text_contents()) == ["<i>", "moon", "sun", "sun"]
        assert voted.locator(".flows").count() == 3
        assert f"Predicted {MARKUP}" in voted.inner_text()
        assert MARKUP in shaded.locator(".text").inner_text()
        assert shaded.locator(".text").inner_text().endswith("more]")
