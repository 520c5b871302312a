import re
from pathlib import Path

import pytest

from scripts.options_page import page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_options_page_is_current():
    assert (ROOT / "docs" / "options.md").read_text() == page(), "run: python scripts/options_page.py > docs/options.md"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []
