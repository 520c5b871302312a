"""What fine-tuning asks of the library that computes its gradients, and the classifier that it starts from."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from swmd_spark.arrays import F32, Mask
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.training.encoder.plan import Passage

State = dict[str, np.ndarray]
HEAD_SCALE = 16.0  # from cosines to logits


class Head(NamedTuple):
    """logits = HEAD_SCALE × vectors · e + intercepts, for an embedding e of unit length. It is trained, and dropped."""

    vectors: F32  # (classes, c)
    intercepts: F32

    @classmethod
    def from_class_means(cls, embeddings: F32, indicators: Mask, form: LabelForm) -> "Head":
        """Point each vector from the mean of all rows to that of its class.

        A random head would first drag the encoder away from what it knows (Kumar et al., 2022).
        """
        mean = embeddings.mean(axis=0)
        vectors = indicators.T.astype(np.float32) @ (embeddings - mean)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
        shares = (indicators.sum(axis=0) + 0.5) / (len(indicators) + 1)
        prior = np.log(shares / (1 - shares) if form.multilabel else shares)
        return cls(vectors, (prior - HEAD_SCALE * vectors @ mean).astype(np.float32))


class Network(Protocol):
    """An encoder under a head, with its optimiser."""

    def step(self, passages: Sequence[Passage], targets: Targets, rate: float, seed: int) -> None:
        """Lower the log loss of a batch. `rate` is a share of the highest learning rate."""

    def state(self) -> State:
        """Return all that later steps depend on. The next step may change the arrays."""

    def restore(self, state: State) -> None: ...

    def weights(self) -> State:
        """Return the tensors of the encoder's model.safetensors."""


# Takes an encoder, its head and a number of threads.
OpenNetwork = Callable[[EncoderFiles, Head, int], AbstractContextManager[Network]]


def load_library() -> OpenNetwork:
    try:
        from swmd_spark.training.encoder.torch_network import open_network
    except ImportError as error:
        raise InputError(
            f"{option_name('fine_tune')} needs the extra 'tune' ({error}). Install it with: pip install \".[tune]\""
        ) from None
    return open_network
