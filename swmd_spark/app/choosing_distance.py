"""The distance that a command's options ask for."""

from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import Place
from swmd_spark.search.choosing import chosen_distance, distance_of_model
from swmd_spark.settings.commands import DistanceOptions

__all__ = ["chosen_distance", "open_index"]


def open_index(engine: Engine, place: Place, options: DistanceOptions) -> StoredIndex:
    """Open an index and its vectors, having checked that the options ask for no other distance."""
    index = StoredIndex.open(place)
    if options.model and distance_of_model(engine, options.model).identity() != index.model_identity:
        raise InputError(
            f"The model {options.model} does not match the index. Leave out --model, or build the index again."
        )
    if options.vectors and index.distance.parameters is not None:
        raise InputError(
            "--vectors asks for plain WMD, which does not match the index: it has a model's distance. Leave it out."
        )
    index.distance.refuse_other_rules(engine, options, "index")
    return index.reopened(engine, options.moved_vectors or options.vectors)
