"""Top-N lists and unrated cells, for users (axis 0) or for items (axis 1)."""

from collections.abc import Iterator

import numpy as np

from r4tings.choices import ColdStartStrategy
from r4tings.kernels.core.arrays import Codes, Floats, Mask, codes, settle
from r4tings.kernels.core.candidates import Candidates, shares_of
from r4tings.kernels.core.sparse import Sparse, from_cells
from r4tings.kernels.core.top_k import ALL, best
from r4tings.kernels.core.top_products import Factors, reach, top_products
from r4tings.kernels.predict.neighborhood import Cells, Neighborhood, Source
from r4tings.kernels.predict.profile import Profile
from r4tings.kernels.predict.settings import Settings
from r4tings.kernels.rank.filling import fill, shared_entries

_CELLS_AT_A_TIME = 2_000_000
_ROWS_WORTH_NARROWING = 1000
_LAST = -1e100
"""A popular filler scores this over its share of all votes, until the lists are final."""


def unrated(neighborhood: Neighborhood, axis: int, rows: Codes, allowed: Mask, seen: Sparse) -> Iterator[Cells]:
    """Every cell of these rows that is not `seen`, and has enough peers and an allowed candidate."""
    table, ratings = (
        matrix._replace(values=np.ones(matrix.size)) for matrix in (neighborhood.neighbors.peers, neighborhood.ratings)
    )
    left, others = (table, ratings) if axis == neighborhood.axis else (ratings, table)
    right = Candidates.of(others, shares_of(left, len(table.rows)))
    factors = Factors(np.ones(len(left.rows)), np.zeros(len(allowed)), allowed * 1.0, 1.0)
    for chunk in _chunks(left, right, rows):
        counted = top_products(left, right, seen, chunk, factors, ALL)
        cells = _predict(neighborhood, axis, counted.filter(counted.values >= neighborhood.settings.min_neighbors))
        yield cells.take(cells.source == Source.NEIGHBORS)


def recommend(neighborhood: Neighborhood, axis: int, rows: Codes, allowed: Mask, top: int, seen: Sparse) -> Cells:
    """The best `top` allowed candidates of each row that are not `seen`, best first. `rows` must ascend."""
    settings = neighborhood.settings
    if neighborhood.by_evidence:
        parts = list(_by_evidence(neighborhood, axis, rows, allowed, top, seen))
    else:
        parts = [
            cut(weighted(cells, neighborhood.profile, neighborhood.settings), axis, top)
            for cells in unrated(neighborhood, axis, rows, allowed, seen)
        ]
    cells = Cells.join(parts) if len(parts) > 1 else parts[0]
    if not settings.falls_back or len(cells.score) == top * len(rows):
        return cells
    return _filled(neighborhood, axis, rows, allowed, top, seen, cells)


def rank_named(neighborhood: Neighborhood, axis: int, named: Sparse, top: int, seen: Sparse) -> Cells:
    """What `recommend` would give each row, if it were allowed only the row's own entries of `named`."""
    settings, profile = neighborhood.settings, neighborhood.profile
    named = named.filter(~shared_entries(named, seen, len(profile.traits[1 - axis].popularity)))
    rows, falls_back = named.entry_rows(), settings.falls_back
    users, items = (named.columns, rows) if axis else (rows, named.columns)
    if neighborhood.by_evidence:
        total, trend = neighborhood.evidence(users, items)[1], neighborhood.trend[items]
        scores = neighborhood.score(users, items, total)
        alone = (total == 0) & (trend > 0) & (falls_back and axis == 0)
        scored = alone | (scores > trend if axis else (total != 0) & (scores > 0))
    if not neighborhood.by_evidence or settings.cold_start_strategy is ColdStartStrategy.DROP:
        predicted = weighted(neighborhood.predict(users, items), profile, settings)
        warm = predicted.source == Source.NEIGHBORS
        scores, scored, alone = (
            (scores, scored & warm, alone) if neighborhood.by_evidence else (predicted.score, warm, warm & False)
        )
    popularity = settle(profile.traits[1 - axis].popularity)[named.columns]
    with np.errstate(divide="ignore"):
        scores = np.where(scored, scores, _LAST / np.minimum(popularity, 1))
    ranked = named._replace(values=scores, support=codes(alone | ~scored)).filter(
        scored | (falls_back & (popularity > 0))
    )
    chosen = best(ranked, top)
    cells = _predict(neighborhood, axis, chosen)._replace(score=chosen.values)
    cells.source[chosen.support == 1] = Source.POPULAR
    return cells


