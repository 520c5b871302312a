"""Where compiled kernels and encoded words are kept between runs."""

import os
import tempfile
from pathlib import Path


def cache_folder(*parts: str) -> Path:
    """Return a writable folder under $SWMD_CACHE_DIR or the user's cache folder.

    An executor may have no home to write to. It then gets a temporary folder, and only loses the time saved.
    """
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "swmd-spark")
    try:
        folder = Path(os.environ.get("SWMD_CACHE_DIR") or user_cache).expanduser().joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except (OSError, RuntimeError):
        pass
    return Path(tempfile.mkdtemp(prefix="swmd-cache-"))
