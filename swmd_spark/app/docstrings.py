"""The demo's corpus: the docstrings of the installed SciPy, labelled by subpackage."""

import importlib
import inspect
import re
import warnings
import zlib

import pyarrow as pa

SUBPACKAGES = (
    "integrate",
    "interpolate",
    "io",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "spatial",
    "special",
    "stats",
)
# A signature's form, or a module's name, would give the answer away.
_SIGNATURE = re.compile(r"[\w.]+\(.*\)(\s*->.*)?", re.DOTALL)
_MODULE = re.compile(r"\bscipy(\.\w+)*")
_FEWEST_WORDS = 4


def _summary(docstring: str) -> str:
    """Return the first paragraph that is not a signature."""
    paragraphs = (each for each in re.split(r"\n\s*\n", docstring) if not _SIGNATURE.fullmatch(each.strip()))
    return " ".join(_MODULE.sub("", next(paragraphs, "")).replace("`", "").split())


def scipy_docstrings() -> pa.Table:
    """Return `id`, `text` (its summary), `label` and `split` for each public name."""
    rows: dict[str, dict[str, str]] = {}
    for label in SUBPACKAGES:
        module = importlib.import_module(f"scipy.{label}")
        for name in sorted(module.__all__):
            with warnings.catch_warnings(action="ignore"):
                member = getattr(module, name)
            text = _summary(inspect.cleandoc(member.__doc__ or "")) if callable(member) else ""
            if len(text.split()) >= _FEWEST_WORDS:
                split = "test" if zlib.crc32(name.encode()) % 10 < 3 else "train"
                rows.setdefault(text, {"id": f"{label}.{name}", "text": text, "label": label, "split": split})
    return pa.Table.from_pylist(list(rows.values()))
