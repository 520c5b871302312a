"""A model that has a distance and no classes, as `train --method idf` and `train --pairs` write."""

from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.distance import Distance
from swmd_spark.storage.manifest import SavedFolder, write_manifest
from swmd_spark.storage.output import Draft

KIND = "matching_model"


def write_matching_model(
    draft: Draft, distance: Distance, text_columns: tuple[str, ...], threshold: float | None = None
) -> None:
    """Two texts match if they are at most `threshold` apart."""
    write_manifest(draft, KIND, distance.write(draft) | {"threshold": threshold, "text_columns": text_columns})


def require_classes(saved: SavedFolder) -> None:
    if saved.kind == KIND:
        raise InputError(
            f"The model {saved.place} has a distance and no classes, as it is from idf or pairs. Use it with "
            "distances, neighbors, index, dedup or listed pairs. To label rows, train on labelled documents, or index "
            f"them with this model and give `swmd predict` that {option_name('index')}."
        )
