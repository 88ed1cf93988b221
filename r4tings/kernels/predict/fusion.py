"""Blending estimates from similar users, similar items, and both (Wang, de Vries and Reinders, 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes, Floats
from r4tings.kernels.core.jit import kernel, span
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.predict.explanation import Part, Parts, arranged, closing, plain
from r4tings.kernels.predict.neighborhood import Cells, Neighborhood, Source, conclude
from r4tings.kernels.predict.peers import Centering, weigh_peers
from r4tings.kernels.predict.profile import Profile
from r4tings.kernels.predict.settings import Settings

_PARTS = Part.SIMILAR_USERS, Part.SIMILAR_ITEMS, Part.SIMILAR_BOTH


class Votes(NamedTuple):
    """For some cells, the rows (peers, Σ w x deviation, Σ |w|) of one of the three estimates."""

    estimate: int
    users: Codes
    items: Codes
    sums: Floats

    def take(self, chosen: Array) -> "Votes":
        """The cells at these positions."""
        return Votes(self.estimate, self.users[chosen], self.items[chosen], self.sums[:, chosen])


def one_sided(neighborhood: Neighborhood, users: Codes, items: Codes) -> Votes:
    """The estimate from this neighborhood's group, on ratings less their user's mean."""
    member, other = neighborhood.oriented(
        neighborhood.profile.traits[0].mean, np.zeros(len(neighborhood.profile.traits[1].mean))
    )
    centering, neighbors = Centering(member, other, np.ones(len(member))), neighborhood.neighbors
    sums = weigh_peers(
        neighbors.peers,
        neighbors.weights,
        neighborhood.ratings,
        *neighborhood.oriented(users, items),
        neighborhood.settings.k,
        centering,
    )
    return Votes(neighborhood.axis, users, items, np.array(sums))


def two_sided(
    tables: Sequence[Sparse], ratings: Sparse, users: Codes, items: Codes, profile: Profile, settings: Settings
) -> Votes:
    """What these users' rows of `ratings` say, from the k most similar users on the k most similar items."""
    sums = np.zeros((3, len(users)))
    _cross(
        tables[0], tables[1], ratings, profile.traits[0].mean, users, items, settings.k, settings.amplification, sums
    )
    return Votes(2, users, items, sums)


@dataclass(frozen=True)
class Blend:
    """The shares of the three estimates, and what turns their blend into a prediction."""

    shares: tuple[float, float, float]
    profile: Profile
    settings: Settings

    def __call__(self, votes: Sequence[Votes]) -> tuple[Cells, Floats]:
        """The cells, in id order, and what each estimate adds to the user's mean."""
        width = len(self.profile.traits[1].mean)
        keys = [vote.users.astype(np.int64) * width + vote.items for vote in votes]
        cells = np.unique(np.concatenate(keys))
        sums = np.zeros((3, 3, len(cells)))
        for vote, key in zip(votes, keys, strict=True):
            sums[:, vote.estimate, np.searchsorted(cells, key)] += vote.sums
        peers, total, mass = sums
        shares = np.array(self.shares)[:, None] * ((peers >= self.settings.min_neighbors) & (mass > 0))
        with np.errstate(invalid="ignore"):
            added = shares / shares.sum(0) * np.nan_to_num(total / (mass + self.settings.damping))
        users, items = (codes.astype(np.int32) for codes in np.divmod(cells, width))
        estimate = self.profile.traits[0].mean[users] + added.sum(0)
        return conclude(
            users, items, estimate, (peers * (shares > 0)).sum(0).astype(np.int32), self.profile, self.settings
        ), added

    def parts(self, cells: Cells, added: Floats, of_score: bool) -> Parts:
        """The user's mean and the three estimates, as an explanation."""
        warm = cells.source == Source.NEIGHBORS
        estimates = [plain(part, warm & (share != 0), share) for part, share in zip(_PARTS, added, strict=True)]
        weights = self.profile.item_weights()[cells.items] if of_score and self.settings.idf else None
        return arranged(
            [plain(Part.CENTER, warm, self.profile.traits[0].mean[cells.users]), *estimates, *closing(cells, of_score)],
            weights,
        )


@kernel
def _cross(
    by_user: Sparse,
    by_item: Sparse,
    ratings: Sparse,
    means: Floats,
    users: Codes,
    items: Codes,
    k: int,
    power: float,
    sums: Floats,
) -> None:
    for cell, user in enumerate(users):
        first = by_item.indptr[items[cell]]
        for rank, at in enumerate(span(by_user.indptr, user)):
            if rank == k or by_user.values[at] <= 0:
                break
            peer = by_user.columns[at]
            start, stop = ratings.indptr[peer], ratings.indptr[peer + 1]
            for item_at in range(first, min(first + k, by_item.indptr[items[cell] + 1])):
                if start == stop or by_item.values[item_at] <= 0:
                    break
                found = start + np.searchsorted(ratings.columns[start:stop], by_item.columns[item_at])
                if found < stop and ratings.columns[found] == by_item.columns[item_at]:
                    weight = (1 / by_user.values[at] ** 2 + 1 / by_item.values[item_at] ** 2) ** (-power / 2)
                    sums[0, cell] += 1
                    sums[1, cell] += weight * (ratings.values[found] - means[peer])
                    sums[2, cell] += weight
