"""Two reports are shared by the tests: one for each kind of model, on documents and labels full of markup."""

import html
import json
import re
from xml.etree import ElementTree

import matplotlib.image
import pytest
from sklearn.metrics import f1_score

from swmd_spark.app import cli
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from tests.browser import MARKUP, opened
from tests.commands import Result, flags, write_parquet
from tests.toy import topic_documents

pytestmark = pytest.mark.filterwarnings("ignore:Vector coverage")

NAMES = {"art": "<b>art</b> $1$ 艺术", "law": "</script><img src=x>", "sea": '_sea & "sky"'}
MISLABELLED, MISTAKE, CHOSEN, EMPTY = 3, 1000, 1001, 1002


def marked_up(count, seed, first):
    """Return documents with whole numbers for ids."""
    frame = topic_documents(count, seed).to_pandas()
    return frame.assign(id=frame.index + first, text=frame.text + f". {MARKUP}", label=frame.label.map(NAMES))


TRAIN, TEST = marked_up(90, 0, 0), marked_up(30, 1, MISTAKE)
TRAIN.loc[MISLABELLED, ["text", "label"]] = "art1 art2 art3 art4 art5 art6", NAMES["sea"]
TEST.loc[0, ["text", "label"]] = f"law1 law2 law3. Law4 law5! {MARKUP}", NAMES["art"]
TEST.loc[2, "text"] = ""


def report_on(estimator, folder, **options):
    estimator.save(folder / "model")
    test = write_parquet(folder / "test.parquet", **TEST)
    assert cli.run(["report", *flags(model=folder / "model", input=test, output=folder / "out", **options)]) == 0
    return Result(0, "", "", folder / "out")


@pytest.fixture(scope="module")
def learned(vectors):
    return SupervisedWMD(vectors=vectors, method="swmd", steps=5, patience=0, temperature=3, k=2).fit(
        TRAIN.text, TRAIN.label
    )


@pytest.fixture(scope="module")
def sparse():
    groups = [["art1", "art2"], ["script", "alert"]]
    return GroupLassoClassifier(groups="sentence", word_groups=groups, l1=0.05).fit(TRAIN.text, TRAIN.label)


