"""Made-up people in two tables, with typos, blanks, moves, namesakes and relatives at one address."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

TEXT_COLUMNS = ["first_name", "surname", "address", "city"]
_SYLLABLES = [start + vowel + end for start in "bdfghklmnprstvw" for vowel in "aeiou" for end in ("", "n", "r", "l")]
_STREET_KINDS = {"Street": "St.", "Road": "Rd", "Avenue": "Ave", "Lane": "Ln"}


class People(NamedTuple):
    left: pa.Table
    right: pa.Table
    matches: set[tuple[str, str]]


def _names(random, distinct, count):
    """Draw names, of which a few are common and most are rare."""
    names = [
        "".join(_SYLLABLES[at] for at in row[: 2 + row[0] % 2]) for row in random.integers(300, size=(distinct, 3))
    ]
    shares = 1 / (np.arange(distinct) + 10)
    return [names[at].title() for at in random.choice(distinct, count, p=shares / shares.sum())]


def _population(random, count):
    streets = _names(random, 20_000, count)
    kinds = random.choice(list(_STREET_KINDS), count)
    people = []
    for at, (first_name, surname, city) in enumerate(
        zip(_names(random, 2000, count), _names(random, 30_000, count), _names(random, 500, count), strict=True)
    ):
        home = {"surname": surname, "address": f"{random.integers(1, 300)} {streets[at]} {kinds[at]}", "city": city}
        if people and random.random() < 0.25:
            home = {name: people[-1][name] for name in home}
        born = date(1935, 1, 1) + timedelta(int(random.integers(25_000)))
        people.append({"first_name": first_name, **home, "born": born})
    return people


def retyped(random, person, population):
    row = dict(person)
    if random.random() < 0.08:
        neighbour = population[random.integers(len(population))]
        row |= {"address": neighbour["address"], "city": neighbour["city"]}
    if random.random() < 0.4:
        street, _, kind = row["address"].rpartition(" ")
        row["address"] = f"{street} {_STREET_KINDS[kind]}"
    if random.random() < 0.05:
        row["born"] += timedelta(int(random.choice([1, 10, 365])))
    for name in TEXT_COLUMNS:
        if random.random() < 0.15:
            at = random.integers(len(row[name]))
            row[name] = row[name][:at] + random.choice(["", "e", "a", "s"]) + row[name][at + 1 :]
    return {name: None if random.random() < 0.06 else value for name, value in row.items()}


def people(count, shared=0.5, repeated=0.0, seed=0):
    """Return `count` people on each side, of whom a share is on both. A share of the right rows is there twice."""
    random = np.random.default_rng(seed)
    both = round(count * shared)
    population = _population(random, 2 * count - both)
    order = random.permutation(len(population)).tolist()
    on_right = order[:both] + order[count:]
    on_right += [number for number in on_right if random.random() < repeated]
    random.shuffle(on_right)
    left = [{"id": f"a{number}", **population[number]} for number in order[:count]]
    right = [{"id": f"b{at}", **retyped(random, population[number], population)} for at, number in enumerate(on_right)]
    on_left = set(order[:count])
    matches = {(f"a{number}", f"b{at}") for at, number in enumerate(on_right) if number in on_left}
    return People(pa.Table.from_pylist(left), pa.Table.from_pylist(right), matches)
