"""What a nightly job relies on: resuming, empty days and batches."""

import pytest

from swmd_spark.io.places import LocalPlace
from swmd_spark.storage import scratch
from swmd_spark.training.checkpoint_folder import SavedCheckpoint
from tests.commands import write_parquet
from tests.toy import RAW


def interrupted(swmd, monkeypatch, command, name, times, **options):
    """Run a command, with a checkpoint at the given `put` of a name alone, and stop it there as Ctrl-C would."""
    put, seen = SavedCheckpoint.put, []

    def put_and_stop(self, key, value):
        seen.append(key)
        self._interval = 0 if (key, seen.count(key)) == (name, times) else 1e9
        put(self, key, value)
        if not self._interval:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SavedCheckpoint, "put", put_and_stop)
        result = swmd.attempt(command, **options)
    assert result.status == 130
    assert "could not be written" not in result.err
    (checkpoints,) = (path for path in result.folder.parent.iterdir() if path.name.startswith("."))
    assert not result.folder.exists()
    return result.folder, checkpoints


@pytest.mark.parametrize("on_each", ["locally", pytest.param("on_spark", marks=pytest.mark.slow)], indirect=True)
def test_training_resumes_to_the_same_model_and_only_from_its_own_checkpoint(
    on_each, monkeypatch, model, vectors, training_set
):
    options = {"input": training_set, "vectors": vectors, "method": "swmd", "steps": 10, "patience": 0}
    options["temperature"] = 3
    output, checkpoints = interrupted(on_each, monkeypatch, "train", "steps", 6, **options)
    resumed = on_each("train", output=output, resume=True, **options)
    assert resumed.summary["resumed"]
    assert not checkpoints.exists()
    for table in ("projection", "word_weights"):
        assert (output / table / "part-00000.parquet").read_bytes() == (
            model / table / "part-00000.parquet"
        ).read_bytes()

    output, _ = interrupted(on_each, monkeypatch, "train", "steps", 6, **options)
    other = on_each("train", output=output, resume=True, where="id > 'd0-000'", **options)
    assert (other.summary["resumed"], "starts afresh" in other.err) == (False, True)


@pytest.mark.slow
def test_sparse_training_on_shards_resumes_to_the_same_model(on_each, monkeypatch, training_set):
    options = {"input": training_set, "l1": 0.01, "l2": 1, "group_strength": 0.01, "shards": 2, "max_iterations": 4}
    whole = on_each("train-sparse", **options)
    output, _ = interrupted(on_each, monkeypatch, "train-sparse", "iterations", 3, **options)
    resumed = on_each("train-sparse", output=output, resume=True, **options)
    assert resumed.summary["resumed"]
    assert resumed.table("word_weights") == whole.table("word_weights")
    assert resumed.summary["convergence"] == whole.summary["convergence"]


def test_a_damaged_checkpoint_is_passed_over(locally, monkeypatch, training_set):
    options = {"input": training_set, "l1": 0.01, "l2": 1, "groups": "none"}
    output, checkpoints = interrupted(locally, monkeypatch, "train-sparse", "iterations", 2, **options)
    (state,) = checkpoints.glob("*/state")
    state.write_bytes(state.read_bytes()[:-1])
    resumed = locally("train-sparse", output=output, resume=True, **options)
    assert (resumed.summary["resumed"], "checksum is wrong" in resumed.err) == (False, True)


def test_a_day_without_data_is_skipped_but_a_wrong_path_is_not(locally, tmp_path, model):
    (tmp_path / "days/marked").mkdir(parents=True)
    for name in ("marked/_SUCCESS", "blank.csv"):
        (tmp_path / "days" / name).touch()
    for name in ("missing", "marked", "blank.csv", "*.json"):
        result = locally("predict", model=model, input=tmp_path / "days" / name, skip_if_empty=True)
        assert ("Nothing was written" in result.out, result.folder.exists()) == (True, False)
    assert "does not exist" in locally.refusal("predict", model=model, input=tmp_path / "dais/1", skip_if_empty=True)


@pytest.mark.slow_on_spark
def test_a_search_before_a_batch_does_not_depend_on_later_or_empty_ones(swmd, tmp_path, sky):
    days = {
        day: write_parquet(tmp_path / f"{day}.parquet", id=[day], text=[text])
        for day, text in (("00", ""), ("01", "sun"), ("03", "rain"), ("02", "snow"))
    }
    for day, path in days.items():
        swmd("index", input=path, output=tmp_path / "index", batch=day, append=True, vectors=sky, max_rejected=1, **RAW)
    search = {"queries": days["02"], "index": tmp_path / "index"}
    assert swmd("neighbors", before_batch="02", **search).rows("neighbors", "neighbor_id") == [("01",)]
    assert swmd("neighbors", before_batch="01", **search).rows("neighbors", "neighbor_id") == []
    for index in (tmp_path / "index", tmp_path / "not-yet"):  # the first day, again and for the first time
        assert (
            "Nothing was written"
            in swmd("neighbors", before_batch="00", skip_if_empty=True, **search | {"index": index}).out
        )
    assert "no batch before 00" in swmd.refusal("neighbors", before_batch="00", **search)

    aside = scratch.companion(LocalPlace(tmp_path / "index"), "replaced")
    (tmp_path / "index").rename(str(aside))  # as an --overwrite that was killed between its renames leaves it
    assert len(swmd("neighbors", skip_if_empty=True, **search).table("neighbors")) == 3
