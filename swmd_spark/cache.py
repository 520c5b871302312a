"""Where compiled kernels, encoders' graphs and their vectors are kept between runs."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder(*parts: str) -> Path:
    """Return a writable folder under $SWMD_CACHE_DIR or the user's cache folder.

    An executor may have no home to write to. The workers of its machine then share a temporary folder of their user's.
    """
    for root in (_usual_root, _temporary_root):
        with suppress(OSError, RuntimeError):
            folder = root().joinpath(*parts)
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return Path(tempfile.mkdtemp(prefix="swmd-cache-"))


def _usual_root() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "swmd-spark")
    return Path(os.environ.get("SWMD_CACHE_DIR") or user_cache).expanduser()


def _temporary_root() -> Path:
    """The cache holds code, so a folder that somebody else could have filled is not used."""
    root = Path(tempfile.gettempdir(), f"swmd-cache-{os.getuid()}")
    root.mkdir(0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(root)
    return root
