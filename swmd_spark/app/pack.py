"""`swmd pack`: this package, its dependencies and its compiled kernels, as one archive for executors.

The files are those of the running environment, so driver and executors cannot differ, and no network is needed.
"""

import importlib.util
import io
import os
import shlex
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from rich.filesize import decimal

import swmd_spark
from swmd_spark.display import Display
from swmd_spark.errors import InputError
from swmd_spark.kernels.store import SHIPPED, kernel_cache
from swmd_spark.kernels.warming import compile_all
from swmd_spark.settings.commands import PackOptions

_OWN = "swmd-spark"
_FROM_SPARK = {"pyspark", "py4j"}  # every executor has those of its own Spark
_PYTHON = """#!/bin/sh
# Runs this machine's Python {version} with the packages of this folder.
PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$(cd "$(dirname "$0")/.." && pwd)/packages"
export PYTHONPATH
for python in ${{SWMD_PYTHON:+"$SWMD_PYTHON"}} {original} python{version}; do
    command -v "$python" >/dev/null && exec "$python" -s "$@"
done
echo "swmd: this machine needs python{version} on its PATH, or its path in SWMD_PYTHON." >&2
exit 127
"""


def _distributions(names: Sequence[str]) -> list[metadata.Distribution]:
    """Return the installed distributions that these need, themselves included."""
    found = {}
    seen = set()
    waiting = [(name, "") for name in names]  # each with one of its extras
    while waiting:
        name, extra = waiting.pop()
        name = canonicalize_name(name)
        if name in _FROM_SPARK or (name, extra) in seen:
            continue
        seen.add((name, extra))
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise InputError(f"The package {name} is not installed here. Install it, or check --include.") from None
        for needed in map(Requirement, found[name].requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                waiting += [(needed.name, each) for each in ("", *needed.extras)]
    return list(found.values())


def _files(include: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yield each file's name under `packages/`, and its path."""
    home = Path(swmd_spark.__file__).parent  # an editable install does not list these
    yield from ((str(path.relative_to(home.parent)), path) for path in home.rglob("*") if path.is_file())
    yield from ((str(SHIPPED.relative_to(home.parent) / path.name), path) for path in kernel_cache().glob("*.nb?"))
    for distribution in _distributions([_OWN, *include]):
        if canonicalize_name(distribution.name) == _OWN:
            continue
        if distribution.files is None:
            raise InputError(f"The package {distribution.name} has no list of its files. Install it with pip.")
        for file in distribution.files:
            # NumPy's public testing module imports some of its tests.
            if file.parts[0] == ".." or ("tests" in file.parts and file.parts[0] != "numpy"):
                continue
            names = [str(file)]
            if file.suffix == ".py":
                names.append(importlib.util.cache_from_source(str(file)))
            for name in names:
                path = Path(str(distribution.locate_file(name)))
                if path.is_file():
                    yield name, path


def _write(path: Path, files: dict[str, Path], progress: Display) -> None:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    launcher = _PYTHON.format(version=version, original=shlex.quote(os.path.realpath(sys.executable))).encode()
    with (
        progress.stage("Packing") as update,
        tarfile.open(path, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT) as archive,
    ):
        entry = tarfile.TarInfo("bin/python")
        entry.size = len(launcher)
        entry.mode = 0o755
        archive.addfile(entry, io.BytesIO(launcher))
        for done, (name, file) in enumerate(sorted(files.items())):
            archive.add(file, f"packages/{name}")
            update(done, len(files))


def pack(options: PackOptions) -> str:
    output = Path(options.output).expanduser()
    progress = Display()
    if not output.name.endswith((".tar.gz", ".tgz")):
        raise InputError(f"Spark unpacks an archive by its name, so --output must end in .tar.gz, unlike {output}.")
    if output.exists() and not (options.overwrite and output.is_file()):
        raise InputError(f"The output {output} already exists. Choose another, or add --overwrite.")
    if not output.parent.is_dir():
        raise InputError(f"The folder {output.parent} does not exist. Make it, or choose another --output.")
    _distributions(options.include)
    with progress.stage("Compiling kernels"):
        compile_all()
    with tempfile.TemporaryDirectory(prefix=".swmd-pack-", dir=output.parent) as scratch:
        draft = Path(scratch, output.name)
        _write(draft, dict(_files(options.include)), progress)
        draft.replace(output)
    archives = shlex.quote(f"{output}#swmd")
    submit = f"  spark-submit --archives {archives} --conf spark.pyspark.python=./swmd/bin/python"
    return (
        f"Wrote {output} ({decimal(output.stat().st_size)}). With the driver on this machine, ship it with:\n"
        f"{submit} \\\n      --conf spark.pyspark.driver.python={shlex.quote(sys.executable)} ...\n"
        "A driver on the cluster runs the archive's Python too, so leave spark.pyspark.driver.python unset:\n"
        f"{submit} \\\n      --deploy-mode cluster ..."
    )
