"""An encoder's network, which maps token ids to output states."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.errors import InputError
from swmd_spark.text.vectors.bert import Bert
from swmd_spark.text.vectors.hub import unusable

Network = Callable[[I64], F32]


def load_network(paths: Sequence[Path]) -> Network:
    model, _, *more = paths
    try:
        return _onnx(model, more) if model.suffix == ".onnx" else Bert(model, *more)
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no narrower base
        raise unusable(model, error) from None


def _onnx(model: Path, weights: Sequence[Path]) -> Callable[[I64], F32]:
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

    return run
