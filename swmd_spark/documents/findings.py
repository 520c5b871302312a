"""What was found out about some texts while they were prepared."""

from dataclasses import dataclass

from swmd_spark.text.coverage import Coverage


@dataclass(frozen=True)
class Findings:
    coverage: Coverage
    truncated_documents: int  # that were cut to their most frequent words
    unreadable_documents: int  # that were rejected because the encoder does not know their script
