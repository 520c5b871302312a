import doctest
import re
import shlex
from pathlib import Path

import pytest

from scripts.options_page import page
from swmd_spark.app import cli

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_options_page_is_current():
    assert (ROOT / "docs" / "options.md").read_text() == page(), "run: python scripts/options_page.py > docs/options.md"


def prose_of(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, source):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(path))
    assert [link for link in links if not leads_somewhere(link, path)] == []


def readme_example(language):
    (example,) = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    return example


def test_the_readmes_command_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    command, shown = readme_example("console").replace("/tmp/", f"{tmp_path}/").split("\n", 1)

    assert cli.run([*shlex.split(command.removeprefix("$ swmd")), "--engine", "local"]) == 0
    assert capsys.readouterr().out == shown


@pytest.mark.download
def test_the_readmes_python_gives_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    example = doctest.DocTestParser().get_doctest(readme_example("pycon"), {}, "README.md", None, 0)

    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted
    assert not results.failed
