"""`train --feature-columns`: tickets whose text gives the topic, and whose features say whether it is urgent."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from swmd_spark import local
from swmd_spark.app import cli
from swmd_spark.errors import InputError
from tests.commands import flags
from tests.toy import topic_documents

FEATURES = "amount,plan,opened"


def tickets(count, seed=0):
    """A ticket is urgent if its amount is very low or very high, if its plan is gold, or if it came on a Sunday."""
    random = np.random.default_rng(seed)
    frame = topic_documents(count, seed).to_pandas()[["text", "label"]]
    frame["id"] = range(count)
    frame["amount"] = random.integers(0, 3000, count) + random.choice([0, 0.5], count)
    frame["plan"] = random.choice(["gold", "silver", "free", "7", "8", "9"], count)
    frame["opened"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 300, count), "D")
    is_urgent = ~frame["amount"].between(400, 2600) | (frame["plan"] == "gold") | (frame["opened"].dt.dayofweek == 6)
    return frame.assign(label=frame["label"] + np.where(is_urgent, "-urgent", ""))


def saved(frame, path):
    frame.to_parquet(path)
    return path


def probabilities(result):
    return np.array([[value for _, value in row] for _, row in result.rows("predictions", "id", "probabilities")])


def train(folder, vectors, frame, **options):
    options = {"feature_columns": FEATURES, "steps": 0, "engine": "local"} | options
    source = saved(frame, folder.with_suffix(".parquet"))
    assert cli.run(["train", *flags(input=source, vectors=vectors, output=folder, **options)]) == 0
    return folder


@pytest.fixture(scope="module")
def featured(data, vectors):
    return train(data / "featured", vectors, tickets(900))


@pytest.fixture(scope="module")
def estimator(featured):
    return local.SupervisedWMD.load(featured)


def test_both_stages_use_the_features_as_well_as_scikit_learn_does(locally, tmp_path, featured):
    known, new = (frame.assign(day=frame["opened"].dt.dayofweek) for frame in (tickets(900), tickets(300, 1)))
    columns = (TfidfVectorizer(), "text"), (SplineTransformer(12), ["amount"]), (OneHotEncoder(), ["plan", "day"])
    peer = make_pipeline(make_column_transformer(*columns), LogisticRegression(C=30, max_iter=500))
    peer_error = 1 - peer.fit(known, known["label"]).score(new, new["label"])

    result = locally("evaluate", model=featured, input=saved(new, tmp_path / "new.parquet"))
    assert result.summary["metrics"]["error"] <= min(peer_error + 0.015, 0.03)
    answers = result.table("predictions").to_pandas()
    quick = answers[answers["stage"] == "quick"]
    assert quick["prediction"].str.endswith("-urgent").sum() > 30
    assert (quick["prediction"] != quick["label"]).mean() <= 0.02


@pytest.mark.filterwarnings("ignore:Training found nothing")
def test_a_table_gives_one_model_however_it_was_saved(locally, tmp_path, vectors):
    frame = tickets(120).assign(id=lambda own: "t" + own["id"].astype(str))
    frame.loc[::9, "amount"] = np.nan
    typed = frame.assign(
        amount=frame["amount"].map("${:,.2f}".format).replace("$nan", "n/a"),
        plan=frame["plan"].str.upper().replace({"7": "7.0", "8": " 008"}),
        opened=frame["opened"].dt.strftime("%m/%d/%Y"),
    )
    typed.to_csv(tmp_path / "typed.csv", index=False)
    frame.to_excel(tmp_path / "sheet.xlsx", index=False)
    frame.to_json(tmp_path / "lines.jsonl", orient="records", lines=True, date_format="iso")
    parquet = saved(frame.astype({"amount": "float32"}).fillna({"amount": np.inf}), tmp_path / "clean.parquet")
    options = {"feature_columns": FEATURES, "vectors": vectors, "steps": 0}
    model = locally("train", input=parquet, **options)
    assert model.summary["features"]["columns"] == {"amount": "number", "plan": "category", "opened": "date"}
    expected = probabilities(locally("predict", model=model.folder, input=parquet))
    for name in ("typed.csv", "sheet.xlsx", "lines.jsonl"):
        assert probabilities(locally("predict", model=model.folder, input=tmp_path / name)) == pytest.approx(expected)

    from_csv = locally("train", input=tmp_path / "typed.csv", **options)
    assert from_csv.table("feature_weights") == model.table("feature_weights")
    ambiguous = tmp_path / "ambiguous.csv"
    ambiguous.write_text("text,amount,plan,opened\nrain,5,free,03/01/2026\n")
    assert "day or the month" in locally.refusal("predict", model=model.folder, input=ambiguous)
    remembered = locally("explain", model=from_csv.folder, input=ambiguous)
    assert ("opened", "2026-03-01") in remembered.rows("feature_contributions", "feature", "value")


def test_odd_values_get_answers_that_do_not_depend_on_their_batch(estimator):
    text = tickets(1)["text"][0]
    cells = [(1500, "free"), (None, None), (np.inf, "platinum"), (1e300, "free"), (2999.5, "free"), (1500, 7.0)]
    frame = pd.DataFrame([(text, *own, None) for own in cells], columns=["text", "amount", "plan", "opened"])
    together = estimator.predict_proba(frame)
    alone = [estimator.predict_proba(frame[at : at + 1].infer_objects())[0] for at in range(len(frame))]
    assert together == pytest.approx(np.array(alone))
    assert together[1] == pytest.approx(together[2])
    assert together[3] == pytest.approx(together[4], abs=0.01)
    assert estimator.predict(frame)[3].endswith("-urgent")
    without_text = estimator.predict_proba(frame.assign(text=None).iloc[[0, 2]])
    urgency = without_text[:, np.char.endswith(estimator.classes_.astype(str), "-urgent")].sum(axis=1)
    assert urgency[0] == pytest.approx(1 / 7, abs=0.08)  # the chance of a Sunday
    assert urgency[1] == pytest.approx(1 - 22 / 30 * 5 / 6 * 6 / 7, abs=0.1)


def test_a_row_with_features_and_no_text_is_learned_from_and_answered(swmd, tmp_path, vectors):
    frame = tickets(160).assign(label=lambda own: np.where(own["plan"] == "gold", "urgent", "plain"))
    frame.loc[60:, "text"] = None
    frame.loc[159, "plan"] = None
    frame.loc[158, "id"] = None
    source = saved(frame, tmp_path / "sparse.parquet")
    trained = swmd("train", input=source, vectors=vectors, feature_columns="plan", steps=0)
    assert trained.rows("rejects", "id", "reason") == [(None, "no_id"), (159, "empty")]
    assert trained.summary["counts"]["used"] == 158
    result = swmd("explain", model=trained.folder, input=source)
    assert result.rows("rejects", "id", "reason") == [(None, "no_id"), (159, "empty")]
    assert all(label == prediction for label, prediction in result.rows("predictions", "label", "prediction"))


def test_ids_and_noise_change_no_answer(vectors):
    """The file is sorted by label, so a row's number would tell the label of every held-out row."""
    frame = topic_documents(90).to_pandas().sort_values("label")
    noise = np.random.default_rng(0).normal(size=90)
    frame = frame.assign(row=range(90), ticket_id=np.arange(90) * 977, code=[f"c{at}" for at in range(90)], noise=noise)
    plain = local.SupervisedWMD(vectors=vectors, steps=0, text_column="text").fit(frame, frame["label"])
    useless = local.SupervisedWMD(vectors=vectors, steps=0, feature_columns=["row", "ticket_id", "code", "noise"])
    with pytest.warns(UserWarning, match="nothing about the label.*'row', 'ticket_id', 'code', 'noise'"):
        useless.fit(frame, frame["label"])
    assert useless.predict_proba(frame) == pytest.approx(plain.predict_proba(frame))


