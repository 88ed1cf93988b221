"""Seeded synthetic ratings with taste groups and a long tail, at any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Array

_RATINGS_PER_CHUNK = 1_000_000
_FACTORS = 6
_DRAW_ROUNDS = 30


@dataclass(frozen=True)
class Shape:
    """What to generate.

    A user's number of ratings is log-normal, with `spread` as its sigma. The item of popularity
    rank n is drawn in proportion to (n + `head` x items) ** -`tail`, and more often by the taste
    groups that like it.
    """

    users: int
    items: int
    ratings: int
    groups: int = 20
    spread: float = 1.21
    head: float = 0.019
    tail: float = 2.72


PRESETS = {
    "100k": Shape(1_000, 2_000, 100_000, spread=0.9, head=0.15, tail=3.0),
    "1m": Shape(6_040, 3_706, 1_000_000, spread=0.95, head=0.15, tail=3.0),
    "20m": Shape(138_493, 26_744, 19_800_000),
    "200m": Shape(1_384_930, 26_744, 198_000_000),
}


def generate(shape: Shape, seed: int = 0, string_ids: bool = False) -> Iterator[pa.Table]:
    """Tables of `user, item, rating`, in user order. User u belongs to taste group u % groups."""
    if min(shape.users, shape.items, shape.groups) < 1 or not shape.users <= shape.ratings <= shape.users * shape.items:
        raise R4tingsError(
            f"Cannot draw {shape.ratings:,} ratings for {shape.users:,} users and {shape.items:,} items "
            f"in {shape.groups:,} groups. Ask for at least one of each, and between one rating a user and all of them."
        )
    random = np.random.default_rng(seed)
    traits = random.normal(size=(shape.items, _FACTORS)) / np.sqrt(_FACTORS)
    tastes = random.normal(size=(shape.groups, _FACTORS))
    quality = random.normal(0, 0.4, shape.items)
    popularity = (random.permutation(shape.items) + 1.0 + shape.head * shape.items) ** -shape.tail
    chances = np.cumsum(popularity * np.exp(0.8 * tastes @ traits.T), axis=1)
    chances /= chances[:, -1:]
    activity = random.lognormal(0, shape.spread, shape.users)
    counts = np.clip(np.rint(activity * shape.ratings / activity.sum()), 1, shape.items).astype(np.int64)
    step = max(1, _RATINGS_PER_CHUNK * shape.users // shape.ratings)
    for start in range(0, shape.users, step):
        wanted = counts[start : start + step]
        group = np.arange(start, start + len(wanted)) % shape.groups
        users, items = _draw(random, wanted, group, chances)
        taste = tastes[group] + random.normal(0, 0.4, (len(wanted), _FACTORS))
        liking = 0.5 * np.einsum("nf,nf->n", taste[users], traits[items]) + quality[items]
        stars = 3.3 + random.normal(0, 0.4, len(wanted))[users] + liking + random.normal(0, 0.7, len(users))
        ids = [pa.array(codes, pa.int32()) for codes in (users + start, items)]
        if string_ids:
            ids = [
                pc.binary_join_element_wise(prefix, codes.cast(pa.string()), "-")
                for prefix, codes in zip(("user", "item"), ids, strict=True)
            ]
        yield pa.table({"user": ids[0], "item": ids[1], "rating": np.clip(np.rint(stars * 2) / 2, 0.5, 5)})


def write(path: Path, shape: Shape, seed: int = 0, string_ids: bool = False) -> int:
    """Generate ratings into a new parquet file, and return how many there are."""
    tables = generate(shape, seed, string_ids)
    first = next(tables)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return int(pq.read_metadata(path).num_rows)


def _draw(random: np.random.Generator, wanted: Array, group: Array, chances: Array) -> tuple[Array, Array]:
    """Distinct items for each user. Repeats are drawn again, a limited number of times."""
    groups, items = chances.shape
    ladder = (chances + np.arange(groups)[:, None]).ravel()
    cells, missing = np.empty(0, np.int64), wanted
    for _ in range(_DRAW_ROUNDS):
        users = np.repeat(np.arange(len(wanted)), missing)
        drawn = np.searchsorted(ladder, group[users] + random.random(len(users))) % items
        cells = np.sort(np.concatenate([cells, np.sort(users * items + drawn)]), kind="stable")
        cells = cells[np.append(True, cells[1:] != cells[:-1])]
        missing = wanted - np.diff(np.searchsorted(cells, np.arange(len(wanted) + 1) * items))
        if not missing.any():
            break
    return np.divmod(cells, items)
