"""The context of a distance: the encoder that embeds whole texts, and how an embedding becomes a code."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64, I8
from swmd_spark.columns import BYTES, Batch, Columns, bytes_to_matrix, lists_to_matrix, matrix_to_bytes, matrix_to_lists
from swmd_spark.encoders.embedding import EMBEDDING, with_embeddings
from swmd_spark.encoders.encoder import Encoder
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.settings.distance import DEFAULT_CONTEXT_WEIGHT, TextSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing, VectorSource
from swmd_spark.transport.context import as_codes

WINDOWS = 1  # of a long text, that new work reads


@dataclass(frozen=True)
class Provenance:
    spec: str
    origin: str | None
    fingerprint: str
    windows: int


@dataclass(frozen=True, eq=False)
class Embedder:
    """Gives texts their `embedding`. A stored one has no encoder until it is `reopened`."""

    provenance: Provenance
    encoder: Encoder | None = None

    @classmethod
    def of(cls, encoder: Encoder) -> "Embedder":
        return cls(Provenance(encoder.spec, encoder.origin, encoder.fingerprint(), WINDOWS), encoder)

    @classmethod
    def read(cls, details: dict[str, Any]) -> "Embedder":
        return cls(Provenance(**details))

    def stored(self) -> dict[str, Any]:
        return asdict(self.provenance)

    def is_at(self, spec: str) -> Encoder | None:
        """Return the encoder that a spec names, if it is this one."""
        try:
            found = Encoder(spec.removeprefix("hf:")) if spec.startswith("hf:") else None
        except InputError:
            return None
        return found if found and found.fingerprint() == self.provenance.fingerprint else None

    def reopened(self, moved: str | None, at_hand: VectorSource | None = None) -> "Embedder":
        """Find the encoder: it is `at_hand` for the words too, or has `moved`, or is where it was."""
        own = self.provenance
        if isinstance(at_hand, Encoder) and at_hand.fingerprint() == own.fingerprint:
            encoder: Encoder | None = at_hand
        else:
            encoder = next(filter(None, map(self.is_at, filter(None, (moved, own.origin, own.spec)))), None)
        return Embedder(replace(own, spec=encoder.spec, origin=encoder.origin) if encoder and moved else own, encoder)

    def placed(self, place: Placing) -> "Embedder":
        return replace(self, encoder=self.encoder and place(self.encoder))

    def add_to(self, engine: Engine, rows: Rows) -> Rows:
        """Take rows whose words have been counted. Those that an earlier part has embedded stay as they are."""
        if "embedding" in rows.types:
            return rows
        if self.encoder is None or not self.encoder.still_has(self.provenance.fingerprint):
            raise InputError(
                f"The encoder {self.provenance.spec} is gone, has changed or cannot be reached, and texts cannot be "
                "read in context without it. Restore it, or say where it is now with --moved-vectors."
            )
        return with_embeddings(engine, rows, self.encoder.encoder_files, self.provenance.windows)


@dataclass(frozen=True, eq=False)
class Context:
    """The term weight × ‖za − zb‖². For an embedding e, z is e or, once learned, P e + b; both at unit length."""

    embedder: Embedder
    weight: float
    projection: F32 | None = None  # P, with b as its last column

    @classmethod
    def chosen(cls, settings: TextSettings, vectors: VectorSource, *, learning: bool) -> "Context | None":
        """Return what --context and --context-weight ask for. A weight alone asks for the encoder of the vectors."""
        weight = settings.context_weight
        if settings.context.startswith("hf:") and weight != 0:
            vectors = Encoder(settings.context.removeprefix("hf:"))
        elif weight and (settings.context == "none" or not isinstance(vectors, Encoder)):
            raise InputError("--context-weight needs an encoder to give the context. Name one with --context hf:NAME.")
        elif settings.context == "none" or weight == 0 or not (learning or weight):
            return None
        return cls(Embedder.of(vectors), weight or DEFAULT_CONTEXT_WEIGHT) if isinstance(vectors, Encoder) else None

    @classmethod
    def read(cls, saved: SavedFolder) -> "Context | None":
        if not (details := saved.details.get("context")):
            return None
        projection = lists_to_matrix(saved.table("context_projection")["vector"]) if details["learned"] else None
        return cls(Embedder.read(details["encoder"]), details["weight"], projection)

    def write(self, draft: Draft) -> dict[str, Any]:
        if self.projection is not None:
            rows = np.arange(len(self.projection), dtype=np.int32)
            draft.write_table("context_projection", pa.table({"row": rows, "vector": matrix_to_lists(self.projection)}))
        return {"encoder": self.embedder.stored(), "weight": self.weight, "learned": self.projection is not None}

    def identity(self) -> bytes:
        own = self.embedder.provenance
        learned = b"" if self.projection is None else self.projection.tobytes()
        return repr((own.fingerprint, own.windows, self.weight)).encode() + learned

    def coded(self, engine: Engine, rows: Rows) -> Rows:
        """Set the `context` of rows that have an `embedding`."""
        projection = engine.share(self.projection)
        return rows.add(_coder(lambda embeddings: as_codes(_projected(embeddings, projection.get()))), context=BYTES)


def _projected(embeddings: np.ndarray, projection: F32 | None) -> F64:
    """The product is in float64, so that a code does not depend on the other rows."""
    exact = embeddings.astype(np.float64)
    return exact if projection is None else exact @ projection[:, :-1].T.astype(np.float64) + projection[:, -1]


def lengths_under(projection: F32 | None, rows: Batch | pa.Table) -> F64:
    """Return ‖P e + b‖, which a code leaves out. It is about 1, and more for a text unlike those of training."""
    lengths = np.ones(len(rows))
    if projection is not None and (there := np.asarray(rows["embedding"].is_valid())).any():
        embeddings = bytes_to_matrix(rows["embedding"].drop_null(), EMBEDDING)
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
