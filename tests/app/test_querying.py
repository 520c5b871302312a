"""The recipes of docs/outputs.md, and the layout that makes look-ups quick."""

import datetime
import itertools
import re
import shlex

import duckdb
import pyarrow.parquet as pq
import pytest

from swmd_spark.app import cli
from swmd_spark.io import parquet
from tests.commands import flags, write_parquet
from tests.servers import ROOT
from tests.toy import RAW, write_topics

PAGE = (ROOT / "docs/outputs.md").read_text()
TEXTS = {"a": "rain", "b": "rain snow", "c": "snow snow snow hail", "d": "snow", "e": "star", "f": "star star"}
EXPECTED = [
    [("b", 0.5), ("d", 1.0), ("e", pytest.approx(45**0.5))],
    [("star", "star star", 0.0), ("star star", "star", 0.0)],
    [
        (datetime.date(2026, 3, 2), "art", 2),
        (datetime.date(2026, 3, 2), "law", 1),
        (datetime.date(2026, 3, 2), "sea", 1),
    ],
]


@pytest.fixture(scope="module")
def lake(spark, tmp_path_factory, sky, model):
    folder = tmp_path_factory.mktemp("lake")
    (folder / "model").symlink_to(model)
    for name in ("documents", "incoming/day=2026-03-01", "incoming/day=2026-03-02"):
        (folder / name).mkdir(parents=True)
    write_parquet(folder / "documents/a.parquet", id=list(TEXTS), text=list(TEXTS.values()))
    for day in (1, 2):
        write_topics(folder / f"incoming/day=2026-03-0{day}/a.parquet", 2 * day, seed=day)
    search, label = re.findall(r"^swmd (.*)$", PAGE.replace("/data", str(folder)), re.MULTILINE)
    assert cli.run([*shlex.split(search), *flags(vectors=sky, **RAW)]) == 0
    assert [cli.run(shlex.split(label.replace("03-01", day))) for day in ("03-01", "03-02")] == [0, 0]
    return folder


@pytest.mark.parametrize("engine", ["Spark SQL", "DuckDB"])
def test_the_recipes(spark, lake, engine):
    database, results = duckdb.connect(), []
    for engines, block in re.findall(r"```sql\n-- (.*?)\n(.*?)```", PAGE.replace("/data", str(lake)), re.DOTALL):
        for statement in filter(str.strip, block.split(";")) if engine in engines else ():
            rows = database.execute(statement).fetchall() if engine == "DuckDB" else spark.sql(statement).collect()
            results += [] if statement.strip().startswith("CREATE") else [list(map(tuple, rows))]
    assert results == EXPECTED


def groups_to_read(folder, column, value):
    """Return how many row groups a look-up cannot skip, and how many there are."""
    statistics = [
        file.row_group(at).column(file.schema.names.index(column)).statistics
        for file in map(pq.read_metadata, folder.glob("*.parquet"))
        for at in range(file.num_row_groups)
    ]
    return sum(each.min <= value <= each.max for each in statistics), len(statistics)


@pytest.mark.parametrize("on_each", ["locally", pytest.param("on_spark", marks=pytest.mark.slow)], indirect=True)
def test_a_look_up_skips_most_row_groups(on_each, monkeypatch, training_set, vectors):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 200)
    monkeypatch.setattr(parquet, "FILE_BYTES", 30_000)
    near = on_each("neighbors", queries=training_set, corpus=training_set, vectors=vectors)
    assert len(list((near.folder / "neighbors").glob("*.parquet"))) == 3
    read, groups = groups_to_read(near.folder / "neighbors", "query_id", "d0-075")
    assert read <= 2 and groups >= 8

    pairs = on_each("distances", input=training_set, vectors=vectors)
    assert pairs.rows("distances", "left_id", "right_id") == list(
        itertools.combinations(pq.read_table(training_set)["id"].to_pylist(), 2)
    )
    read, groups = groups_to_read(pairs.folder / "distances", "left_id", "d0-075")
    assert read <= 4 and groups >= 50
