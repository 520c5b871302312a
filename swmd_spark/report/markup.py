"""Fill the HTML templates. Every value is escaped, so users' text stays text."""

import functools
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from swmd_spark.documents.targets import listed


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in " ".join(text.split()))


def shorten(value: object, width: int) -> str:
    """Return the start of a text as one printable line of at most `width` characters."""
    text = _one_line(str(value)[: 8 * width])
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def abridge(name: object, width: int = 26) -> str:
    """Shorten a label or an id in the middle, since long ones often differ only at the end."""
    if isinstance(name, list):
        return ", ".join(abridge(each, width) for each in name) or "no label"
    text = _one_line(str(name))
    head = (width - 1) // 2
    return text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}"


def group_name(group: Mapping[str, Any]) -> str:
    """Return what an entry of `metrics.by` is called."""
    return "(no value)" if group["value"] is None else str(group["value"])


def _breakable(value: object, width: int) -> Markup:
    """Abridge a name, and let it break after its dots and underscores instead of in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[._/])(?=\w\w)", abridge(value, width)))


def _percent(share: float, digits: int = 1) -> str:
    return f"{share:.{digits}%}"


def asset(name: str) -> Markup:
    """Return one of the package's own style sheets or scripts."""
    return Markup(resources.files(__package__).joinpath("templates", name).read_text("utf-8"))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals["asset"] = asset
    environment.filters |= {
        "shorten": shorten,
        "abridge": abridge,
        "group_name": group_name,
        "listed": listed,
        "breakable": _breakable,
        "whole": "{:,}".format,
        "figure": "{:.3g}".format,
        "percent": _percent,
    }
    return environment


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values).strip())
