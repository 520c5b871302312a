"""No option that takes one value drops a repeat."""

import pytest

from swmd_spark.app.cli import COMMANDS, parse
from swmd_spark.errors import InputError
from swmd_spark.options import options_of

PREDICT = ["predict", "--model", "m", "--input", "i", "--output", "o"]


def test_every_flag_that_takes_one_value_refuses_two():
    for option in options_of(COMMANDS["train"].options):
        if option.kind not in (bool, tuple):
            with pytest.raises(InputError, match=f"{option.flag} takes one value"):
                parse(["train", option.flag, "0", f"{option.flag}=1"])
    with pytest.raises(InputError, match="--config takes one value"):
        parse([*PREDICT, "--config", "a.toml", "--config", "b.toml"])
    assert parse([*PREDICT, "--model", "m"])[1].model == "m"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('id-column = "a"\nid_column = "b"', "sets id-column twice"),
        ('id-column = "a"\nid-column = "b"', "not valid TOML"),
        ('id-column = ["a", "b"]', "must be text"),
    ],
)
def test_a_settings_file_may_not_repeat_one(tmp_path, lines, message):
    (tmp_path / "job.toml").write_text(lines)
    with pytest.raises(InputError, match=message):
        parse([*PREDICT, "--config", str(tmp_path / "job.toml")])
