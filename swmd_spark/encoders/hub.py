"""Find a sentence encoder's files, in a folder or on huggingface.co."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from swmd_spark.cache import cache_folder
from swmd_spark.encoders.backends import BACKENDS
from swmd_spark.encoders.bert import MODEL_TYPES, BertEncoder
from swmd_spark.encoders.pipeline import Pipeline
from swmd_spark.encoders.protocol import Encoder, EncoderFiles
from swmd_spark.encoders.weights import read_json
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.text.vector_source import hash_files

DISTILLED = "+static"  # after a name, asks for the static model that is distilled from that encoder
_REVISIONS = {"sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
_COMMIT = re.compile("[0-9a-f]{40}")
SETTINGS = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "[0-9]_*/config.json",
)


def find_files(name: str, precision: str = "auto") -> EncoderFiles:
    """`name` is a folder, or a repository with or without @REVISION."""
    files = next(forms_of(name, precision))
    if precision not in ("auto", files.precision) and not files.backend.is_static:
        raise InputError(
            f"The encoder hf:{name} runs only in {files.precision}: {precision} needs model.safetensors, and one of "
            f"the types {', '.join(MODEL_TYPES)}. Leave out {option_name('precision')}."
        )
    return files


def forms_of(name: str, precision: str, *, legacy: bool = False) -> Iterator[EncoderFiles]:
    """Yield the encoder for each backend that can run it, the best first. There is at least one.

    With `legacy`, it is read in each way that folders of formats 1 and 2 did.
    """
    model = _Model(name.removesuffix(DISTILLED))
    pipelines = Pipeline.read_legacy(model.folder, model.origin) if legacy else [Pipeline.read(model.folder)]
    dense = [layer.weights for layer in pipelines[0].dense]
    runnable = False
    failure = None
    for backend in BACKENDS:
        try:
            model.download([*backend.patterns(model.folder), *dense])
        except InputError as error:  # the cache may have the model in another form
            failure = failure or error
            continue
        if paths := backend.find(model.folder):
            runnable = True
            for pipeline in pipelines:
                yield _files(model, backend, paths, pipeline, precision, distilled=name.endswith(DISTILLED))
    if not runnable:
        raise failure or _not_runnable(name, model.folder)


class _Model:
    """A folder, or a repository's snapshot in the Hugging Face cache, which at first has only the settings."""

    def __init__(self, name: str) -> None:
        self.folder = Path(name).expanduser().absolute()
        self.origin: str | None = None
        if not self.folder.is_dir():
            repository, _, revision = name.partition("@")
            revision = revision or _REVISIONS.get(repository, "main")
            if not _COMMIT.fullmatch(revision):
                with suppress(InputError):  # a branch stays at the commit that was cached, so no request is needed
                    revision = _download(repository, revision, [], cached_only=True).name
            self.folder = _snapshot(repository, revision, SETTINGS)
            self.origin = f"{repository}@{self.folder.name}"

    def download(self, patterns: Sequence[str]) -> None:
        if self.origin and patterns:
            repository, _, commit = self.origin.partition("@")
            _snapshot(repository, commit, [*SETTINGS, *patterns])


def _files(
    model: _Model, backend: type[Encoder], paths: list[Path], pipeline: Pipeline, precision: str, *, distilled: bool
) -> EncoderFiles:
    dense = [model.folder / layer.weights for layer in pipeline.dense]
    if missing := [path for path in dense if not path.is_file()]:
        raise InputError(f"The encoder lacks {missing[0]}. Save it again with a recent sentence-transformers.")
    return EncoderFiles(
        backend,
        (*paths, *dense),
        hash_files([*paths, *dense]),
        pipeline,
        precision if precision in backend.precisions else backend.precisions[0],
        model.origin,
        distilled and not backend.is_static,
    )


def _not_runnable(name: str, folder: Path) -> InputError:
    kind = read_json(folder / "config.json").get("model_type")
    if kind and not BertEncoder.patterns(folder):
        return InputError(
            f"The encoder hf:{name} is of the type {kind}, or a variant of it that is read only in ONNX form, and it "
            "has no model.onnx. Write one with `optimum-cli export onnx`, and give its folder as hf:FOLDER."
        )
    return InputError(f"The encoder hf:{name} needs tokenizer.json, and model.safetensors or model.onnx.")


def _snapshot(repository: str, revision: str, patterns: Sequence[str]) -> Path:
    """Return a folder that has the wanted files.

    The hub's client takes 0.4 s to import. A commit never changes, so it is not asked again while the files that it
    gave are all there.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    if not _COMMIT.fullmatch(revision):
        return _download(repository, revision, patterns)
    request = json.dumps([HF_HUB_CACHE, repository, revision, list(patterns)])
    listing = cache_folder("snapshots") / hashlib.sha256(request.encode()).hexdigest()
    with suppress(OSError, ValueError):
        folder, *files = map(Path, json.loads(listing.read_text()))
        if files and all(file.is_file() for file in files):
            return folder
    folder = _download(repository, revision, patterns)
    with suppress(OSError):
        files = [file for pattern in patterns for file in folder.glob(pattern)]
        listing.write_text(json.dumps([str(path) for path in (folder, *files)]))
    return folder


def _download(repository: str, revision: str, patterns: Sequence[str], *, cached_only: bool = False) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class DelayedBar(tqdm):
        """Shows nothing when the files are cached."""

        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **options | {"delay": 2, "disable": None})

    try:
        folder = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=list(patterns),
            local_files_only=cached_only,
            tqdm_class=DelayedBar,
        )
    except Exception as error:  # the library's errors and those of its HTTP client share no narrower base
        raise InputError(
            f"Cannot get the encoder hf:{repository}: {_trouble(error)}, or give a folder as hf:FOLDER, or a vector "
            f"file, with {option_name('vectors')}."
        ) from None
    return Path(folder)


def _trouble(error: BaseException) -> str:
    """Return the cause and the remedy."""
    from huggingface_hub import errors, is_offline_mode

    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"huggingface.co denies access ({status}). Check the name, and set HF_TOKEN if it is private or gated"
    if status == 404:
        return "huggingface.co has no such model or revision (404). Check the name"
    if status == 429:
        return "huggingface.co has had too many requests (429). Wait a few minutes, set HF_TOKEN"
    if status:
        return f"huggingface.co answers with the error {status}. Try again later"
    if isinstance(error, errors.HFValidationError):
        return "that is neither a folder nor a model's name. Check it"
    if is_offline_mode():
        return "it is not in the cache, and HF_HUB_OFFLINE is set. Unset that for one run"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be written ({error.strerror}). Set HF_HOME to a folder that can"
    return f"huggingface.co cannot be reached ({type(error).__name__}). Check the connection"
