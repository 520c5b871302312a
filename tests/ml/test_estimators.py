import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

from swmd_spark import GroupLassoClassifier, GroupLassoModel, InputError, SupervisedWMD, SupervisedWMDModel, local
from swmd_spark.settings.limits import LONGEST_TEXT
from tests.commands import write_parquet
from tests.toy import SKY, TOPICS, topic_documents, write_vectors

TRAIN, TEST = topic_documents(90), topic_documents(12, seed=1)
TEXTS = [*TEST["text"].to_pylist(), "seanew filler1", "zebra", None]
TOO_LONG = f"repeat('sun ', {LONGEST_TEXT // 4 + 1})"
STRENGTHS = {"l1": 0.01, "l2": 0.1}
pytestmark = pytest.mark.filterwarnings("ignore:.*(no known word|were cut)")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ml")


@pytest.fixture(scope="module")
def sky(session, folder):
    rows = session.createDataFrame(
        [(1, "sun", "hot"), (2, "moon", "cold"), (3, "", "cold")], "id int, text string, label string"
    )
    estimator = SupervisedWMD(method="wmd", vectors=write_vectors(folder / "sky.vec", SKY), noNormalize=True)
    with pytest.warns(UserWarning, match=r"1 rows were left out of training \(1 empty\)|only one training"):
        return estimator.fit(rows)


def scores(session, model):
    """Transform TEXTS, twice over, and check that the rows and their columns are all still there."""
    rows = session.createDataFrame(list(enumerate(TEXTS * 2)), "`row.number` int, text string")
    result = model.transform(rows).orderBy("`row.number`").collect()
    assert [tuple(row[:2]) for row in result] == list(enumerate(TEXTS * 2))
    assert [row.prediction for row in result] == [model.classes[row.probability.toArray().argmax()] for row in result]
    assert [row.rejectReason for row in result[-2:]] == ["no_known_words", "empty"]
    return [row.probability.toArray() for row in result[len(TEXTS) :]]


@pytest.mark.parametrize("method", [pytest.param("swmd", marks=pytest.mark.slow), "blend"])
def test_the_distance_model_is_the_local_one_before_and_after_saving(session, vectors, method, tmp_path):
    options = {"vectors": vectors, "method": method, "steps": 3, "patience": 0, "temperature": 3}
    expected = local.SupervisedWMD(**options).fit(TRAIN["text"].to_pylist(), TRAIN["label"]).predict_proba(TEXTS)
    SupervisedWMD(**options).fit(session.createDataFrame(TRAIN.to_pandas())).save(tmp_path / "model")
    loaded = SupervisedWMDModel.load(tmp_path / "model")
    loaded.write().overwrite().save(tmp_path / "model")
    assert (loaded.getSteps(), loaded.summary["counts"]["used"]) == (3, 90)
    np.testing.assert_allclose(scores(session, loaded), expected, atol=1e-6)
    np.testing.assert_allclose(local.SupervisedWMD.load(tmp_path / "model").predict_proba(TEXTS), expected, atol=1e-6)


def test_the_sparse_model_on_shards_is_the_local_one(session, tmp_path):
    peer = local.GroupLassoClassifier(groups="none", l1=0, l2=3).fit(TRAIN["text"].to_pylist(), TRAIN["label"])
    estimator = GroupLassoClassifier(groups="none", l1=0, l2=3, shards=2, tolerance=1e-4)
    estimator.fit(session.createDataFrame(TRAIN.to_pandas())).save(tmp_path / "model")
    model = GroupLassoModel.load(tmp_path / "model")
    assert model.summary["shards"] == 2
    np.testing.assert_allclose(scores(session, model), peer.predict_proba(TEXTS), atol=0.01)
    assert model.transform(session.sql(f"SELECT {TOO_LONG} AS text")).head().rejectReason == "too_long"


@pytest.mark.parametrize("kind", [SupervisedWMD, GroupLassoClassifier])
@pytest.mark.slow
def test_a_cross_validated_pipeline_survives_saving(session, vectors, kind, tmp_path):
    if kind is SupervisedWMD:
        estimator = SupervisedWMD(vectors=vectors, method="swcd", heldOut=0, textCol="body")
    else:
        estimator = GroupLassoClassifier(groups="none", **STRENGTHS).setTextCol("body")

    grid = ParamGridBuilder().addGrid(estimator.maxWords, [1, 8]).build()
    rows = session.createDataFrame(TRAIN.to_pandas()).selectExpr(
        "upper(text) AS text", f"array_position(array{TOPICS}, label) AS label"
    )
    pipeline = Pipeline(stages=[SQLTransformer(statement="SELECT lower(text) AS body, label FROM __THIS__"), estimator])
    evaluator = MulticlassClassificationEvaluator(metricName="accuracy")
    validator = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=2, seed=1
    )
    validator.fit(rows).save(str(tmp_path / "best"))
    loaded = CrossValidatorModel.load(str(tmp_path / "best"))
    assert loaded.avgMetrics[0] < loaded.avgMetrics[1]
    assert loaded.getEstimator().getStages()[1].getTextCol() == "body"
    assert evaluator.evaluate(loaded.transform(rows)) > 0.9