def cut(cells: Cells, axis: int, top: int) -> Cells:
    """Each row's best `top` cells by score, in row order and best first."""
    rows, at = np.unique(cells[axis], return_inverse=True)
    scores = from_cells(at, cells[1 - axis], cells.score, len(rows), np.arange(len(at)))
    return cells.take(best(scores, top).support)


def ranks(cells: Cells, axis: int) -> tuple[Floats, Codes]:
    """The final score and the rank of cells that come row by row, best first."""
    rows = cells[axis]
    rank = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)
    return np.where(cells.score <= _LAST, 0.0, cells.score), codes(rank)


def _by_evidence(
    neighborhood: Neighborhood, axis: int, rows: Codes, allowed: Mask, top: int, seen: Sparse
) -> Iterator[Cells]:
    own, neighbors = axis == neighborhood.axis, neighborhood.neighbors
    left, right = (neighbors.evidence, neighborhood.candidates) if own else (neighborhood.worth, neighbors.candidates)
    right = right.among(allowed, narrow=len(rows) >= _ROWS_WORTH_NARROWING)
    settings, quality = neighborhood.settings, neighborhood.qualities
    gain = allowed * (neighborhood.profile.item_weights() if settings.idf and axis == 0 else 1.0)
    factors = Factors(quality[axis], quality[1 - axis], gain, max(gain.max(initial=0), 1e-9))
    # A cold cell that is to be dropped must not take a place, so then all are predicted first.
    dropping = settings.cold_start_strategy is ColdStartStrategy.DROP
    for chunk in _chunks(left, right, rows) if dropping else [rows]:
        scored = top_products(left, right, seen, chunk, factors, ALL if dropping else top)
        cells = _predict(neighborhood, axis, scored)._replace(score=scored.values)
        cells.source[scored.support == 1] = Source.POPULAR
        if axis == 1:
            # An item's weight and its trend are the same for all its users, so they do not change its list.
            cells = weighted(cells, neighborhood.profile, settings)
            cells = cells._replace(score=cells.score + neighborhood.trend[cells.items])
        cells = cells if neighborhood.rated else cells._replace(prediction=cells.score)
        yield cut(cells.reported(settings), axis, top) if dropping else cells


def weighted(cells: Cells, profile: Profile, settings: Settings) -> Cells:
    """The cells with each score times its item's weight, if `idf` is on."""
    return cells._replace(score=cells.score * profile.item_weights()[cells.items]) if settings.idf else cells


def _predict(neighborhood: Neighborhood, axis: int, chosen: Sparse) -> Cells:
    rows = chosen.entry_rows()
    return neighborhood.predict(chosen.columns, rows) if axis else neighborhood.predict(rows, chosen.columns)


def _chunks(left: Sparse, right: Candidates, rows: Codes) -> list[Codes]:
    batch = np.cumsum(reach(left, right, rows)) // _CELLS_AT_A_TIME
    return np.split(rows, np.flatnonzero(np.diff(batch)) + 1)


def _filled(
    neighborhood: Neighborhood, axis: int, rows: Codes, allowed: Mask, top: int, seen: Sparse, cells: Cells
) -> Cells:
    counts = settle(neighborhood.profile.traits[1 - axis].popularity)
    candidates = np.flatnonzero(allowed & (counts > 0))
    enough = top + int((seen.indptr[rows + 1] - seen.indptr[rows]).max(initial=0))
    if enough < len(candidates):
        candidates = candidates[counts[candidates] >= np.partition(counts[candidates], -enough)[-enough]]
    popular = codes(candidates[np.argsort(-counts[candidates], kind="stable")])
    found = from_cells(np.searchsorted(rows, cells[axis]), cells[1 - axis], cells.score, len(rows))
    short, extra = fill(found._replace(rows=rows), seen, popular, len(allowed), top)
    fillers = neighborhood.predict(extra, short) if axis else neighborhood.predict(short, extra)
    fillers = fillers._replace(
        source=np.full(len(extra), Source.POPULAR, np.int8), score=_LAST / np.minimum(counts[extra], 1)
    )
    cells = Cells.join([cells, fillers])
    return cells.take(np.argsort(cells[axis], kind="stable"))
