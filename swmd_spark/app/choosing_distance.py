"""The distance that a command's options ask for."""

from dataclasses import replace

from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.files.places import Place
from swmd_spark.files.saved import Saved
from swmd_spark.models.distance import Distance
from swmd_spark.models.index import Index
from swmd_spark.settings.commands import DistanceOptions


def _of_model(engine: Engine, location: str) -> Distance:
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
    distance = _of_model(engine, options.model)
    distance.refuse_other_rules(engine, options, "model")
    return distance.reopened(engine, "model", options.moved_vectors)


def open_index(engine: Engine, place: Place, options: DistanceOptions) -> Index:
    """Open an index and its vectors, having checked that the options ask for no other distance."""
    index = Index.open(place)
    if options.model and _of_model(engine, options.model).identity() != index.distance.identity():
        raise InputError(
            f"The model {options.model} does not match the index. Leave out --model, or build the index again."
        )
    if options.vectors and index.distance.parameters is not None:
        raise InputError(
            "--vectors asks for plain WMD, which does not match the index: it has a model's distance. Leave it out."
        )
    index.distance.refuse_other_rules(engine, options, "index")
    return replace(index, distance=index.distance.reopened(engine, "index", options.moved_vectors or options.vectors))
