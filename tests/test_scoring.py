"""The ranking loops against a dense product, however the work is shared between pulling and pushing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from r4tings.kernels.core import top_products as scoring
from r4tings.kernels.core.arrays import codes
from r4tings.kernels.core.candidates import Candidates
from r4tings.kernels.core.sparse import from_cells


def sparse(matrix):
    rows, columns = np.nonzero(matrix)
    return from_cells(rows, columns, matrix[rows, columns], len(matrix))


@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 0.14, 0.2, 99]), st.sampled_from([1, 10, 700]), st.booleans())
def test_top_products_are_those_of_the_dense_product(seed, share, keep, signed):
    random, (height, middle, width) = np.random.default_rng(seed), (75, 60, 700)
    left = random.integers(1, 6, (height, middle)) * (random.random((height, middle)) < random.random((height, 1)))
    right = (random.random((width, middle)) - 0.3 * signed) * (random.random((width, middle)) < 0.2)
    right *= random.permutation(np.arange(1, width + 1))[:, None] ** -0.7
    seen, rows = (
        random.random((height, width)) < 0.1,
        codes(np.flatnonzero(random.random(height) < random.choice([0.2, 0.9]))),
    )
    gain = random.choice([0, 0, 0, 0.5, 2], width)
    factors = scoring.Factors(random.random(height), random.random(width) - 0.3, gain, 2.0)
    bonus = random.choice([0, 0.01, 3], width) * random.random(width) * (gain > 0) * (seed % 3 > 0)
    candidates = Candidates.of(sparse(right), share * random.random(middle), np.where(gain > 0, bonus, 9), True)
    candidates = candidates.among(gain > 0, narrow=seed % 2 > 0)
    found = scoring.top_products(sparse(left), candidates, sparse(seen), rows, factors, keep)
    quality = np.clip(factors.row[:, None] + factors.candidate, 0, 1)
    expected = ((left @ right.T * gain * quality + bonus) * ~seen)[rows]
    best = [order[scores[order] > 0][:keep] for scores, order in zip(expected, np.argsort(-expected), strict=True)]
    assert found.columns.tolist() == np.concatenate(best).tolist()
    assert_allclose(found.values, expected[np.repeat(np.arange(len(rows)), found.lengths), found.columns])