@pytest.fixture(scope="module")
def distance_report(learned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distance")
    texts = write_parquet(folder / "train.parquet", **TRAIN)
    return report_on(learned, folder, show=[CHOSEN], training_input=texts)


@pytest.fixture(scope="module")
def sparse_report(sparse, tmp_path_factory):
    return report_on(sparse, tmp_path_factory.mktemp("sparse"))


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("kind", ["distance", "sparse"])
def test_the_page_draws_its_figures_offline_and_markup_stays_text(request, browser, kind, width):
    with opened(request.getfixturevalue(f"{kind}_report").folder / "report.html", browser, width) as page:
        pictures = page.locator("svg.picture:visible")
        assert pictures.count() >= 5
        for picture in pictures.all():
            assert min(picture.bounding_box()[side] for side in ("width", "height")) > 80
            assert picture.locator("text, use").count() > 3
        for name in NAMES.values():
            assert name in page.inner_text("#scores table")
            assert name in page.locator("#scores svg text").all_text_contents()
        assert MARKUP in page.inner_text("#decisions")
        assert page.locator("script:not([type])").count() == 1


@pytest.mark.parametrize(("kind", "names"), [("distance", "maps training words"), ("sparse", "objective sparse-words")])
def test_the_main_figures_are_image_files_too(request, kind, names):
    folder = request.getfixturevalue(f"{kind}_report").folder / "figures"
    for name in ["confusion", "acceptance", "calibration", *names.split()]:
        assert matplotlib.image.imread(folder / f"{name}.png")[..., :3].std() > 0.02
        assert ElementTree.parse(folder / f"{name}.svg").getroot().tag.endswith("svg")


def test_scores_are_those_of_the_model_and_a_rejected_row_is_an_error(distance_report, learned, browser):
    predicted = [learned.predict([text])[0] if text else "rejected" for text in TEST.text]
    metrics, error = distance_report.summary["metrics"], (TEST.label != predicted).mean()
    assert metrics["error"] == pytest.approx(error)
    assert metrics["macro_f1"] == pytest.approx(
        f1_score(TEST.label, predicted, labels=learned.classes_, average="macro")
    )
    assert distance_report.rows("rejects", "id", "reason") == [(EMPTY, "empty")]
    with opened(distance_report.folder / "report.html", browser) as page:
        assert page.locator(".tiles b").all_inner_texts()[::3] == [f"{error:.1%}", "1"]
        assert f"{EMPTY}\tempty" in page.inner_text("#data")
        assert "sample" not in page.inner_text("header")


def test_pointing_at_a_map_shows_the_text_and_a_legend_picks_a_class(distance_report, browser):
    with opened(distance_report.folder / "report.html", browser) as page:
        assert page.locator("#maps figcaption b").all_inner_texts() == ["Plain WMD", "Learned distance"]
        page.locator(".map").last.scroll_into_view_if_needed()
        mark = page.locator(".map").last.locator("[data-class='0'] use").first.bounding_box()
        page.mouse.move(mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2)
        assert page.locator("#tip > *").all_inner_texts() == [NAMES["law"], *TEST.loc[1, ["id", "text"]].map(str)]
        assert page.locator(".ring:visible").count() == 2
        page.locator("#maps .legend button").first.click()
        assert page.locator("#maps .dimmed use").count() == 2 * 19


def test_examples_show_flows_to_neighbours_and_their_texts(distance_report, learned, browser):
    with opened(distance_report.folder / "report.html", browser) as page:
        chosen = page.locator(".example").first
        distances, ids = learned.kneighbors([TEST.text[1]], k=3)
        assert str(CHOSEN) in chosen.locator("summary").inner_text()
        for card, distance, row in zip(chosen.locator(".neighbors > div").all(), distances[0], ids[0], strict=True):
            assert f"Distance {distance:.3g}," in card.inner_text()
            assert card.locator(".excerpt").inner_text() == TRAIN.text[row]
            assert card.locator(".flows path").count() >= 5
        assert page.locator(".example summary", has_text=str(MISTAKE)).count() == 1


def test_the_cloud_and_its_table_have_the_same_words(distance_report, browser):
    with opened(distance_report.folder / "report.html", browser) as page:
        page.click("#words summary")
        listed = page.locator("#words td:first-child").all_inner_texts()
        assert [text[1:] for text in page.locator("#words .wide text").all_text_contents()] == listed
    assert set(listed) >= set(distance_report.table("class_words")["word"].to_pylist())


def test_a_distances_words_are_those_that_part_a_class_from_the_rest(distance_report):
    for topic, label in NAMES.items():
        own = [row for row in distance_report.table("class_words").to_pylist() if row["label"] == label]
        assert {row["word"][:3] for row in own[:5]} == {topic}
        has_word = TRAIN.text.str.contains(rf"\b{own[0]['word']}\b")
        assert own[0]["in_class"] == pytest.approx(has_word[TRAIN.label == label].mean())
        assert own[0]["elsewhere"] == pytest.approx(has_word[TRAIN.label != label].mean())


@pytest.mark.filterwarnings("ignore:No row is accepted")
def test_acceptance_and_calibration_are_those_of_the_estimator(distance_report, learned):
    with pytest.warns(UserWarning, match="no known word"):
        frames = [learned.predict_frame(TEST.text, max_error=rate) for rate in (0.01, 0.02, 0.05, 0.1)]
    wrong, used = frames[0].prediction != TEST.label, frames[0][frames[0].reason.isna()]
    section = (distance_report.folder / "report.html").read_text().partition('id="trust"')[2].partition("</section>")[0]
    rows = list(map(list, re.findall(r'<td class="number">(.*)<td class="number">(.*)</tr>', section)))
    assert rows == [
        [f"{own.accepted.mean():.1%}", f"{wrong[own.accepted].mean():.1%}" * own.accepted.any().item()]
        for own in frames
    ]
    assert f"differ by {100 * abs(used.confidence.mean() - 1 + wrong[used.index].mean()):.1f} points" in section
    assert TEST.text[used.sort_values(["novelty", "confidence"], ascending=[False, True]).index[0]] in html.unescape(
        section
    )


def test_a_wrong_training_label_is_found(distance_report):
    found = distance_report.table("label_errors").to_pandas()
    assert found.label_probability.notna().all()
    assert found.label_probability.is_monotonic_increasing
    assert found.set_index("id").loc[MISLABELLED, ["label", "suggested_label"]].tolist() == [NAMES["sea"], NAMES["art"]]
    assert TRAIN.text[MISLABELLED] in (distance_report.folder / "report.html").read_text().partition('id="label-e')[2]


def test_a_sparse_report_shades_sentences_and_lists_words_groups_and_the_path(sparse_report, sparse, browser):
    with opened(sparse_report.folder / "report.html", browser) as page:
        shaded = page.locator(".example", has_text=str(MISTAKE)).locator(".text > span")
        ratios = sparse.explain(TEST.text[0]).sentences["ratio"]
        assert [span.get_attribute("title") for span in shaded.all()] == [f"ratio {each:.4g}" for each in ratios]
        tops = page.locator(".classes > div > :nth-child(2) > :first-child").all_inner_texts()
        assert tops == [row["word"] for row in sparse_report.table("class_words").to_pylist() if row["rank"] == 1]
        kept, dropped, strongest, weightless = page.locator(".groups ul").all_inner_texts()
        assert ("filler" in strongest, weightless) == (True, MARKUP)
        assert (set(kept.split(", ")), set(dropped.split(", "))) == ({"art1", "art2"}, {"script", "alert"})
        assert page.locator("#training tr").count() == 1 + len(sparse.summary_["tuning"]["path"])
        assert page.locator("#training svg").count() == 3


@pytest.mark.slow
def test_a_large_input_is_sampled_and_every_row_is_still_counted(swmd, vectors, tmp_path):
    """The model is plain WMD with whole numbers for classes, and the input is CSV, whose labels are text."""
    texts, labels = (
        [f"{name}1 {name}2 {name}{row}" for name in NAMES for row in range(20)],
        [7] * 20 + [8] * 20 + [9] * 20,
    )
    labels[5] = 9
    SupervisedWMD(vectors=vectors, method="wmd", k=3).fit(texts, labels).save(tmp_path / "model")
    rows = [f"{row},{'' if row % 10 == 0 else 'law1 law2 law3 law3'},8" for row in range(100)]
    (tmp_path / "test.csv").write_text("\n".join(["id,text,label", *rows, "100,art1 art2,8"]))

    result = swmd("report", model=tmp_path / "model", input=tmp_path / "test.csv", sample=20, show=[100])

    summary, page = result.summary, (result.folder / "report.html").read_text()
    assert (summary["sample"], summary["metrics"]["rows"]) == ({"rows": 20, "of": 101}, 20)
    assert summary["metrics"]["errors"] == summary["metrics"]["rejected_as_errors"]
    assert (summary["counts"]["read"], len(result.table("rejects"))) == (101, 10)
    assert "random sample:</b> 20 of 101 rows" in page
    assert "random 20 of the 101 rows" in result.out
    assert page.count('class="example"') == 1  # the chosen row
    assert result.rows("label_errors", "id", "suggested_label", "agreeing") == [(5, 7, 5)]
    assert "<b>1</b> of 60 training documents" in page
    assert "Words:</span> art1, art2, art5" in page  # and not the text of the input's own row 5


@pytest.mark.slow_on_spark
def test_a_blend_is_explained_and_reported_by_whichever_parts_know_a_word(swmd, blend, browser, tmp_path):
    """`seanew` has a vector, and is in no training row."""
    documents = write_parquet(tmp_path / "d.parquet", id=["both", "vote"], text=["Art1 art2. Law3.", "seanew"])

    explained = swmd("explain", model=blend, input=documents)
    reported = swmd("report", model=blend, input=documents, show=["both", "vote"])

    assert {row[0] for row in explained.rows("flows", "left_id")} == {"both", "vote"}
    assert {row[0] for row in explained.rows("contributions", "id")} == {"both"}
    assert explained.rows("sentences", "id", "ratio")[2:] == [("vote", 1)]
    with opened(reported.folder / "report.html", browser) as page:
        both, vote = page.locator(".example").all()
        assert [each.locator(".flows").count() for each in (both, vote)] == [3, 3]
        assert [each.locator(".word-bar").count() for each in (both, vote)] == [3, 0]
        facts = json.loads((blend / "summary.json").read_text())["blend"]
        assert f"The vote\t{facts['vote_weight']:.3g}\t{facts['held_out_errors']['vote']:.1%}" in page.inner_text(
            "#training"
        )


@pytest.mark.slow_on_spark
def test_tokens_without_labels_are_reported_without_scores(swmd, sparse_model, tmp_path):
    documents = write_parquet(tmp_path / "d.parquet", tokens=[["art1", ".", None, "Then", "sea2"]])
    result = swmd("report", model=sparse_model, input=documents, tokens_column="tokens")
    assert "metrics" not in result.summary
    assert "No row has a label" in (result.folder / "report.html").read_text()


def test_scores_of_all_rows_come_from_an_evaluation_of_the_same_model_and_input(locally, sparse_model, model, test_set):
    scores = locally("evaluate", model=sparse_model, input=test_set)
    given = {"model": sparse_model, "input": test_set, "scores": scores.folder}

    result = locally("report", sample=5, **given)

    assert result.summary["metrics"] == scores.summary["metrics"]
    assert "The scores are of all rows" in (result.folder / "report.html").read_text()
    assert "another --where" in locally.refusal("report", **given, where="label = 'art'")
    assert "another model" in locally.refusal("report", **given | {"model": model})
    assert "not an output of `swmd evaluate`" in locally.refusal("report", **given | {"scores": result.folder})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"show": ["nobody"]}, "no row with that id"),
        ({"show": [EMPTY]}, "rejected as empty"),
        ({"where": f"id = {EMPTY}"}, "nothing to report on"),
        ({"show": list(range(51))}, "at most 50"),
    ],
)
def test_refusals(locally, sparse_model, tmp_path, options, message):
    documents = write_parquet(tmp_path / "d.parquet", **TEST)
    assert message in locally.refusal("report", model=sparse_model, input=documents, **options)
