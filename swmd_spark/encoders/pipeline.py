"""The steps around a model's network, as sentence-transformers saves them: prompts, truncation, pooling and Dense."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from swmd_spark.encoders.pooling import Pooling
from swmd_spark.encoders.weights import read_json, reading
from swmd_spark.errors import InputError

Role = Literal["query", "passage"] | None  # of a text in retrieval; None where both sides are alike

_USUAL_TOKENS = 512
_NO_LIMIT = 1 << 20  # transformers saves a huge model_max_length where there is none
_POSITIONS_FROM_2 = ("roberta", "xlm-roberta", "camembert", "mpnet")  # they count on from the padding token's id
_FIRST_MODULES = ("Transformer", "StaticEmbedding")
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "Sigmoid")
_UNSUPPORTED_SETTINGS = ("query_length", "document_length", "query_expansion", "processing_kwargs")


class Dense(NamedTuple):
    """activation(W x + b), after the pooling."""

    weights: str  # the file, within the model's folder
    activation: str
    normalize_input: bool


@dataclass(frozen=True)
class Pipeline:
    pooling: Pooling
    max_tokens: int  # that are read of a text, with the prompt and the special tokens
    lower_case: bool = False
    default_prompt: str = ""
    query_prompt: str = ""
    passage_prompt: str = ""
    dense: tuple[Dense, ...] = ()
    dimensions: int | None = None  # the leading ones that are kept
    first_position: int = 0
    # For folders of formats 1 and 2, whose stored vectors were made so: a text is stripped, a word has a forward pass
    # of its own, and an ONNX model's first output is taken.
    legacy: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Pipeline":
        """Refuse a model whose embeddings would not be those of sentence-transformers."""
        with reading(folder / "modules.json"):
            pooling, dense = _read_modules(folder)
        transformer = read_json(folder / "sentence_bert_config.json")
        if unsupported := [name for name in _UNSUPPORTED_SETTINGS if transformer.get(name)]:
            raise _unsupported(f"the setting {unsupported[0]}")
        model = read_json(folder / "config_sentence_transformers.json")
        prompts = model.get("prompts") or {}
        default_prompt = prompts.get(model.get("default_prompt_name")) or ""
        passage_prompts = filter(None, map(prompts.get, ("document", "passage", "corpus")))
        config = read_json(folder / "config.json")
        first_position = 2 if config.get("model_type") in _POSITIONS_FROM_2 else 0
        tokenizer = read_json(folder / "tokenizer_config.json")
        max_tokens = min(
            transformer.get("max_seq_length") or tokenizer.get("model_max_length") or _NO_LIMIT,
            config["max_position_embeddings"] - first_position if "max_position_embeddings" in config else _NO_LIMIT,
        )
        return cls(
            pooling,
            max_tokens=int(max_tokens) if 0 < max_tokens < _NO_LIMIT else _USUAL_TOKENS,
            lower_case=bool(transformer.get("do_lower_case")),
            default_prompt=default_prompt,
            query_prompt=prompts.get("query") or default_prompt,
            passage_prompt=next(passage_prompts, default_prompt),
            dense=dense,
            dimensions=model.get("truncate_dim"),
            first_position=first_position,
        )

    @classmethod
    def read_legacy(cls, folder: Path, origin: str | None) -> list["Pipeline"]:
        """Return the ways in which format 2 and format 1 read a model. Format 1 always averaged, with no prompt."""
        transformer = read_json(folder / "sentence_bert_config.json")
        model = read_json(folder / "config_sentence_transformers.json")
        prompt = (model.get("prompts") or {}).get(model.get("default_prompt_name")) or ""
        is_default = str(origin).startswith(("sentence-transformers/all-MiniLM-L6-v2@", "Xenova/all-MiniLM-L6-v2@"))
        first = cls(
            Pooling(),
            max_tokens=transformer.get("max_seq_length") or (256 if is_default else _USUAL_TOKENS),
            lower_case=bool(transformer.get("do_lower_case")),
            first_position=2 if read_json(folder / "config.json").get("model_type") in _POSITIONS_FROM_2 else 0,
            legacy=True,
        )
        pooling = Pooling.of(read_json(folder / "1_Pooling/config.json"))
        second = replace(first, pooling=pooling, default_prompt=prompt, query_prompt=prompt, passage_prompt=prompt)
        return list(dict.fromkeys([second, first]))

    def prompt(self, role: Role) -> str:
        return {None: self.default_prompt, "query": self.query_prompt, "passage": self.passage_prompt}[role]

    def described(self) -> list[Any]:
        """Return the settings for a fingerprint, in JSON's types."""
        prompts = [self.default_prompt, self.query_prompt, self.passage_prompt]
        dense = [[layer.activation, layer.normalize_input] for layer in self.dense]
        return [self.pooling, self.max_tokens, self.lower_case, prompts, dense, self.dimensions, self.legacy]


def _read_modules(folder: Path) -> tuple[Pooling, tuple[Dense, ...]]:
    """A last Normalize module is left out, since every embedding is scaled to unit length."""
    pooling = Pooling.of(read_json(folder / "1_Pooling/config.json"))  # for a model that has no modules.json
    dense = []
    previous = None
    for module in read_json(folder / "modules.json"):
        package = module["type"].partition(".")[0]
        kind = module["type"].rpartition(".")[2]
        config_path = folder / module["path"] / "config.json"
        is_known = kind in (("Pooling", "Dense", "Normalize", "Dropout") if previous else _FIRST_MODULES)
        if package != "sentence_transformers" or not is_known or (kind, previous) == ("Dense", "StaticEmbedding"):
            raise _unsupported(f"the module {module['type']}")
        if kind in ("Pooling", "Dense") and not config_path.is_file():
            raise InputError(f"The encoder lacks {config_path}, which its modules.json names. Get the whole model.")
        if kind == "Pooling":
            pooling = Pooling.of(read_json(config_path))
        elif kind == "Dense":
            activation = _activation_of(read_json(config_path))
            dense.append(Dense(f"{module['path']}/model.safetensors", activation, previous == "Normalize"))
        if kind != "Dropout":
            previous = kind
    return pooling, tuple(dense)


def _activation_of(config: dict[str, Any]) -> str:
    """Check the config.json of a Dense module."""
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise _unsupported(f"a Dense module with the activation {activation}")
    names = {config.get("module_input_name"), config.get("module_output_name")}
    if config.get("use_residual") or names - {None, "sentence_embedding"}:
        raise _unsupported("a Dense module that is residual, or is not on the pooled vector")
    return activation


def _unsupported(feature: str) -> InputError:
    return InputError(f"The encoder has {feature}, which is not supported. Choose another encoder.")
