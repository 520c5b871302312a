import datetime
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.dedup import preference, typos
from swmd_spark.dedup.boilerplate import Boilerplate
from swmd_spark.dedup.normalize import Text, normalize
from swmd_spark.dedup.rule import Rule
from swmd_spark.engine.spark.whole_files import SparkTaskFiles
from swmd_spark.local import deduplicate
from tests.commands import write_parquet

FOOTER = "This message is confidential. If it has reached you in error, please tell the sender and then delete it."
NOUNS = "card parcel invoice refund password address account ticket printer window garden engine bottle ladder".split()  # noqa: SIM905


def unlike_texts(count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.sample(NOUNS, 4)) + f" case{row}" for row in range(count)]


def test_copies_go_and_close_rows_are_for_review(swmd, tmp_path, monkeypatch):
    monkeypatch.setattr(preference, "_PART_BYTES", 3000)
    monkeypatch.setattr(SparkTaskFiles, "reaches", lambda *_: False)  # as on a cluster, where Spark writes the bytes
    texts = [
        "Please send the XR210 <script> to Oslo",
        "please send the XR210 <script> to Oslo!",
        "Hi, please send the XR210 <script> to Oslo. Thanks, Anna",
        "Plaese send the XR210 <script> to Oslo",
        "Please send the XR215 <script> to Oslo",
        f"Please send the XR210 <script> to Oslo\n\n{FOOTER}",
        *(f"{text}\n\n{FOOTER}" for text in unlike_texts(12)),
    ]
    table = pa.table(
        {
            "id": range(len(texts)),
            "text": texts,
            "took": pa.array([datetime.timedelta(seconds=90)] * len(texts), pa.duration("s")),
            "at": pa.array(range(len(texts)), pa.timestamp("ms", "Europe/Oslo")),
            "Tick": pa.array([None, *range(10**18 + 1, 10**18 + len(texts))], pa.timestamp("ns")),
        }
    )
    pq.write_table(pa.concat_tables([table, table[3:5]]), tmp_path / "in.parquet")
    result = swmd("dedup", input=tmp_path / "in.parquet")
    assert result.table("kept") == table.take([0, 4, *range(6, 18)])
    assert result.rows("clusters", "id", "kept_id", "reason", "cluster_size")[:9] == [
        (0, 0, None, 6),
        (1, 0, "equal", 6),
        (2, 0, "courtesy", 6),
        (3, 0, "spelling", 6),
        (3, 0, "spelling", 6),
        (4, 4, None, 2),
        (4, 4, "equal", 2),
        (5, 0, "courtesy", 6),
        (6, 6, None, 1),
    ]
    review = result.table("review").to_pylist()
    assert review[0] == {"id": 4, "other_id": 0, "distance": 1 / 9, "differences": "xr210 → xr215"}
    assert len(review) < 4
    assert result.summary["duplicates"]["reasons"] == {"courtesy": 2, "equal": 2, "spelling": 2}
    page = (result.folder / "thresholds.html").read_text()
    assert "<mark>XR215</mark> &lt;script&gt;" in page
    assert "<script" not in page


def test_kept_has_no_malformed_row_and_no_row_twice(locally, tmp_path):
    path = tmp_path / "in.jsonl"
    rows = ['{"id": 1, "text": "zzz qqq"}', '{"id": 2, "text": " "}', '{"id": 3, "text": " "}']
    path.write_text("\n".join([*rows, *rows, '{"id": 4, "te']))
    result = locally("dedup", input=path)
    assert result.rows("kept", "id") == [(1,), (2,), (3,)]
    assert result.rows("rejects", "id", "reason") == [(None, "malformed"), (2, "empty"), (3, "empty")]
    assert (result.summary["duplicates"]["kept"], result.summary["duplicates"]["dropped"]) == (3, 3)
    path.write_text('{"id": 1, "text": "rain"}\n{"id": 1, "text": "sun"}')
    assert "more than one row with the id '1'" in locally.refusal("dedup", input=path)


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("other", ["against", "index"])
def test_copies_of_another_set(swmd, locally, tmp_path, sky, other):
    old = {"id": list("abc"), "text": ["The rain is late", "Snow on day 1", "Sun all week"], "shop": [1, 1, 2]}
    new = ["Hi, the rain is late", "Snow on day 2", "Sun all week", "Sun all week", "The rain is late"]
    options = {"against": write_parquet(tmp_path / "old.parquet", **old)}
    if other == "index":
        locally("index", input=options["against"], output=tmp_path / "index", keep_columns="shop", vectors=sky)
        options = {"index": tmp_path / "index"}
    options |= {"input": write_parquet(tmp_path / "new.parquet", id=range(5), text=new, shop=[1] * 5), "within": "shop"}
    result = swmd("dedup", output=tmp_path / "first", **options)
    assert result.rows("clusters", "id", "kept_id", "kept_in", "reason") == [
        (0, "a", other, "courtesy"),
        (1, "1", "input", None),
        (2, "2", "input", None),
        (3, "2", "input", "equal"),
        (4, "a", other, "equal"),
    ]
    assert result.rows("review", "id", "other_id", "other_in", "differences") == [(1, "b", other, "1 → 2")]
    assert locally("dedup", only_against=True, **options).rows("kept", "id") == [(1,), (2,), (3,)]
    assert locally("dedup", against_where="id = 'z'", **options).rows("kept", "id") == [(0,), (1,), (2,)]


