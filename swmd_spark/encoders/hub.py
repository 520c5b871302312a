"""A sentence encoder's files: in a folder, in the Hugging Face cache, or on huggingface.co, in that order."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from swmd_spark.cache import cache_folder
from swmd_spark.encoders.pooling import Pooling
from swmd_spark.encoders.weights import check_architecture
from swmd_spark.errors import InputError
from swmd_spark.text.vector_source import hash_files

# The files of an encoder, in each form that is read. The first form that is there is used.
_FORMS = (
    ("onnx/model.onnx", "tokenizer.json"),
    ("model.onnx", "tokenizer.json"),
    ("model.safetensors", "tokenizer.json", "config.json"),
)
_POOLING, _PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
_READING = "sentence_bert_config.json"
_SETTINGS = (_POOLING, _PROMPTS, _READING)
_DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
_REVISIONS = {_DEFAULT: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
_COPIES = {_DEFAULT: "Xenova/all-MiniLM-L6-v2"}  # the same weights, which are used if they are all that is cached
_DEFAULT_TOKENS, _USUAL_TOKENS = 256, 512  # the default's own setting; and for an encoder that has none
_ANSWER_SECONDS = 8
_OTHERWISE = "give a folder as hf:FOLDER, or a vector file, with --vectors"


@dataclass(frozen=True)
class EncoderFiles:
    paths: tuple[Path, ...]  # in the order of one of the forms, and then any file of an ONNX model's weights
    pooling: Pooling
    origin: str | None = None  # REPOSITORY@REVISION, if they are from huggingface.co
    most_tokens: int = _USUAL_TOKENS  # that are read of a text at once, with the prompt and the special ones
    lower_case: bool = False  # whether a text is lowered before it is tokenised
    exact: bool = False  # whether all arithmetic must be float32, even where bfloat16 is faster

    def at(self, paths: Iterable[Path]) -> "EncoderFiles":
        return replace(self, paths=tuple(paths))


def unusable(path: Path, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return InputError(f"The encoder's {path} cannot be used: {cause}. If it is damaged, delete it and get it again.")


def find_files(name: str) -> EncoderFiles:
    """`name` is a folder, or a repository with or without @REVISION."""
    if (folder := Path(name).expanduser()).is_dir():
        if files := _in_folder(folder):
            return files
        raise InputError(f"The encoder hf:{name} needs tokenizer.json, and model.onnx or model.safetensors.")
    repository, _, asked = name.partition("@")
    revision = asked or _REVISIONS.get(repository, "main")
    places = [(repository, revision)]
    if not asked:
        places += [(repository, "main"), (_COPIES.get(repository, repository), "main")]
    cached = next(filter(None, (_in_cache(*place) for place in places)), None)
    if cached and _is_complete(cached):
        return cached
    try:
        return _download(*str(cached.origin).split("@")) if cached else _download(repository, revision)
    except InputError:
        if cached:
            return cached
        raise


def _names(has: Callable[[str], bool]) -> list[str]:
    """Return the files to read, among those that are there."""
    form = next((form for form in _FORMS if all(map(has, form))), ())
    return [*form, *filter(has, [f"{weights}_data" for weights in form[:1]])]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"The encoder's {path} cannot be read: {error}. Delete it, and get it again.") from None


def _in_folder(folder: Path, origin: str | None = None) -> EncoderFiles | None:
    if not (names := _names(lambda name: (folder / name).is_file())):
        return None
    pooling = Pooling.of(_read_json(folder / _POOLING), _read_json(folder / _PROMPTS))
    reading = _read_json(folder / _READING)
    most_tokens = reading.get("max_seq_length") or (_DEFAULT_TOKENS if _is_default(origin) else _USUAL_TOKENS)
    paths = tuple(folder / name for name in names)
    exact = os.environ.get("SWMD_EXACT_ENCODER", "") not in ("", "0")
    return EncoderFiles(paths, pooling, origin, most_tokens, bool(reading.get("do_lower_case")), exact)


def _is_default(origin: str | None) -> bool:
    return str(origin).partition("@")[0] in (_DEFAULT, _COPIES[_DEFAULT])


def _snapshot(repository: str, revision: str) -> Path:
    """Follow the cache's documented layout, because the library's own look-up takes 0.2 s to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    with suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text().strip()
    return folder / "snapshots" / revision