def test_neighbours_and_distances_have_their_closed_forms(session, sky):
    rows = session.createDataFrame([("a", "star"), ("b", "sun star"), ("c", "zebra")], "id string, text string")
    with pytest.warns(UserWarning, match="1 rows of queries are not in the result, such as the id 'c'"):
        found = sky.neighbors(rows, k=1)
    assert sorted(map(tuple, found.collect())) == [("a", 2, 1, 5, "cold"), ("b", 1, 1, 5, "hot")]
    with pytest.warns(UserWarning, match="not in the result"):
        assert [tuple(row) for row in sky.distances(rows).collect()] == [("a", "b", 5)]
    with pytest.raises(InputError, match="give maxPairs 3"):
        sky.distances(rows, maxPairs=2)
    pairs = session.createDataFrame([("b", "a"), ("a", "a")], "left_id string, right_id string")
    assert sorted(map(tuple, sky.distances(rows, pairs).collect())) == [("a", "a", 0), ("b", "a", 5)]


def test_the_sql_function_looks_up_new_words_on_the_executors(session, sky):
    sky.register("wmd")
    pairs = "VALUES (1, 'Sun', 'star'), (2, 'rain', 'snow'), (3, 'sun', 'zebra'), (4, NULL, 'sun') AS pairs(n, a, b)"
    result = session.sql(f"SELECT wmd(a, b), wmd(array('moon'), b) FROM {pairs} ORDER BY n").collect()
    assert [tuple(row) for row in result] == [(10, 5), (1, pytest.approx(5**0.5)), (None, None), (None, 5)]
    assert session.sql(f"SELECT wmd({TOO_LONG}, 'sun')").head()[0] is None


def test_wrong_calls_are_refused_in_the_params_terms(session, sky):
    with pytest.raises(InputError, match=r"no Param 'textColumn'. Did you mean 'textCol'"):
        SupervisedWMD(textColumn="body")
    with pytest.raises(InputError, match=r"^batchSize must be at least 1"):
        SupervisedWMD().setBatchSize(0)
    with pytest.raises(InputError, match=r"no column 'text'.* with textCol"):
        sky.transform(session.range(1))
    with pytest.raises(InputError, match=r"already has a column 'prediction'. Drop it, or set predictionCol"):
        sky.transform(session.sql("SELECT 'sun' AS text, 1 AS prediction"))
    trees = [(row, "word", row % 2, "(S word)" if row else "(") for row in range(4)]
    with pytest.raises(InputError, match="tree of row 0 is malformed"):
        GroupLassoClassifier(treeCol="tree").fit(session.createDataFrame(trees, ["id", "text", "label", "tree"]))


def test_the_commands_and_the_models_read_each_others_folders(session, locally, sky, tmp_path):
    sky.save(tmp_path / "sky")
    stars = write_parquet(tmp_path / "stars.parquet", id=[1], text=["star"])
    assert locally("predict", model=tmp_path / "sky", input=stars).rows("predictions", "prediction") == [("cold",)]
    trained = locally(
        "train-sparse", input=write_parquet(tmp_path / "t.parquet", **TRAIN.to_pydict()), group_strength=0, **STRENGTHS
    )
    model = GroupLassoModel.load(trained.folder)
    assert model.getL2() == 0.1
    assert np.argmax(scores(session, model)[:12], axis=1).tolist() == [0, 1, 2] * 4
    with pytest.raises(InputError, match="holds no distance model"):
        SupervisedWMDModel.load(trained.folder)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("sun", 0.0), ("hail", 0.5)], "Unknown label type: continuous"),
        ([("sun", 0.0), ("hail", 1.0), *[("", 1.0)] * 3], "3 of the 5 rows of the DataFrame.*raise maxRejected"),
    ],
)
def test_fit_refuses_measurements_and_mostly_unusable_rows(session, rows, message):
    with pytest.raises(InputError, match=message):
        GroupLassoClassifier().fit(session.createDataFrame(rows, "text string, label double"))
