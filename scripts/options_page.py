"""Print docs/options.md from the options' declarations."""

from collections.abc import Iterable

from swmd_spark.app.cli import COMMANDS, describe, placeholder
from swmd_spark.options import Option, options_of
from swmd_spark.settings.commands import JobOptions
from swmd_spark.settings.distance import TextSettings
from swmd_spark.settings.inputs import ColumnSettings

INTRODUCTION = """# Options

`python scripts/options_page.py > docs/options.md` writes this page. `swmd COMMAND --help` has the same text.

`--config FILE.toml` takes any option under its flag's name, as in `conf/`. A flag beats the file, which
beats the default. Relative paths start at the working folder.
"""
GROUPS = {"Every job": JobOptions, "Columns": ColumnSettings, "Text and vectors": TextSettings}


def table(options: Iterable[Option]) -> list[str]:
    cells = [(f"`{f'{each.flag} {placeholder(each)}'.strip()}`", describe(each)) for each in options]
    rows = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells]
    return ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []


def page() -> str:
    lines = [INTRODUCTION]
    for title, group in GROUPS.items():
        lines += [f"## {title}", "", *table(options_of(group))]
    for name, command in COMMANDS.items():
        groups = {title: group for title, group in GROUPS.items() if issubclass(command.options, group)}
        listed = {each for group in groups.values() for each in options_of(group)}
        also = [f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in groups]
        more = f" It also takes the options for {', '.join(also)}." if also else ""
        lines += [f"## swmd {name}", "", command.help + more, ""]
        lines += table(
            sorted((each for each in options_of(command.options) if each not in listed), key=lambda o: not o.required)
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