def test_rows_with_one_text_and_other_features_are_not_copies(locally, tmp_path, vectors):
    """With three texts in all, folds by text would hold out whole topics, and the text would seem useless."""
    known, new = tickets(300), tickets(60, 1)
    texts = known.groupby(known["label"].str.removesuffix("-urgent"))["text"].first()
    known, new = (own.assign(text=own["label"].str.removesuffix("-urgent").map(texts)) for own in (known, new))
    model = train(tmp_path / "model", vectors, known.drop(columns="id"))
    both = saved(pd.concat([new, known[:7]]).drop(columns="id"), tmp_path / "both.parquet")
    metrics = locally("evaluate", model=model, input=both).summary["metrics"]
    assert (metrics["rows"], metrics["training_rows"]["rows"]) == (60, 7)
    assert metrics["error"] <= 0.1


def test_explanations_name_the_feature_that_decided(locally, tmp_path, featured, estimator):
    frame = tickets(2).assign(amount=[2950, 1500], plan=["free", "gold"], opened=pd.Timestamp("2026-03-03"))
    source = saved(frame, tmp_path / "two.parquet")
    table = locally("explain", model=featured, input=source).table("feature_contributions").to_pandas()
    firsts = table.groupby("id").first()
    assert firsts[["feature", "value"]].to_numpy().tolist() == [["amount", "2950"], ["plan", "gold"]]
    assert (firsts["contribution"] > 1).all()
    explanation = estimator.explain(frame.iloc[1])
    pd.testing.assert_frame_equal(
        explanation.features, table[table["id"] == 1].drop(columns="id").reset_index(drop=True)
    )
    assert "plan: gold" in explanation._repr_html_()


