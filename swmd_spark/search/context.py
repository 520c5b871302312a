"""The context of a distance: the encoder that embeds whole texts, and how an embedding becomes a code."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64, I8
from swmd_spark.columns import BYTES, Batch, Columns, bytes_to_matrix, lists_to_matrix, matrix_to_bytes, matrix_to_lists
from swmd_spark.encoders.embedding import EMBEDDING, with_embeddings
from swmd_spark.encoders.encoder import EncoderVectors, precision_of
from swmd_spark.encoders.hub import DISTILLED
from swmd_spark.encoders.pipeline import Role
from swmd_spark.encoders.stored import StoredEncoder
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.distance import DEFAULT_CONTEXT_TOKENS, DEFAULT_CONTEXT_WEIGHT, TextSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing, VectorSource
from swmd_spark.transport.context import as_codes

TUNED_EMBEDDING = "tuned_embedding"  # a column, where the frozen encoder's `embedding` is needed too
_TUNED = "+tuned"  # after the spec of the encoder that it was tuned from


@dataclass(frozen=True)
class Provenance:
    spec: str
    origin: str | None
    fingerprint: str  # which holds the precision too


@dataclass(frozen=True, eq=False)
class Embedder:
    """Gives texts their `embedding`. A stored one has no encoder until it is `reopened`."""

    provenance: Provenance
    encoder: EncoderVectors | None = None
    max_tokens: int | None = None  # for the passages of a text; None reads its start, as far as the encoder can
    own_files: StoredEncoder | None = None  # of a tuned encoder, which go wherever the model does
    tuned_from: Provenance | None = None

    @classmethod
    def of(cls, encoder: EncoderVectors) -> "Embedder":
        return cls(Provenance(encoder.spec, encoder.origin, encoder.fingerprint()), encoder)

    @classmethod
    def read(cls, saved: SavedFolder, details: dict[str, Any]) -> "Embedder":
        provenance = Provenance(details["spec"], details["origin"], details["fingerprint"])
        embedder = cls(provenance, max_tokens=details.get("max_tokens"))
        if frozen := details.get("tuned_from"):
            return replace(embedder, own_files=StoredEncoder.read(saved), tuned_from=Provenance(**frozen))
        return embedder

    @property
    def frozen(self) -> "Embedder":
        """The embedder whose encoder is outside the model's folder, and so may move."""
        return Embedder(self.tuned_from) if self.tuned_from else self

    def tuned(self, files: StoredEncoder) -> "Embedder":
        """Return the embedder that reads texts in the same way, with a tuned copy of this encoder."""
        encoder = files.open(precision_of(self.provenance.fingerprint))
        provenance = Provenance(self.provenance.spec + _TUNED, None, encoder.fingerprint())
        return replace(self, provenance=provenance, encoder=encoder, own_files=files, tuned_from=self.provenance)

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write a tuned encoder's files, and return the rest for the manifest."""
        if self.own_files:
            self.own_files.write(draft)
        details: dict[str, Any] = asdict(self.provenance)
        if self.max_tokens:
            details["max_tokens"] = self.max_tokens
        if self.tuned_from:
            details["tuned_from"] = asdict(self.tuned_from)
        return details

    def is_at(self, spec: str) -> EncoderVectors | None:
        """Return the encoder that a spec names, if it is this one."""
        if spec == "static" and self.provenance.spec.endswith(DISTILLED):
            spec = self.provenance.origin or self.provenance.spec
        if spec.startswith("hf:"):
            with suppress(InputError):
                return next(filter(self._is, EncoderVectors.candidates(spec, self.provenance.fingerprint)), None)
        return None

    def _is(self, encoder: EncoderVectors) -> bool:
        """Rounding can change a legacy fingerprint, which is made of signs. A commit on the hub never changes."""
        own = self.provenance
        if encoder.encoder_files.pipeline.legacy and own.origin and own.origin == encoder.origin:
            return True
        return encoder.fingerprint() == own.fingerprint

    def reopened(self, moved: str | None, at_hand: VectorSource | None = None) -> "Embedder":
        """Find the encoder: it is `at_hand` for the words too, or has `moved`, or is where it was."""
        own = self.provenance
        if self.own_files:
            return replace(self, encoder=self.own_files.open(precision_of(own.fingerprint)))
        if isinstance(at_hand, EncoderVectors) and self._is(at_hand):
            encoder: EncoderVectors | None = at_hand
        else:
            distilled = moved + DISTILLED if moved and own.spec.endswith(DISTILLED) else None
            places = filter(None, (moved, distilled, own.origin, own.spec))
            encoder = next(filter(None, map(self.is_at, places)), None)
        if encoder and moved:
            own = replace(own, spec=encoder.spec, origin=encoder.origin)
        return replace(self, provenance=own, encoder=encoder)

    def placed(self, place: Placing) -> "Embedder":
        return replace(self, encoder=self.encoder and place(self.encoder))

    def add_to(self, engine: Engine, rows: Rows, role: Role = None) -> Rows:
        """Take rows whose words have been counted. Those that already have an `embedding` stay as they are."""
        if "embedding" in rows.types:
            return rows
        encoder = self.encoder
        if self.own_files and not (encoder and encoder.still_has(self.provenance.fingerprint)):
            encoder = self.reopened(None).encoder  # its temporary files were swept away
        if encoder is None or not encoder.still_has(self.provenance.fingerprint):
            raise InputError(
                f"The encoder {self.provenance.spec} is gone, has changed or cannot be reached, and texts cannot be "
                f"read in context without it. Restore it, or say where it is now with {option_name('moved_vectors')}."
            )
        return with_embeddings(engine, rows, encoder.encoder_files, role, self.max_tokens)


