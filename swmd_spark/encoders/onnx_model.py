"""A model of any architecture that has been exported to ONNX. It runs as it was exported."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.transformer import TransformerEncoder, start_session
from swmd_spark.encoders.weights import reading
from swmd_spark.errors import InputError

_PLACES = ("onnx/model.onnx", "model.onnx")
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_INPUT_TYPES = {"tensor(int32)": np.int32, "tensor(float)": np.float32, "tensor(bool)": np.bool_}
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")  # in order of preference


class OnnxEncoder(TransformerEncoder):
    precisions: ClassVar[tuple[str, ...]] = ("float32",)

    @staticmethod
    def patterns(folder: Path) -> list[str]:
        return [f"{place}*" for place in _PLACES]  # with model.onnx_data or model.onnx.data

    @staticmethod
    def find(folder: Path) -> list[Path]:
        model = next((folder / place for place in _PLACES if (folder / place).is_file()), None)
        if model is None or not (folder / "tokenizer.json").is_file():
            return []
        data = [model.parent / name for name in _external_names(_read_graph(model))]
        for path in data:
            if path.parent != model.parent or not path.is_file():
                raise InputError(f"The encoder's {model} needs its weights beside it, in {path.name}. Put them there.")
        return [model, folder / "tokenizer.json", *data]

    def __init__(self, files: EncoderFiles) -> None:
        super().__init__(files)
        graph = _read_graph(files.weights)
        # The hub's cache and Spark both rename files, so external weights are given by their content.
        copies = zip(_external_names(graph), files.paths[2:], strict=False)
        self._external_data = {name: np.memmap(path, np.uint8, "c") for name, path in copies}
        if any(node.op_type.startswith("DynamicQuantize") for node in graph.node):
            self.batch_tokens = 1  # the whole batch would set the scale
        del graph
        self._session = start_session(files.weights.read_bytes(), self._external_data)
        self._inputs = {each.name: _INPUT_TYPES.get(each.type, np.int64) for each in self._session.get_inputs()}
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise InputError(
                f"The encoder's {files.weights} needs the input {unknown[0]}, and only {', '.join(_INPUTS)} can be "
                "given. Export it for feature extraction, or choose another encoder."
            )
        outputs = [each.name for each in self._session.get_outputs()]
        preferred = () if files.pipeline.legacy else _OUTPUTS
        self._output = next((name for name in preferred if name in outputs), outputs[0])

    def forward(self, ids: I64) -> F32:
        positions = np.arange(ids.shape[1]) + self._pipeline.first_position
        values = {"input_ids": ids, "attention_mask": 1, "token_type_ids": 0, "position_ids": positions}
        inputs: dict[str, np.ndarray] = {
            name: np.full(ids.shape, values[name], kind) for name, kind in self._inputs.items()
        }
        return np.asarray(self._session.run([self._output], inputs)[0], np.float32)

    def token_vectors(self) -> F32 | None:
        """Return the table that the graph indexes by `input_ids`."""
        from onnx import external_data_helper, numpy_helper

        graph = _read_graph(self._files.weights)
        tables = [node.input[0] for node in graph.node if node.op_type == "Gather" and node.input[1] == "input_ids"]
        table = next((tensor for tensor in graph.initializer if tensor.name in tables), None)
        if table is None:
            return None
        if external_data_helper.uses_external_data(table):
            place = external_data_helper.ExternalDataInfo(table)
            table.raw_data = self._external_data[place.location][place.offset :][: place.length].tobytes()
            table.data_location = table.DEFAULT
        return np.asarray(numpy_helper.to_array(table), np.float32)


def _read_graph(model: Path) -> Any:
    import onnx

    with reading(model):
        return onnx.load(model, format="protobuf", load_external_data=False).graph


def _external_names(graph: Any) -> list[str]:
    """Return the files that hold a graph's weights, as it names them."""
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})
