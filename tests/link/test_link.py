"""`swmd link` and `swmd_spark.local.link`, as a user calls them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.errors import InputError
from swmd_spark.link import learning, pairs
from swmd_spark.local import link
from tests.commands import write_parquet
from tests.link.people import people, retyped

SAMPLE = Path(__file__).parents[1] / "samples" / "format-3" / "link-model"
FIRMS = {"name": ["Acme Inc", "Globex Corporation", "Initech LLC", "Stark Industries", "Müller & Söhne"]}
OTHER_FIRMS = {"name": ["MULLER + SOHNE", "Oscorp Industries", "Initech", "Globex Corp.", "ACME, Inc.", "Hooli LLC"]}


def matched(links):
    return set(links.loc[links["matched"], ["left_id", "right_id"]].itertuples(index=False, name=None))


def precision_and_recall(links, matches):
    found = matched(links)
    return len(found & matches) / len(found), len(found & matches) / len(matches)


def as_files(folder, tables):
    pq.write_table(tables.left, folder / "left.parquet")
    pq.write_table(tables.right, folder / "right.parquet")
    return {"left": folder / "left.parquet", "right": folder / "right.parquet"}


@pytest.fixture(scope="module")
def crowd():
    return people(400)


@pytest.fixture(scope="module")
def linked(crowd):
    return link(crowd.left, crowd.right)


def test_both_engines_link_alike_and_account_for_every_row(swmd, tmp_path):
    left, right, matches = people(60)
    blank = {"id": "blank", "first_name": " ", "surname": "-"}
    odd = pa.Table.from_pylist([blank, {"first_name": "No", "surname": "Id"}], left.schema)
    pq.write_table(pa.concat_tables([left, odd]), tmp_path / "left.parquet")
    right.rename_columns({"surname": "Last Name"}).to_pandas().to_csv(tmp_path / "right.csv", index=False)
    known = [(*pair, "yes") for pair in sorted(matches)[:12]]
    known += [(known[0][0], known[1][1], "no"), ("nobody", "b0", "no"), ("blank", "b0", "no")]
    pd.DataFrame(known, columns=["left_id", "right_id", "label"]).to_csv(tmp_path / "pairs.csv", index=False)
    files = {"left": tmp_path / "left.parquet", "right": tmp_path / "right.csv", "pairs": tmp_path / "pairs.csv"}

    result = swmd("link", **files, right_columns="surname=last_name", keep_columns="surname", k=3)

    links = result.table("links").to_pandas()
    assert min(precision_and_recall(links, matches)) > 0.85
    assert links.groupby("left_id")["rank"].apply(lambda own: list(own) == [1, 2, 3][: len(own)]).all()
    assert links.groupby("left_id")["probability"].is_monotonic_decreasing.all()
    assert links.set_index(["left_id", "right_id"])["probability"][known[0][:2]] == 1
    assert list(links)[-2:] == ["left_surname", "right_surname"]
    unmatched = result.table("unmatched").to_pandas()
    for side, table in (("left_id", left), ("right_id", right)):
        accounted = [*links.loc[links["matched"], side].unique(), *unmatched[side].dropna()]
        assert sorted(accounted) == sorted(table["id"].to_pylist())
    assert result.rows("rejects", "source", "id", "reason") == [
        ("left", None, "no_id"),
        ("left", "blank", "empty"),
        ("pairs", "blank", "empty"),
        ("pairs", "nobody", "unknown_id"),
    ]
    summary = result.summary["links"]
    assert summary["feature_columns"] == ["born"]
    assert (summary["held_out"]["pairs"], summary["held_out"]["candidate_recall"]) == (13, 1)


def test_without_labels_the_probabilities_add_up_to_the_matches(crowd, linked):
    assert min(precision_and_recall(linked.links, crowd.matches)) > 0.95
    assert linked.links["probability"].sum() == pytest.approx(len(crowd.matches), rel=0.05)


@pytest.mark.parametrize(("shared", "repeated"), [(0.1, 0), (0.6, 0.4)], ids=["few matches", "duplicates"])
def test_tables_of_other_shapes(shared, repeated):
    left, right, matches = people(500, shared, repeated)
    assert min(precision_and_recall(link(left, right).links, matches)) > 0.8


def test_relatives_are_not_taken_for_the_few_matches():
    left, right, matches = people(1000, shared=0.05)
    assert link(left, right).links["probability"].sum() == pytest.approx(len(matches), rel=0.15)


def test_many_rows_may_match_one():
    shops = people(30, seed=1).left.to_pylist()
    random = np.random.default_rng(0)
    receipts = [retyped(random, shops[at % 30], shops) | {"id": at} for at in range(600)]
    matches = {(at, shops[at % 30]["id"]) for at in range(600) if at % 30 < 20}
    links = link(pa.Table.from_pylist(receipts), pa.Table.from_pylist(shops[:20])).links
    assert min(precision_and_recall(links, matches)) > 0.9


def test_a_sample_of_a_large_table_is_enough_to_learn_from(crowd, monkeypatch):
    monkeypatch.setattr(learning, "_MOST_ROWS", 150)
    assert min(precision_and_recall(link(crowd.left, crowd.right).links, crowd.matches)) > 0.93


def test_five_rows():
    assert matched(link(FIRMS, OTHER_FIRMS).links) == {(0, 4), (1, 3), (2, 2), (4, 0)}


def test_a_relative_at_the_same_address_is_someone_else():
    address = ["12 High Street, Leeds", "88 Park Road, York"]
    left = {"name": ["John Smith", "Wei Chen"], "address": address, "born": ["1980-12-31", "1990-07-01"]}
    right = {"name": ["Smith, Jon", "Li Chen"], "address": address, "born": ["31/12/1980", "23/02/1962"]}
    assert matched(link(left, right).links) == {(0, 0)}


def test_copies_all_match_unless_one_to_one():
    right = {"name": OTHER_FIRMS["name"] * 2}
    assert {pair for pair in matched(link(FIRMS, right).links) if pair[0] == 0} == {(0, 4), (0, 10)}
    assert matched(link(FIRMS, right, one_to_one=True).links) == {(0, 4), (1, 3), (2, 2), (4, 0)}
    with pytest.warns(UserWarning, match="4 left rows may have more matches than the 1 that are written. Raise k"):
        link(FIRMS, right, k=1)


def test_one_to_one_gives_each_row_at_most_one_partner():
    left, right, matches = people(200, 0.6, 0.4)
    found = matched(link(left, right, one_to_one=True).links)
    assert len(found) == len({one for one, _ in found}) == len({other for _, other in found})
    assert len(found & matches) > 0.9 * len({one for one, _ in matches})


def test_neither_the_order_of_rows_nor_the_batches_matter(crowd, linked, monkeypatch):
    monkeypatch.setattr(pairs, "_CHARACTERS_A_BATCH", 100_000)
    backwards = np.arange(400)[::-1]
    again = link(crowd.left.take(backwards), crowd.right.take(backwards))
    pd.testing.assert_frame_equal(again.links, linked.links, check_exact=True)


def test_files_as_people_save_them_give_the_same_links(locally, tmp_path):
    left, right, _ = people(40)
    left = left.append_column("postcode", pa.array([None, *range(1001, 1040)]))
    right = right.append_column("postcode", pa.array([None, *range(1001, 1040)]))
    frame = right.to_pandas().rename(columns=str.upper)
    frame["BORN"] = pd.to_datetime(frame["BORN"]).dt.strftime("%m/%d/%Y")
    frame["SURNAME"] = frame["SURNAME"].str.upper()
    frame.to_csv(tmp_path / "right.csv", index=False, sep=";")
    pq.write_table(left, tmp_path / "left.parquet")
    messy = locally("link", left=tmp_path / "left.parquet", right=tmp_path / "right.csv")
    pd.testing.assert_frame_equal(messy.table("links").to_pandas(), link(left, right).links)


def test_evidence_names_each_column_and_is_silent_on_an_empty_cell():
    left = {"name": ["Ann Lee"], "city": ["York"], "born": ["1980-12-31"], "phone": ["555-0101"]}
    right = {"name": ["Lee, Ann"], "city": [None], "born": ["31 December 1980"], "phone": ["777-9876"]}
    evidence = {each["column"]: each for each in link(left, right).links["evidence"][0]}
    assert {name: each["similarity"] for name, each in evidence.items()} == {
        "name": 1,
        "city": None,
        "born": 1,
        "phone": 0,
    }
    assert evidence["phone"]["weight"] < evidence["city"]["weight"] == 0 < evidence["born"]["weight"]


def test_labels_teach_what_the_tables_cannot():
    """Here a match must have the same size, though the other size is otherwise the closer row."""
    names = people(200).left["address"].unique().to_pylist()[:150]
    left = {"name": names, "size": ["S", "M", "L"] * 50}
    right = {"name": [*names, *(f"{name} new" for name in names)], "size": ["X"] * 150 + left["size"]}
    known = {"left_id": [*range(60)] * 2, "right_id": [*range(60), *range(150, 210)], "label": [0] * 60 + [1] * 60}
    found = link(left, right, pairs=known, feature_columns="size")
    assert matched(found.links) == {(at, 150 + at) for at in range(150)}
    assert found.held_out.f1 > 0.95


def test_held_out_measures_do_not_see_their_labels(crowd, linked):
    """Labels drawn at random cannot be predicted."""
    known = linked.links.query("rank == 1")[["left_id", "right_id"]][:150]
    known["label"] = np.random.default_rng(0).integers(2, size=150)
    assert link(crowd.left, crowd.right, pairs=known).held_out.f1 < 0.65


def test_a_saved_model_scores_listed_pairs_as_the_run_that_made_it(locally, tmp_path, crowd, linked):
    linked.save_model(tmp_path / "model")
    wanted = linked.links[::7]
    unlikely = (wanted["left_id"].iloc[0], "b399")
    listed = write_parquet(
        tmp_path / "listed.parquet",
        left_id=[*wanted["left_id"], unlikely[0]],
        right_id=[*wanted["right_id"], unlikely[1]],
    )
    result = locally("link", **as_files(tmp_path, crowd), model=tmp_path / "model", only_pairs=listed)
    scored = result.table("links").to_pandas().set_index(["left_id", "right_id"])["probability"]
    assert len(scored) == len(wanted) + 1
    assert scored.pop(unlikely) < 0.01
    assert scored.to_dict() == pytest.approx(
        wanted.set_index(["left_id", "right_id"])["probability"].to_dict(), abs=1e-4
    )


@pytest.mark.slow_on_spark
def test_both_engines_assign_listed_pairs_one_to_one_under_a_saved_model(swmd, tmp_path, linked):
    linked.save_model(tmp_path / "model")
    tables = people(40, repeated=0.5, seed=3)
    left_ids, right_ids = zip(*sorted(tables.matches), strict=True)
    listed = write_parquet(tmp_path / "listed.parquet", left_id=left_ids, right_id=right_ids)
    result = swmd("link", **as_files(tmp_path, tables), model=tmp_path / "model", only_pairs=listed, one_to_one=True)
    assert set(result.rows("links", "left_id", "right_id")) == tables.matches
    found = matched(result.table("links").to_pandas())
    assert len(found) == len(dict(found)) >= 0.9 * len(set(left_ids))
    assert len(found) < len(tables.matches)


def test_ids_made_from_the_cells_do_not_depend_on_the_order_of_the_columns(locally, tmp_path):
    table = write_parquet(tmp_path / "firms.parquet", founded=[1901, 1950], name=["Acme", "Globex"])
    first = locally("link", left=table, right=table)
    second = locally("link", left=table, right=table, model=first.folder)
    assert first.rows("links", "left_id", "right_id") == second.rows("links", "left_id", "right_id") != []


def test_a_model_adapts_to_tables_with_few_matches(linked):
    left, right, matches = people(400, shared=0.05, seed=2)
    links = link(left, right, model=linked.model).links
    assert links["probability"].sum() == pytest.approx(len(matches), rel=0.25)


def test_the_sample_model_answers_as_it_did(tmp_path):
    left = {"name": ["Ann Lee", "Bo Chan", "Cy Young"], "born": ["1980-12-31", "1975-03-14", None]}
    right = {"name": ["Anne Lee", "Al Chan", "Young, Cy"], "born": ["1980-12-31", "1975-03-14", "1990-01-20"]}
    links = link(left, right, model=SAMPLE).links.query("rank == 1")
    assert list(links["probability"]) == pytest.approx([1.0, 0.99924, 0.88797], abs=1e-4)
    damaged = shutil.copytree(SAMPLE, tmp_path / "model")
    next((damaged / "trees").iterdir()).write_bytes(b"")
    with pytest.raises(InputError, match="is damaged"):
        link(left, right, model=damaged)


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_empty_table_matches_nothing(side):
    found = link(**{"left": FIRMS, "right": FIRMS, side: {"name": pa.array([], pa.string())}})
    assert (len(found.links), len(found.unmatched)) == (0, 5)


def test_the_page_shows_cells_as_text():
    page = link({"name": ["<script>acme tools</script>"]}, {"name": ["<script>acme tools</script>"]}).page
    assert "&lt;script&gt;acme" in page
    assert "<script>" not in page


def known(left_ids, right_ids, labels):
    return {"pairs": {"left_id": left_ids, "right_id": right_ids, "label": labels}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"right": {"title": ["Acme"]}}, "share no column.*right_columns"),
        ({"text_column": "nme"}, "no column 'nme'.*Did you mean 'name'"),
        ({"right_columns": {"nome": "name"}}, "names 'nome', which left lacks"),
        ({"keep_columns": "city"}, "Neither table has a column 'city'"),
        ({"left": {"id": [1, 1], "name": ["a", "b"]}}, "more than one row with the id '1'"),
        ({"left": {"name": [None, "", "Acme"]}}, "2 of the 3 rows of left cannot be used"),
        ({"model": SAMPLE, "text_column": "title"}, "The model compares name, born"),
        ({"model": SAMPLE} | known([0], [4], [1]), "not both"),
        ({"model": SAMPLE.parents[1] / "format-2" / "tags-model"}, "does not link tables"),
        (known([0, 0], [4, 4], [1, 0]), r"lists \(0, 4\) as a match, and as none"),
        (known([0, 0], [3, 4], [1, 1]) | {"one_to_one": True}, "2 matches for 0 of left"),
        ({"pairs": {"left_id": [0], "right_id": [3], "is_match": [0]}}, "no column 'label'.*label_column"),
        (known([7, 8], [3, 4], [1, 1]), "2 unknown_id"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        link(**{"left": FIRMS, "right": OTHER_FIRMS} | arguments)
