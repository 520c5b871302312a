"""An encoder as sentence-transformers runs it, trained by PyTorch on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch.nn import functional
from transformers.utils import logging

from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.weights import reading
from swmd_spark.training.encoder.network import HEAD_SCALE, Head, Network, State
from swmd_spark.training.encoder.plan import Passage, is_trained

_RATE_TIMES_WIDTH = 0.04  # which gives the usual rates: 1e-4 for a width of 384, and 5e-5 for 768
_HEAD_RATE = 1e-3
_LONGEST_GRADIENT = 1.0


@contextmanager
def open_network(files: EncoderFiles, head: Head, threads: int) -> Iterator[Network]:
    """Leave PyTorch's threads and random numbers, and the logging of transformers, as the caller had them."""
    with ExitStack() as undo, torch.random.fork_rng(devices=[]), torch.enable_grad():
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield TorchNetwork(files, head)


class TorchNetwork:
    """AdamW on the transformer's layers and the head."""

    def __init__(self, files: EncoderFiles, head: Head) -> None:
        torch.default_generator.manual_seed(0)  # of any unused weights that the files lack
        with reading(files.weights):
            model = SentenceTransformer(str(files.weights.parent), device="cpu", local_files_only=True)
        self._model = model.float().train().requires_grad_(False)
        self._transformer = model[0].auto_model
        self._prompt_tokens = Pieces(files, files.pipeline.default_prompt).prompt_tokens
        self._vectors = torch.tensor(head.vectors)
        self._intercepts = torch.tensor(head.intercepts)

        layers = [weight for name, weight in self._transformer.named_parameters() if is_trained(name)]
        self._trained = [weight.requires_grad_() for weight in (*layers, self._vectors, self._intercepts)]
        self._highest_rates = (_RATE_TIMES_WIDTH / self._transformer.config.hidden_size, _HEAD_RATE)
        groups = [{"params": layers}, {"params": [self._vectors, self._intercepts]}]
        self._optimizer = torch.optim.AdamW(groups, fused=True)

    def step(self, passages: Sequence[Passage], targets: Targets, rate: float, seed: int) -> None:
        torch.default_generator.manual_seed(seed)  # of dropout
        logits = HEAD_SCALE * self._embed(passages) @ self._vectors.T + self._intercepts
        truth = torch.tensor(targets)
        if LabelForm.of_targets(targets).multilabel:
            loss = functional.binary_cross_entropy_with_logits(logits, truth.float(), reduction="sum") / len(truth)
        else:
            loss = functional.cross_entropy(logits, truth.long())
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._trained, _LONGEST_GRADIENT, error_if_nonfinite=True)
        for group, highest in zip(self._optimizer.param_groups, self._highest_rates, strict=True):
            group["lr"] = rate * highest
        self._optimizer.step()

    def _embed(self, passages: Sequence[Passage]) -> torch.Tensor:
        lengths = torch.tensor([len(passage) for passage in passages])
        padding = self._transformer.config.pad_token_id or 0
        rows = [torch.tensor(passage) for passage in passages]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
        features = {"input_ids": ids, "attention_mask": (torch.arange(ids.shape[1]) < lengths[:, None]).long()}
        if self._prompt_tokens:
            features["prompt_length"] = torch.full_like(lengths, self._prompt_tokens)
        return functional.normalize(self._model(features)["sentence_embedding"][:, : self._vectors.shape[1]])

    def state(self) -> State:
        state = {}
        for number, weight in enumerate(self._trained):
            for name, tensor in ({"weight": weight} | self._optimizer.state[weight]).items():
                state[f"{number}.{name}"] = tensor.detach().numpy()
        return state

    def restore(self, state: State) -> None:
        for key, values in state.items():
            number, name = key.split(".")
            weight = self._trained[int(number)]
            if name == "weight":
                weight.detach().copy_(torch.tensor(values))
            else:
                self._optimizer.state[weight][name] = torch.tensor(values)

    def weights(self) -> State:
        """Half precision halves the folder, and its rounding is far below that of int8."""
        named = self._transformer.named_parameters()
        return {name: weight.detach().numpy().astype(np.float16) for name, weight in named}
