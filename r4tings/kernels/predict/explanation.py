"""Taking a prediction or a ranking score apart into contributions that add up to it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from r4tings.choices import WeightedAverage
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Array, Codes, Floats, codes, sums_by
from r4tings.kernels.core.top_k import ALL
from r4tings.kernels.predict.neighborhood import Cells, Neighborhood, Source
from r4tings.kernels.predict.peers import list_peers


class Part(IntEnum):
    """What a contribution is. Its name in lower case is the `part` column."""

    CENTER = 0
    FALLBACK = 1
    POPULAR = 2
    NEIGHBOR = 3
    SIMILAR_USERS = 4
    SIMILAR_ITEMS = 5
    SIMILAR_BOTH = 6
    CLIP = 7


class Parts(NamedTuple):
    """Contributions to the cells at positions `cells`. `neighbors` is -1 where a row names no one."""

    cells: Codes
    part: Array
    neighbors: Codes
    peers: Codes
    similarity: Floats
    rating: Floats
    contribution: Floats

    def take(self, chosen: Array) -> "Parts":
        """The rows at these positions, or under this mask."""
        return Parts._make(column[chosen] for column in self)


def explains_score(of: str) -> bool:
    """Whether `of` asks for the score to be explained, rather than the prediction."""
    if of not in ("prediction", "score"):
        raise R4tingsError(f"of must be 'prediction' or 'score', not {of!r}.")
    return of == "score"


def explain(neighborhood: Neighborhood, users: Codes, items: Codes, of_score: bool, reveal_peers: bool) -> Parts:
    """The parts of each cell's prediction or score: cell by cell, the largest neighbors first."""
    by_evidence = not neighborhood.rated or (of_score and neighborhood.by_evidence)
    neighbors, rest = (
        _evidence(neighborhood, users, items) if by_evidence else _prediction(neighborhood, users, items, of_score)
    )
    if neighborhood.axis == 0 and not reveal_peers:
        neighbors = _by_rating(neighbors)
    weighed = of_score and neighborhood.settings.idf and not by_evidence
    return arranged([neighbors, *rest], neighborhood.profile.item_weights()[items] if weighed else None)


def arranged(groups: list[Parts], weights: Floats | None) -> Parts:
    """All these parts in reading order, each times its cell's weight."""
    parts = Parts(*(np.concatenate(columns) for columns in zip(*groups, strict=True)))
    if weights is not None:
        parts = parts._replace(contribution=parts.contribution * weights[parts.cells])
    return parts.take(np.lexsort((-abs(parts.contribution), parts.part, parts.cells)))


def _prediction(neighborhood: Neighborhood, users: Codes, items: Codes, of_score: bool) -> tuple[Parts, list[Parts]]:
    cells, (members, others) = neighborhood.predict(users, items), neighborhood.oriented(users, items)
    peers, table, centering = neighborhood.peers(members, others), neighborhood.neighbors.peers, neighborhood.centering
    weights, neighbors = neighborhood.neighbors.weights[peers.positions], table.columns[peers.positions]
    warm, rest = cells.source == Source.NEIGHBORS, []
    if neighborhood.settings.weighted_average is WeightedAverage.VOTE:
        won = weights * (peers.ratings == cells.score[peers.cells])
        mass = sums_by(peers.cells, won, len(users))[peers.cells]
        contribution = np.divide(won * peers.ratings, mass, out=np.zeros(len(won)), where=mass > 0)
    else:
        center, gain = neighborhood.center_and_gain(members, others, sums_by(peers.cells, abs(weights), len(users)))
        deviation = peers.ratings - centering.member[neighbors] - centering.other[others[peers.cells]]
        contribution = gain[peers.cells] * weights * deviation * centering.scale[neighbors]
        if neighborhood.settings.weighted_average is not WeightedAverage.SIMPLE:
            rest.append(plain(Part.CENTER, warm, center))
    rest += closing(cells, of_score)
    parts = _neighbors(peers.cells, neighbors, table.values[peers.positions], peers.ratings, contribution)
    return parts.take(warm[peers.cells]), rest


def closing(cells: Cells, of_score: bool) -> list[Parts]:
    """The parts that cold starts and clipping add."""
    if of_score:
        return [plain(Part.POPULAR, cells.source != Source.NEIGHBORS, np.zeros(len(cells.score)))]
    clipped = cells.prediction - cells.score
    return [
        plain(Part.FALLBACK, cells.source == Source.FALLBACK, cells.score),
        plain(Part.CLIP, abs(clipped) > 0, clipped),
    ]


def _evidence(neighborhood: Neighborhood, users: Codes, items: Codes) -> tuple[Parts, list[Parts]]:
    table, cells = neighborhood.neighbors.witnesses, neighborhood.oriented(users, items)
    peers, worth = (list_peers(table, values, *cells, ALL) for values in (neighborhood.entries, neighborhood.worth))
    weights, trend = neighborhood.neighbors.evidence.values[peers.positions], neighborhood.trend[items]
    contribution = neighborhood.gain(users, items)[peers.cells] * weights * worth.ratings
    evidence = sums_by(peers.cells, contribution, len(users))
    scored, positive = (evidence != 0) & (evidence + trend > 0), evidence + trend > 0
    parts = _neighbors(
        peers.cells, table.columns[peers.positions], table.values[peers.positions], peers.ratings, contribution
    )
    return parts.take(scored[peers.cells]), [plain(Part.POPULAR, ~scored | (trend > 0), trend * positive)]


def _neighbors(cells: Codes, neighbors: Codes, similarity: Floats, rating: Floats, contribution: Floats) -> Parts:
    ones = np.ones(len(cells), np.int32)
    return Parts(cells, ones * Part.NEIGHBOR, neighbors, ones, similarity, rating, contribution)


def plain(part: Part, where: Array, contribution: Floats) -> Parts:
    """A part that names no neighbor, for the cells where `where` holds."""
    cells = codes(np.flatnonzero(where))
    ones, blank = np.ones(len(cells), np.int32), np.full(len(cells), np.nan)
    return Parts(cells, ones * part, -ones, 0 * ones, blank, blank, contribution[cells])


def _by_rating(peers: Parts) -> Parts:
    """One row for all the peers who gave the same rating, with their mean similarity and no id."""
    _, first, row, count = np.unique(
        peers.cells + 1j * peers.rating, return_index=True, return_inverse=True, return_counts=True
    )
    return peers.take(first)._replace(
        neighbors=np.full(len(first), -1, np.int32),
        peers=codes(count),
        similarity=sums_by(row, peers.similarity) / count,
        contribution=sums_by(row, peers.contribution),
    )