def test_a_block_may_be_added_but_not_exchanged_and_a_template_is_no_block():
    shipped = "Your order has been shipped today and should arrive within the next three working days."
    cancelled = "Your order has been cancelled and the money will return to your account within a week."
    orders = unlike_texts(15)
    assert len(deduplicate([f"{order}. {news}" for order in orders for news in (shipped, cancelled)]).kept) == 30
    assert len(deduplicate([f"{FOOTER} {order}" for order in orders] + orders).kept) == 15
    letters = [f"About order number {number}" for number in range(15)]
    assert len(deduplicate([f"{letter}. {cancelled}" for letter in letters] + letters).kept) == 30


@pytest.mark.parametrize("seed", range(3))
def test_each_dropped_row_is_a_copy_of_its_kept_row_in_any_row_order(monkeypatch, seed):
    draw = random.Random(seed)
    slots = [
        ("", "Hi, "),
        ("please", "plaese"),
        (" send the ",),
        ("form", "from", "fomr", "forrm"),
        (" for order 7", " for order 8"),
        ("", ". Thanks, Anna"),
    ]
    texts = ["".join(map(draw.choice, slots)) for _ in range(60)]
    monkeypatch.setattr(typos, "_FREQUENT", 100)
    found = deduplicate(texts)
    rule = Rule(Boilerplate({}, {}), {})
    parsed = [Text.parse(normalize(text)) for text in texts]
    for row in found.clusters.dropna(subset="reason").itertuples():
        assert row.kept_id in found.kept
        assert rule.compare(parsed[row.id], parsed[row.kept_id]).reason == row.reason
    assert len(found.kept) <= 12

    monkeypatch.setattr(preference, "_PART_BYTES", 2000)
    order = draw.sample(range(60), 60)
    shuffled = deduplicate([texts[row] for row in order], columns={"row": order}, prefer="min:row")
    assert [order[row] for row in shuffled.clusters.kept_id] == [found.clusters.kept_id[row] for row in order]


def test_a_crowd_takes_few_comparisons_a_row_and_hides_no_copy(monkeypatch):
    calls = []
    compare = Rule.compare
    monkeypatch.setattr(Rule, "compare", lambda *given: calls.append(1) or compare(*given))
    old = [f"Your parcel has left our warehouse and is on its way, number {row}" for row in range(500)]
    new = [text.replace("has", "has not") for text in old] + [text.replace("parcel", "pracel") for text in old[::200]]
    found = deduplicate(new, against=old)
    assert list(found.clusters.kept_id) == [*range(500), 0, 200, 400]
    assert len(calls) < 8 * len(new)


@pytest.mark.parametrize(
    "ascending",
    [
        ["900", "1,200", "10,000.50"],
        ["(70)", "-$5", "$900", "$1,200"],
        ["9,5 €", "900 €", "1.200,00 €"],
        ["0.125", "1.250", "2e1"],
        ["13/01/2026", "02/03/2026", "01/04/2026"],
        ["12/31/25", "1/2/26 9:00 AM", "1/2/26 1:00 PM"],
        ["03.02.2026", "02.03.2026"],
        ["2026-01-02T09:00:00+05:00", "2026-01-02T05:00:00Z", "2026-1-10"],
        ["9 Jan 2026", "March 2, 2026", "1 Apr 2026"],
        ["9:05", "10:00"],
        ["alpha", "b2", "beta"],
    ],
)
def test_prefer_orders_amounts_and_dates_that_are_text(ascending):
    values = [None, *ascending[::-1]]
    for end, expected in (("min", ascending[0]), ("max", ascending[-1])):
        found = deduplicate(["rain"] * len(values), columns={"value": values}, prefer=f"{end}:value")
        assert [values[row] for row in found.kept] == [expected]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["02/03/2026", "03/02/2026"], "day or the month"),
        (["13/01/2026", "01/13/2026"], "of one form"),
        (["1.200", "900"], "thousands"),
        (["$5", "€4"], "currency"),
        (["3 days", "12 hours"], "of one form"),
    ],
)
def test_prefer_refuses_an_ambiguous_column(locally, tmp_path, values, words):
    path = write_parquet(tmp_path / "in.parquet", text=["rain"] * 2, value=values)
    assert words in locally.refusal("dedup", input=path, prefer="min:value")