@dataclass(frozen=True, eq=False)
class Context:
    """The term weight × ‖za − zb‖². For an embedding e, z is e or, once learned, P e + b; both at unit length."""

    embedder: Embedder
    weight: float
    projection: F32 | None = None  # P, with b as its last column

    @classmethod
    def chosen(cls, settings: TextSettings, vectors: VectorSource, *, learning: bool) -> "Context | None":
        """Return the context that the settings ask for. A weight alone asks for the encoder of the vectors."""
        weight = settings.context_weight
        if weight == 0:
            return None
        encoder = None
        if settings.context.startswith("hf:"):
            encoder = EncoderVectors.open(settings.context, settings.precision)
        elif settings.context == "static":
            if not isinstance(vectors, EncoderVectors):
                raise InputError(
                    f"{option_name('context')} static is distilled from the encoder of {option_name('vectors')}, and "
                    f"{vectors.spec} is none. Name one with {option_name('context')} hf:NAME{DISTILLED}."
                )
            encoder = EncoderVectors.open(vectors.spec.removesuffix(DISTILLED) + DISTILLED, settings.precision)
        elif settings.context == "auto" and (learning or weight) and isinstance(vectors, EncoderVectors):
            encoder = vectors
        if weight and not encoder:
            raise InputError(
                f"{option_name('context_weight')} needs an encoder to give the context. Name one with "
                f"{option_name('context')} hf:NAME."
            )
        if encoder is None:
            return None
        embedder = replace(Embedder.of(encoder), max_tokens=settings.context_tokens or DEFAULT_CONTEXT_TOKENS)
        return cls(embedder, weight or DEFAULT_CONTEXT_WEIGHT)

    @classmethod
    def read(cls, saved: SavedFolder) -> "Context | None":
        if not (details := saved.details.get("context")):
            return None
        projection = lists_to_matrix(saved.table("context_projection")["vector"]) if details["learned"] else None
        return cls(Embedder.read(saved, details["encoder"]), details["weight"], projection)

    def write(self, draft: Draft) -> dict[str, Any]:
        if self.projection is not None:
            rows = np.arange(len(self.projection), dtype=np.int32)
            draft.write_table("context_projection", pa.table({"row": rows, "vector": matrix_to_lists(self.projection)}))
        return {"encoder": self.embedder.write(draft), "weight": self.weight, "learned": self.projection is not None}

    def identity(self) -> bytes:
        own = self.embedder.provenance
        learned = b"" if self.projection is None else self.projection.tobytes()
        limit = str(self.embedder.max_tokens or "").encode()
        return repr((own.fingerprint, self.weight)).encode() + learned + limit

    def coded(self, engine: Engine, rows: Rows) -> Rows:
        """Set the `context` of rows that have an `embedding`."""
        projection = engine.share(self.projection)
        return rows.add(_coder(lambda embeddings: as_codes(_projected(embeddings, projection.get()))), context=BYTES)


def _projected(embeddings: np.ndarray, projection: F32 | None) -> F64:
    """The product is in float64, so that a code does not depend on the other rows."""
    exact = embeddings.astype(np.float64)
    return exact if projection is None else exact @ projection[:, :-1].T.astype(np.float64) + projection[:, -1]


def lengths_under(projection: F32 | None, rows: Batch | pa.Table, column: str = "embedding") -> F64:
    """Return ‖P e + b‖, which a code leaves out. It is about 1, and more for a text unlike those of training."""
    lengths = np.ones(len(rows))
    if projection is not None and (there := np.asarray(rows[column].is_valid())).any():
        embeddings = bytes_to_matrix(rows[column].drop_null(), EMBEDDING)
        lengths[there] = np.linalg.norm(_projected(embeddings, projection), axis=1)
    return lengths


def _coder(code: Callable[[np.ndarray], I8]) -> Callable[[Batch], Columns]:
    def work(batch: Batch) -> Columns:
        there = np.asarray(batch["embedding"].is_valid())
        if not there.any():
            return {"context": pa.nulls(len(batch), BYTES)}
        codes = matrix_to_bytes(code(bytes_to_matrix(batch["embedding"].drop_null(), EMBEDDING)))
        return {"context": codes.take(pa.array(np.cumsum(there) - 1, mask=~there))}

    return work
