"""A wrong call or bad input gets one plain message and status 2, and no output."""

import pytest

from swmd_spark.app import cli
from swmd_spark.failures import explain_failure
from tests.commands import write_parquet
from tests.toy import RAW


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("train", {"input": "nowhere.csv"}, "nowhere.csv does not exist"),
        ("train", {"text_column": "txt"}, "Did you mean 'text'?"),
        ("train", {"label_column": "class"}, "no column 'class'"),
        ("train", {"id_column": "key"}, "no column 'key'"),
        ("train", {"tokens_column": "text"}, "array of strings"),
        ("train", {"where": "label = 'art'"}, "only the class 'art'"),
        ("train", {"where": "label = 'nothing'"}, "no usable row"),
        ("train", {"where": "lable = 'art'"}, "`lable`"),
        ("train", {"id_column": "label"}, "more than one row with the id 'art'"),
        ("train", {"vectors": "nowhere.vec"}, "no word vectors at nowhere.vec"),
        ("train", {"stop_words": "englsh"}, "englsh is not a file"),
        ("train", {"steps": -1}, "--steps must be at least 0"),
        ("train", {"steps": "many"}, "--steps"),
        ("train", {"method": "best"}, "one of blend"),
        ("train", {"stpes": 1}, "Did you mean '--steps'?"),
        ("train", {"conf": "oops"}, "KEY=VALUE"),
        ("train", {"input": None}, "needs --input"),
        ("distances", {"epsilon": "nan"}, "finite"),
        ("distances", {"model": "m"}, "not both"),
        ("distances", {"text_column": "label"}, "coverage is only 0.0%"),
        ("predict", {"model": "nowhere", "vectors": None}, "does not exist"),
        ("neighbors", {"queries": "q", "input": None}, "either --corpus or --index"),
    ],
)
@pytest.mark.slow_on_spark
def test_refusal(swmd, tmp_path, training_set, vectors, command, options, message):
    given = {"input": training_set, "vectors": vectors, "output": tmp_path / "out"} | options
    assert message in swmd.refusal(command, **given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "table:nowhere"}, "table:nowhere cannot be read"),
        ({"where": "label ="}, "not a valid SQL condition"),
        ({"where": "CAST(label AS INT) = 1"}, "Check the row filter"),
    ],
)
def test_what_only_spark_can_judge(on_spark, locally, training_set, vectors, options, message):
    given = {"input": training_set, "vectors": vectors} | options
    assert message in on_spark.refusal("train", **given | {"engine": "auto"})
    assert "needs Spark. Leave out --engine local" in locally.refusal("train", **given)


def test_an_output_is_replaced_only_on_request_and_only_if_it_is_ours(locally, tmp_path, sky):
    options = {"input": write_parquet(tmp_path / "d.parquet", id=[1, 2], text=["sun", "moon"]), "vectors": sky, **RAW}
    first = locally("distances", **options)
    options["output"] = first.folder
    assert "--overwrite" in locally.refusal("distances", **options)
    assert "would replace the input" in locally.refusal(
        "distances", overwrite=True, pairs=first.folder / "distances", **options
    )
    assert "would replace the input" in locally.refusal(
        "distances", overwrite=True, pairs=tmp_path / "out*/d*", **options
    )
    assert "inside the input" in locally.refusal("distances", input=tmp_path, output=tmp_path / "new")
    (first.folder / "notes.txt").write_text("mine")
    assert "holds notes.txt" in locally.refusal("distances", overwrite=True, **options)
    (first.folder / "notes.txt").unlink()
    write_parquet(tmp_path / "d.parquet", id=[1, 1], text=["sun", "star"])
    assert "the id '1'" in locally.refusal("distances", overwrite=True, **options)
    assert first.rows("distances", "distance") == [(5,)]
    write_parquet(tmp_path / "d.parquet", id=[1, 2], text=["sun", "star"])
    assert locally("distances", overwrite=True, **options).rows("distances", "distance") == [(10,)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.parquet", first.folder.name]


def test_an_output_that_cannot_be_written_is_refused_first(locally, training_set):
    assert "cannot be written" in locally.refusal("train", input="nowhere.csv", output=training_set / "model")


def test_a_flag_beats_the_settings_file_which_beats_the_default(tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        'input = "a"\noutput = "b"\nsteps = 7\nbatch-size = 9\n[conf]\nspark.ui.enabled = false\n', "utf-8-sig"
    )
    _, options = cli.parse(["train", "--config", str(config), "--steps", "3", "--conf", "a=b=c"])
    assert (options.steps, options.batch_size, options.method) == (3, 9, "blend")
    assert options.spark_properties() == {"spark.ui.enabled": "false", "a": "b=c"}


@pytest.mark.parametrize(
    ("content", "message"),
    [("stpes = 1", "Did you mean 'steps'?"), ('steps = "7"', "a whole number"), ("steps =", "not valid TOML")],
)
def test_a_wrong_settings_file(tmp_path, capsys, content, message):
    (tmp_path / "job.toml").write_text(content)
    assert cli.run(["train", "--input", "a", "--output", "b", "--config", str(tmp_path / "job.toml")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", "\r\n"), ("cp1252", "\r"), ("utf-8-sig", "\n")])
def test_a_settings_file_as_an_editor_saves_it(tmp_path, encoding, end):
    (tmp_path / "job.toml").write_bytes(f'# é{end}input = "café"{end}output = "b"{end}'.encode(encoding))
    assert cli.parse(["train", "--config", str(tmp_path / "job.toml")])[1].input == "café"


def test_any_other_failure_is_status_1_with_its_root_cause():
    error = RuntimeError(
        "An error occurred.\n: org.apache.spark.SparkException: aborted\nCaused by: java.io.IOException: Broken"
    )
    assert explain_failure(error) == (1, "java.io.IOException: Broken (--verbose shows more)")
    assert explain_failure(OSError(28, "No space left on device"))[1].startswith("A disk is full")


def test_a_failure_whose_text_was_lost_with_the_jvm_still_has_a_plain_message():
    class LostError(Exception):
        def __str__(self):
            raise ConnectionRefusedError(111, "Connection refused")

    status, message = explain_failure(LostError())
    assert status == 1
    assert message.startswith("Spark stopped")


def test_an_output_may_have_the_name_of_a_stop_list(locally, tmp_path, sky, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"input": write_parquet(tmp_path / "d.parquet", id=[1, 2], text=["sun", "moon"]), "vectors": sky}
    for _ in range(2):
        result = locally(
            "distances", stop_words="english", output="english", overwrite=True, no_normalize=True, **options
        )
        assert result.rows("distances", "distance") == [(5,)]
    own = result.folder / "summary.json"
    assert "would replace" in locally.refusal("distances", stop_words=own, output="english", overwrite=True, **options)
