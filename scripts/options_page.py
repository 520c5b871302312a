"""Print docs/options.md from the options' declarations."""

from collections import defaultdict
from collections.abc import Iterable

from swmd_spark.app.cli import COMMANDS, Command, describe, placeholder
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


def link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def section(name: str, command: Command, described_under: dict[tuple[str, str], str]) -> list[str]:
    """Describe a command. An optional flag that an earlier one has with the same meaning is only named."""
    groups = {title: group for title, group in GROUPS.items() if issubclass(command.options, group)}
    in_groups = {each for group in groups.values() for each in options_of(group)}
    own = []
    repeated = defaultdict(list)
    for option in sorted(options_of(command.options), key=lambda each: not each.required):
        if option in in_groups:
            continue
        first = described_under.setdefault((option.flag, describe(option)), name)
        if first == name or option.required:
            own.append(option)
        else:
            repeated[first].append(f"`{option.flag}`")
    others = [link(title.lower(), title) for title in groups]
    others += [f"{', '.join(flags)} as in {link(first, f'swmd {first}')}" for first, flags in repeated.items()]
    also = [f"Also: {'; '.join(others)}.", ""] if others else []
    return [f"## swmd {name}", "", command.help, "", *table(own), *also]


def page() -> str:
    lines = [INTRODUCTION]
    for title, group in GROUPS.items():
        lines += [f"## {title}", "", *table(options_of(group))]
    described_under: dict[tuple[str, str], str] = {}
    for name, command in COMMANDS.items():
        lines += section(name, command, described_under)
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
