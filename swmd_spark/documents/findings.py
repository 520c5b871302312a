"""What was found out about some texts while they were prepared. It reaches summary.json with their `RowCounts`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from swmd_spark.text.coverage import Coverage


@dataclass(frozen=True)
class VectorFindings:
    """The distance that the texts were prepared under, and how well its vectors cover them."""

    provenance: Mapping[str, str | None]
    available: bool  # whether the source of the vectors is still there
    coverage: Coverage
    context_weight: float

    def summary(self) -> dict[str, Any]:
        return {
            "vectors": {**self.provenance, "available": self.available},
            "coverage": asdict(self.coverage),
            "context_weight": self.context_weight,
        }


@dataclass(frozen=True)
class TextFindings:
    """They are about all the inputs that were prepared together."""

    truncated_documents: int  # that were cut to their most frequent words
    vectors: VectorFindings | None = None  # a linear model has none
    settings: Mapping[str, Any] = field(default_factory=dict)  # by option, as a default, a model or an index set them

    def summary(self) -> dict[str, Any]:
        """Return the entries for summary.json, but for the settings."""
        summary = {"truncated_documents": self.truncated_documents}
        return summary | self.vectors.summary() if self.vectors else summary
