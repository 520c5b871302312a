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
_FIRST_SECTION = re.compile(r"\n[^\n]+\n\s*-{4,}\n")
_CROSS_REFERENCE = re.compile(r"\bscipy(\.\w+)*")  # these would give the answer away
_FEWEST_WORDS = 5


def scipy_docstrings() -> pa.Table:
    """Return `id`, `text` (the description before the first section), `label` and `split` for each public name."""
    rows: dict[str, dict[str, str]] = {}
    for label in SUBPACKAGES:
        module = importlib.import_module(f"scipy.{label}")
        for name in sorted(module.__all__):
            with warnings.catch_warnings(action="ignore"):
                member = getattr(module, name)
            docstring = inspect.cleandoc(member.__doc__ or "") if callable(member) else ""
            text = " ".join(_CROSS_REFERENCE.sub("", _FIRST_SECTION.split(docstring)[0]).split())
            if len(text.split()) >= _FEWEST_WORDS:
                split = "test" if zlib.crc32(name.encode()) % 10 < 3 else "train"
                rows.setdefault(text, {"id": f"{label}.{name}", "text": text, "label": label, "split": split})
    return pa.Table.from_pylist(list(rows.values()))
