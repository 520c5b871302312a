"""The distance that some options ask for."""

from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search import matching
from swmd_spark.search.distance import Distance
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.storage.manifest import SavedFolder


def has_distance(saved: SavedFolder) -> bool:
    return saved.kind in ("distance_model", "blend_model", matching.KIND)


def open_distance_model(engine: Engine, location: str) -> SavedFolder:
    saved = SavedFolder(engine.locate(location), "model")
    if not has_distance(saved):
        raise InputError(
            f"{saved.place} holds no distance model; its kind is {saved.kind}. "
            f"Give {option_name('model')} the output of `swmd train`."
        )
    return saved


def distance_of_model(engine: Engine, location: str) -> Distance:
    return Distance.read(open_distance_model(engine, location))


def threshold_of_model(engine: Engine, location: str) -> float | None:
    """Return the distance up to which two texts match, if the model learned one from pairs."""
    return open_distance_model(engine, location).details.get("threshold")


def chosen_distance(engine: Engine, options: DistanceOptions) -> Distance:
    """Return the model's distance, or else plain WMD."""
    if options.model is None:
        return Distance.plain(engine, options)
    distance = distance_of_model(engine, options.model)
    distance.refuse_other_rules(engine, options, "model")
    return distance.reopened(engine, "model", options.moved_vectors)
