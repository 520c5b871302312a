"""Run the commands of each guide in order, on made-up files, with toy vectors in place of the default."""

import csv
import re
import shlex
from pathlib import Path

import pytest

from swmd_spark.app import cli
from swmd_spark.search import distance
from tests.link.people import people
from tests.toy import topic_documents

GUIDES = sorted((Path(__file__).parents[1] / "docs" / "guides").glob("*.md"))


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def tickets(count, seed):
    rows = topic_documents(count, seed).to_pylist()
    return [
        row | {"customer": f"customer-{at % 4}", "split": "train" if at % 5 else "test"} for at, row in enumerate(rows)
    ]


def write_files():
    """Some tickets repeat others, and so do some of the new ones."""
    old, new = tickets(90, 0), tickets(12, 1)
    copies = [row | {"id": f"copy-{row['id']}"} for row in old[:9]]
    write_csv("tickets.csv", old + copies[:6])
    write_csv("new.csv", [{name: row[name] for name in ("id", "text", "customer")} for row in new + copies[6:]])
    pairs, tagged = [], []
    for at, one in enumerate(old):
        other = old[(at + 3 + at % 2) % len(old)]
        label = "same" if one["label"] == other["label"] else "different"
        pairs.append({"left_text": one["text"], "right_text": other["text"], "label": label})
        tags = "|".join(sorted({one["label"], other["label"]}))
        split = "train" if at % 5 else "test"
        tagged.append({"id": one["id"], "split": split, "text": f"{one['text']} {other['text']}", "label": tags})
    write_csv("pairs.csv", pairs)
    write_csv("tagged.csv", tagged)
    write_csv("queues.csv", [{"label": name, "description": f"{name}1 {name}2"} for name in ("art", "law", "sea")])
    write_people()


def write_people():
    customers, members, matches = people(40)
    write_csv("customers.csv", customers.to_pylist())
    write_csv("members.csv", members.to_pylist())
    write_csv("checked.csv", [{"left_id": left, "right_id": right, "label": "yes"} for left, right in sorted(matches)])
    write_csv("signups.csv", customers[:5].to_pylist())


def commands_of(guide):
    blocks = re.findall(r"^```sh\n(.*?)^```", guide.read_text(), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_the_commands_of_a_guide_run(guide, vectors, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(distance, "DEFAULT_VECTORS", str(vectors))
    write_files()
    commands = commands_of(guide)
    assert commands
    for program, *arguments in commands:
        assert program == "swmd"
        assert cli.run([*arguments, "--engine", "local"]) == 0, (arguments, capsys.readouterr().err)
        assert Path(arguments[arguments.index("--output") + 1]).exists()