@pytest.mark.slow
def test_a_report_shows_features_and_counts_rows_that_have_only_those(locally, tmp_path, featured):
    frame = tickets(40, 1).assign(plan="<b>gold")
    frame.loc[20:, "text"] = None
    result = locally("report", model=featured, input=saved(frame, tmp_path / "new.parquet"), sample=10)
    assert result.summary["counts"]["used"] == 40
    page = (result.folder / "report.html").read_text()
    assert "Features for" in page
    assert "<b>gold" not in page


def test_promotion_reads_the_columns_of_each_model(locally, tmp_path, vectors, featured):
    serving = train(
        tmp_path / "serving", vectors, tickets(100).rename(columns={"plan": "tier"}), feature_columns="tier"
    )
    new = tickets(80, 1)
    assert "no column 'tier'" in locally.refusal(
        "promote", model=featured, input=saved(new, tmp_path / "new.parquet"), output=serving, overwrite=True
    )
    source = saved(new.assign(tier=new["plan"]), tmp_path / "both.parquet")
    promotion = locally("promote", model=featured, input=source, output=serving, overwrite=True).summary["promotion"]
    assert promotion["candidate_error"] < 0.1 < promotion["previous_error"]


def test_several_labels_a_row(vectors):
    frame = tickets(150)
    labels = [label.split("-") for label in frame["label"].str.removesuffix("-urgent")]
    labels = [own + ["gold"] * (plan == "gold") for own, plan in zip(labels, frame["plan"], strict=True)]
    model = local.SupervisedWMD(vectors=vectors, steps=0, feature_columns="plan").fit(frame, labels)
    new = tickets(40, 1)
    assert ["gold" in own for own in model.predict(new)] == (new["plan"] == "gold").tolist()


def test_refusals(locally, tmp_path, vectors, featured, estimator):
    frame = tickets(20).assign(copy=lambda own: own["label"], tags=[["a"]] * 20)
    options = {"input": saved(frame, tmp_path / "in.parquet"), "vectors": vectors}
    for column, words in {
        "Label": "label itself",
        "copy": "label itself",
        "tags": "not single",
        "plam": "plan",
    }.items():
        assert words in locally.refusal("train", feature_columns=column, **options)
    assert "only in a blend" in locally.refusal("train", feature_columns="plan", method="swmd", **options)
    lacking = saved(frame.drop(columns="plan"), tmp_path / "lacking.parquet")
    assert "no column 'plan'" in locally.refusal("predict", model=featured, input=lacking)
    with pytest.raises(InputError, match="DataFrame that has the text and the feature columns amount, plan, opened"):
        estimator.predict(frame["text"])
    with pytest.raises(InputError, match="had numbers in training, but 20 of its 20"):
        estimator.predict(frame.assign(amount="high"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Training found nothing")
@pytest.mark.parametrize("fits_in_tasks", [True, False])
def test_spark_ml_answers_as_the_local_estimator_does(spark, monkeypatch, featured, estimator, vectors, fits_in_tasks):
    from swmd_spark import SupervisedWMD, SupervisedWMDModel
    from swmd_spark.ml import functions

    monkeypatch.setattr(functions, "fits_in_tasks", lambda *_: fits_in_tasks)
    frame = tickets(80, 1).assign(opened=lambda own: own["opened"].dt.tz_localize("UTC"))
    frame.loc[:9, "text"] = frame["text"][0]
    frame.loc[10, "text"] = None
    rows = spark.createDataFrame(frame)
    model = SupervisedWMDModel.load(str(featured))
    assert model.getFeatureCols() == FEATURES.split(",")
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/Denver")
    try:
        answers = model.transform(rows).orderBy("id").select("probability").collect()
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert np.array([row[0] for row in answers]) == pytest.approx(estimator.predict_proba(frame))
    with pytest.raises(InputError, match="no column 'plan'"):
        model.transform(rows.drop("plan"))
    if fits_in_tasks:
        fitted = SupervisedWMD(vectors=str(vectors), steps=0, featureCols=["plan", "amount"]).fit(rows)
        assert fitted.summary["features"]["columns"] == {"plan": "category", "amount": "number"}
