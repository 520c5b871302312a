"""An encoder's network, on whatever runs it fastest.

The BERT family runs on this package's kernels if the processor has a matrix unit, or if there is no ONNX file.
ONNX Runtime runs the rest.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.cache import cache_folder
from swmd_spark.encoders.bert import Bert
from swmd_spark.encoders.hub import unusable
from swmd_spark.encoders.weights import Shape, Weights, from_onnx, from_safetensors
from swmd_spark.errors import InputError
from swmd_spark.kernels.tiles import has_tiles
from swmd_spark.text.vector_source import hash_files

# Maps arrays of token ids (texts × tokens, with no padding) to output states (texts × tokens × d, or texts × d).
Network = Callable[[Sequence[I64]], list[F32]]

_TRIAL_TOKENS, _ROUNDING = 32, 0.02  # of a token's state, beside its length


def load_network(paths: Sequence[Path], exact: bool) -> Network:
    """Unless it must be `exact`, the network may multiply in bfloat16."""
    model, _, *more = paths
    rounded = not exact and has_tiles()
    try:
        if model.suffix != ".onnx":
            return Bert(from_safetensors(model), Shape.of(json.loads(more[0].read_bytes()), str(model)), rounded)
        return (_as_bert(model) if rounded and not more else None) or _onnx(model, more)
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no narrower base
        raise unusable(model, error) from None


def _onnx(model: Path, weights: Sequence[Path]) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    held = [np.memmap(path, np.uint8, "c") for path in weights]  # given by content, since a cache or Spark renames them
    if held:
        options.add_external_initializers_from_files_in_memory(["model.onnx_data"], held, [len(held[0])])
    source = model.read_bytes() if held else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def run(ids: I64, _: object = held) -> F32:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {wanted.name: inputs.get(wanted.name) for wanted in session.get_inputs()})[0]

    return lambda groups: [run(ids) for ids in groups]


def _as_bert(model: Path) -> Bert | None:
    """Return an ONNX model's weights on the kernels, if they are shown to give what its graph gives.

    The trial is made once for each file, and its outcome is noted.
    """
    with suppress(LookupError, TypeError, ValueError):  # it has other weights, or is damaged, as ONNX Runtime will say
        weights, note = from_onnx(model), cache_folder("encoders") / f"{hash_files([model])[:32]}.shape"
        try:
            shapes = [Shape(*each) for each in json.loads(note.read_bytes())]
        except (OSError, TypeError, ValueError):
            shapes = _shapes_that_fit(weights, model)
            with suppress(OSError):
                note.write_text(json.dumps(shapes))
        return Bert(weights, shapes[0], rounded=True)
    return None


def _shapes_that_fit(weights: Weights, model: Path) -> list[Shape]:
    """Return the one that fits, or none."""
    tokens = len(weights["embeddings.word_embeddings.weight"])
    trial = [np.linspace(tokens // 10, tokens - 1, _TRIAL_TOKENS).astype(np.int64)[None]]
    (expected,) = _onnx(model, ())(trial)
    for shape in Shape.usual(weights):
        (states,) = Bert(weights, shape, rounded=True)(trial)
        if states.shape == expected.shape and np.linalg.norm(states - expected) < _ROUNDING * np.linalg.norm(expected):
            return [shape]
    return []