def _in_cache(repository: str, revision: str) -> EncoderFiles | None:
    folder = _snapshot(repository, revision)
    names = [*_names(lambda name: (folder / name).is_file()), *_SETTINGS]
    if any(_is_damaged(folder / name) for name in names):
        return None
    return _in_folder(folder, f"{repository}@{folder.name}")


def _is_damaged(path: Path) -> bool:
    """The cache names each file's content by its hash: SHA-256 for a large one, and Git's for a small one."""
    if not path.is_file() or not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", blob := path.resolve().name):
        return False
    if len(blob) == 64:
        return hash_files([path]) != hashlib.sha256(bytes.fromhex(blob)).hexdigest()
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() != blob


def _note(origin: str | None) -> Path:
    return cache_folder("encoders") / f"{origin}.settings".replace("/", "--")


def _is_complete(cached: EncoderFiles) -> bool:
    """Tell whether the settings were fetched with the weights. Another program may have had no use for them."""
    folder = _snapshot(*str(cached.origin).split("@"))
    fetched = (folder / _POOLING).exists() and (folder / _READING).exists()
    return _is_default(cached.origin) or fetched or _note(cached.origin).exists()


def _download(repository: str, revision: str) -> EncoderFiles:
    """Ask once what there is, so that a refusal comes at once, and before any weights."""
    from huggingface_hub import HfApi, hf_hub_download

    def fetch(name: str) -> Path:
        broken = _is_damaged(_snapshot(repository, commit) / name)
        return Path(hf_hub_download(repository, name, revision=commit, force_download=broken))

    try:
        listing = HfApi().model_info(repository, revision=revision, timeout=_ANSWER_SECONDS)
        commit, there = str(listing.sha), {file.rfilename for file in listing.siblings or ()}
        if not (names := _names(there.__contains__)):
            raise InputError(f"hf:{repository} is no encoder with tokenizer.json, and model.onnx or model.safetensors.")
        if "config.json" in names:
            check_architecture(_read_json(fetch("config.json")), f"hf:{repository}")
        Pooling.of(*(_read_json(fetch(name)) if name in there else {} for name in (_POOLING, _PROMPTS)))
        for name in [*there & {_READING}, *reversed(names)]:  # the first name is what marks a form as there
            fetch(name)
    except InputError:
        raise
    except Exception as error:  # the library's errors and those of its HTTP client share no narrower base
        raise InputError(f"Cannot get the encoder hf:{repository}: {_trouble(error)}, or {_OTHERWISE}.") from None
    folder = _snapshot(repository, commit)
    with suppress(OSError):
        _note(f"{repository}@{commit}").touch()
        if revision != commit:  # as the library does when it is given a branch
            (reference := folder.parents[1] / "refs" / revision).parent.mkdir(parents=True, exist_ok=True)
            reference.write_text(commit)
    files = _in_folder(folder, f"{repository}@{commit}")
    assert files is not None
    return files


def _trouble(error: Exception) -> str:
    """Return the cause and the remedy."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"huggingface.co denies access ({status}). Check the name, and set HF_TOKEN if it is private or gated"
    if status == 404:
        return "huggingface.co has no such model or revision (404). Check the name"
    if status == 429:
        return "huggingface.co has had too many requests (429). Wait a few minutes, set HF_TOKEN"
    if status:
        return f"huggingface.co answers with the error {status}. Try again later"
    if isinstance(error, ValueError) and not isinstance(error, OSError):
        return "that is neither a folder nor a model's name. Check it"
    if type(error).__name__ == "OfflineModeIsEnabled":
        return "it is not in the cache, and HF_HUB_OFFLINE is set. Unset that for one run"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be written ({error.strerror}). Set HF_HOME to a folder that can"
    return f"huggingface.co cannot be reached ({type(error).__name__}). Check the connection"
