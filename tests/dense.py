"""The formulas of docs/method.md in plain NumPy. A matrix is members x others, NaN where missing."""

import numpy as np


def biases(r, damping=5, passes=2):
    mean, users = np.nanmean(r), np.zeros(len(r))
    for _ in range(passes):
        items = np.nansum(r - mean - users[:, None], 0) / ((~np.isnan(r)).sum(0) + damping)
        users = np.nansum(r - mean - items, 1) / ((~np.isnan(r)).sum(1) + damping)
    return mean + users[:, None] + items


def centered(r, axis=1):
    return np.round(r - np.nanmean(r, axis, keepdims=True), 13)


def deviation(r, axis=1):
    count = (~np.isnan(r)).sum(axis, keepdims=True)
    return np.sqrt(np.nansum(centered(r, axis) ** 2, axis, keepdims=True) / np.maximum(count - 1, 1))


def cosine(x, y, w):
    return (w * x * y).sum() / np.sqrt((w * x * x).sum() * (w * y * y).sum())


def correlation(x, y, w):
    return cosine(*(np.round(v - (w * v).sum() / w.sum(), 13) for v in (x, y)), w)


FORMULAS = {
    "cosine": cosine,
    "pearson": cosine,
    "corated_pearson": correlation,
    "adjusted_cosine": cosine,
    "euclidean": lambda x, y, w: 1 / (1 + np.sqrt((w * (x - y) ** 2).sum())),
    "manhattan": lambda x, y, w: 1 / (1 + (w * abs(x - y)).sum()),
    "mean_squared_difference": lambda x, y, w: 1 / (1 + (w * (x - y) ** 2).sum() / w.sum()),
    "jaccard": lambda x, y, w: w[(x == 1) & (y == 1)].sum() / w[(x == 1) | (y == 1)].sum(),
    "simple_matching": lambda x, y, w: w[x == y].sum() / w.sum(),
    "extended_jaccard": lambda x, y, w: (w * x * y).sum() / (w * (x * x + y * y - x * y)).sum(),
}


def supports(r):
    rated = (~np.isnan(r)).astype(int)
    return rated @ rated.T


def similarities(
    r,
    name="cosine",
    imputeZero=False,
    idf=False,
    minSupport=None,
    significance=None,
    shrinkage=0,
    minSimilarity=None,
    maxNeighbors=None,
):
    r = {"pearson": centered(r), "adjusted_cosine": centered(r, 0)}.get(name, r)
    rated, values, support = ~np.isnan(r), np.nan_to_num(r), supports(r)
    weights = np.log(len(r) / rated.sum(0)) if idf else np.ones(r.shape[1])
    result = np.full(support.shape, np.nan)
    with np.errstate(all="ignore"):
        for a, b in zip(*np.nonzero(support), strict=True):
            used, n = rated[a] | rated[b] if imputeZero else rated[a] & rated[b], support[a, b]
            value = FORMULAS[name](values[a, used], values[b, used], weights[used])
            value *= min(n / significance, 1) if significance else 1
            result[a, b] = 0 if n < (minSupport or (1 if imputeZero else 2)) else value * n / (n + shrinkage)
    np.fill_diagonal(result, np.nan)
    if minSimilarity is not None:
        result[np.round(result, 11) <= minSimilarity] = np.nan
    plain = imputeZero or significance or shrinkage
    for row, keys in zip(result, result * (1 if plain else support / (support + 100)), strict=True):
        row[best_first(keys)[maxNeighbors or len(r) :]] = np.nan
    return result


def best_first(keys):
    """The positions that are not NaN, the highest key first and then the smaller position."""
    return sorted(np.flatnonzero(~np.isnan(keys)), key=lambda at: -float(f"{keys[at]:.10e}") * (abs(keys[at]) > 1e-14))


def predictions(
    r, s, baseline, weightedAverage="mean_centering", k=20, minNeighbors=2, minSimilarity=0, amplification=1, damping=0
):
    """Unclipped; NaN for a cold start."""
    mean = np.nanmean(r, 1, keepdims=True) + np.zeros(r.shape)
    center = {"simple": np.zeros(r.shape), "baseline": baseline}.get(weightedAverage, mean)
    spread = deviation(r)[:, 0] if weightedAverage == "z_score" else np.ones(len(r))
    result = np.full(r.shape, np.nan)
    for u, i in np.ndindex(r.shape):
        peers = [v for v in best_first(s[u]) if s[u, v] > minSimilarity and s[u, v] != 0 and not np.isnan(r[v, i])][:k]
        if len(peers) < minNeighbors:
            continue
        w = np.sign(s[u, peers]) * abs(s[u, peers]) ** amplification
        if weightedAverage == "vote":
            result[u, i] = max(r[peers, i], key=lambda value: round(w[r[peers, i] == value].sum(), 11))
            continue
        deviations = [(r[v, i] - center[v, i]) / spread[v] if spread[v] else 0 for v in peers]
        result[u, i] = center[u, i] + spread[u] * (w @ deviations) / (
            abs(w).sum() + (0 if weightedAverage == "simple" else damping)
        )
    return result


def evidence(r, s, baseline, trustShrinkage=100, trustExponent=0.25):
    low, high, counts, support = np.nanmin(r), np.nanmax(r), (~np.isnan(r)).sum(1), supports(r)
    trust = support / np.sqrt(np.outer(counts, counts)) * support / np.maximum(support + trustShrinkage, 1e-9)
    trust *= (counts[:, None] / counts.max()) ** trustExponent
    quality = np.clip((baseline - low) / (high - low), 0, 1)
    return quality * ((np.where(s > 0, s, 0) * trust) @ np.nan_to_num(r - min(low, 0)))


def preferences(r, floor=0.25):
    """0 where there is no entry."""
    values = r[~np.isnan(r)]
    share = ((values < r[..., None]).mean(-1) + (values <= r[..., None]).mean(-1)) / 2
    v = floor + (1 - floor) * (share if len(set(values)) > 1 else 1)
    return np.where(np.isnan(r) | (r < 0), 0, v)


def learned(r, v, maxNeighbors=100, regParam=30, dropout=0.3, activityExponent=0.5):
    """Items x items, NaN where the table has no row. `r` is users x items, and `v` its preferences."""
    n = (~np.isnan(r)).sum(1)
    a = n**-activityExponent * n.sum() / (n ** (1.0 - activityExponent)).sum()
    gram = v.T @ (a[:, None] * v)
    with np.errstate(all="ignore"):
        cosines = np.where(gram > 0, gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))), np.nan)
    np.fill_diagonal(cosines, np.nan)
    weights = np.full(gram.shape, np.nan)
    for t, row in enumerate(cosines):
        c = best_first(row)[:maxNeighbors]
        weights[t, c] = np.linalg.solve(gram[np.ix_(c, c)] + np.diag(regParam + dropout * gram[c, c]), gram[c, t])
    return weights
