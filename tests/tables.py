"""Lay out input files, and see what reading them says."""

import pytest

from swmd_spark.failures import explain_failure

spark_only = pytest.mark.parametrize("engine", ["spark"], indirect=True)
local_only = pytest.mark.parametrize("engine", ["local"], indirect=True)


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files)) if len(files) == 1 else folder


def refusal(read, *arguments, **options):
    """Return the message with which a command would exit with status 2."""
    with pytest.raises(Exception) as raised:
        read(*arguments, **options)
    status, message = explain_failure(raised.value)
    assert status == 2, message
    return message
