"""Build the benchmarks' data folder from the corpora's public homes, and write their credits to CREDITS.md.

A corpus that is already in the folder is left alone, so a rerun tries only those that failed.
"""

import argparse
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import CORPORA, Corpus

_TIMEOUT_SECONDS = 60
_CREDITS_HEAD = """# Credits

These corpora belong to their makers. Use one with no stated terms for research only, and ask before passing it on.
"""


class UnreachableError(Exception):
    pass


def download(url: str) -> bytes:
    request = urllib.request.Request(url, headers={"User-Agent": "swmd-spark benchmarks"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return response.read()
    except (OSError, HTTPException) as error:
        raise UnreachableError(f"could not reach {url}: {error}") from error


def build(corpus: Corpus, folder: Path, mirror: str | None) -> str:
    """Write a corpus's tables, each whole or not at all, and say what was done."""
    paths = [folder / f"{name}.parquet" for name in corpus.sizes]
    if all(path.exists() for path in paths):
        return "already there"

    def fetch(path: str) -> bytes:
        url = corpus.home + path
        return download(f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url)

    tables = corpus.read(fetch)
    if not all(tables):
        raise ValueError("its files have no rows")
    notes = []
    for path, rows, published in zip(paths, tables, corpus.sizes.values(), strict=True):
        draft = path.with_suffix(".draft")
        pq.write_table(pa.Table.from_pylist(rows), draft, compression="zstd")
        draft.replace(path)
        warning = "" if len(rows) == published else f" (WARNING: the benchmarks' figures are of {published:,})"
        notes.append(f"{path.name} has {len(rows):,} rows{warning}")
    return "; ".join(notes)


def credits_page() -> str:
    sections = (
        f"## {name}\n\n{corpus.credit}.\n\n- Terms: {corpus.terms}\n- From: <{corpus.home}>\n"
        for name, corpus in CORPORA.items()
    )
    return "\n".join([_CREDITS_HEAD, *sections])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder to fill")
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA), choices=CORPORA, metavar="NAME")
    parser.add_argument("--mirror", metavar="URL", help="fetch URL/HOST/PATH, as `wget -x` saves it; file:// works too")
    options = parser.parse_args(arguments)
    options.data.mkdir(parents=True, exist_ok=True)
    (options.data / "CREDITS.md").write_text(credits_page(), encoding="utf-8")

    missing = []
    for name in options.corpora:
        try:
            outcome = build(CORPORA[name], options.data, options.mirror)
        except Exception as error:  # a home that has changed must not stop the others
            outcome = str(error) if isinstance(error, UnreachableError) else f"could not be built: {error!r}"
            missing.append(name)
        print(f"{name}: {outcome}", flush=True)
    print(f"The credits and terms are in {options.data / 'CREDITS.md'}.")
    if missing:
        print(f"Missing: {', '.join(missing)}. Run this again later, or see --mirror.", file=sys.stderr)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
