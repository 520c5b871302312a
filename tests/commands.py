"""Run commands as a user would, and read what they wrote."""

import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from swmd_spark.app import cli
from tests.outputs import assert_same_output


def flags(**options):
    """Spell keyword arguments as flags. True is a bare flag, a list repeats it, and None leaves it out."""
    arguments = []
    for name, value in options.items():
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            arguments += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]
    return arguments


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


@dataclass
class Result:
    status: int
    out: str
    err: str
    folder: Path

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def table(self, name):
        return pq.read_table(self.folder / name)

    def rows(self, name, *columns):
        """Return a table's rows as tuples of the columns, sorted."""
        return sorted((tuple(row[c] for c in columns) for row in self.table(name).to_pylist()), key=_nulls_first)

    def checked(self):
        assert self.status == 0, self.err
        return self

    def refusal(self):
        """Return the one plain message of a refused call."""
        assert self.status == 2, self.err
        assert "Traceback" not in self.err
        assert self.err.count("swmd: error: ") == 1
        return self.err.partition("swmd: error: ")[2]


def _nulls_first(row):
    return [(value is not None, value) for value in row]


class OnOneEngine:
    """Runs commands in this process. Without `output`, each run writes to a new folder."""

    def __init__(self, engine, capsys, folder):
        self.engine, self._capsys = engine, capsys
        self._outputs = (folder / f"output-{number}" for number in itertools.count())

    def attempt(self, command, **options):
        options = {"output": options.get("output") or next(self._outputs), "engine": self.engine} | options
        status = cli.run([command, *flags(**options)])
        return Result(status, *self._capsys.readouterr(), Path(options["output"]))

    def __call__(self, command, **options):
        return self.attempt(command, **options).checked()

    def refusal(self, command, **options):
        return self.attempt(command, **options).refusal()


class _Messages(list):
    def __contains__(self, words):
        return all(words in message for message in self)


class OnBothEngines(OnOneEngine):
    """Runs each command on the local engine, and on Spark with a copy of its output. The two must agree."""

    def __init__(self, capsys, folder, twins):
        super().__init__("local", capsys, folder)
        self._twins = (twins / f"twin-{number}" for number in itertools.count())

    def _both(self, command, options):
        output, twin = Path(options.get("output") or next(self._outputs)), next(self._twins)
        if output.is_dir():
            shutil.copytree(output, twin)
        attempt = super().attempt
        here = attempt(command, **options | {"output": output})
        there = attempt(command, **options | {"output": twin, "engine": "spark"})
        assert here.status == there.status, here.err + there.err
        assert_same_output(here.folder, there.folder)
        return here, there

    def attempt(self, command, **options):
        return self._both(command, options)[0]

    def refusal(self, command, **options):
        """Words are `in` the result if they are in both engines' messages."""
        return _Messages(result.refusal() for result in self._both(command, options))


def in_new_process(command, *, launcher=None, env=None, **options):
    start = launcher or [sys.executable, "-m", "swmd_spark", command]
    done = subprocess.run([*map(str, start), *flags(**options)], capture_output=True, text=True, check=False, env=env)
    return Result(done.returncode, done.stdout, done.stderr, Path(options["output"]))
