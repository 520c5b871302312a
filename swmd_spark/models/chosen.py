"""The distance that some options ask for."""

from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.files.saved import Saved
from swmd_spark.models.distance import Distance
from swmd_spark.settings.commands import DistanceOptions


def distance_of_model(engine: Engine, location: str) -> Distance:
    saved = Saved(engine.locate(location), "model")
    if "vote" not in saved.details:
        raise InputError(
            f"{saved.place} holds no distance model; its kind is {saved.kind}. Give --model the output of `swmd train`."
        )
    return Distance.read(saved)


def chosen_distance(engine: Engine, options: DistanceOptions) -> Distance:
    """Return the distance of --model, or else plain WMD."""
    if options.model is None:
        return Distance.plain(engine, options)
    distance = distance_of_model(engine, options.model)
    distance.refuse_other_rules(engine, options, "model")
    return distance.reopened(engine, "model", options.moved_vectors)
