"""`r4tings evaluate` and `r4tings tune`: scoring configs on one split."""

import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError, suggestion
from r4tings.evaluation.top_n import ACCURACY, APART, VARIETY
from r4tings.job.progress import Progress
from r4tings.job.tuning.trial import Score, Trial
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config, parse_edit, parse_value

ERRORS = ("rmse", "mae")
METRICS = (*ERRORS, "coverage", *ACCURACY, *APART, *VARIETY)
_KS = (2, 5, 10, 20, 50)


@dataclass(frozen=True)
class Outcome:
    """The scores in the order given, and the best config with its model."""

    scores: Sequence[Score]
    best: Score
    config: Config
    model: NeighborModel


def default_axes(base: Config, metric: str, by_time: bool) -> list[str]:
    """What matters most for this config and metric. Later rows are best foretold by recent ones, if time is tested."""
    chain = base.chain()
    measurer, axes = chain.measurers[0], []
    if metric in ERRORS or not measurer.hasParam("regParam"):
        axes = ["measurer.shrinkage=0,25,100"] * measurer.hasParam("shrinkage") + [
            "predictor.k=10,20,40"
        ] * chain.columns.rated
    elif by_time and measurer.hasParam("halfLife"):
        axes = ["measurer.halfLife=none,30d"]
    else:
        penalties = ["measurer.regParam=10,30,100", "measurer.dropout=0.1,0.3,1"]
        axes = penalties if measurer.hasParam("dropout") else ["measurer.regParam=30,100,300"]
    if by_time and metric not in ERRORS:
        axes = [axis for axis in axes if axis.startswith("measurer.")]
        axes += ["predictor.trendWeight=0.3,3,30", "predictor.trendHalfLife=1d,3d,14d"]
    return axes or ["measurer.maxNeighbors=30,100,300"]


def grid(base: Config, axes: Sequence[str]) -> dict[str, Config]:
    """A checked config for each combination of `table.key=a,b,c`, with the predictor's varying fastest."""
    values: dict[str, Any] = {}
    for axis in sorted(axes, key=lambda axis: axis.startswith("predictor.")):
        name, listed = parse_edit(axis)
        values[name] = (
            listed
            if isinstance(listed, list)
            else [parse_value(one.strip()) for one in axis.partition("=")[2].split(",")]
        )
    points = [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
    return {
        " ".join(f"{name.partition('.')[2]}={value}" for name, value in point.items()): base.edited(point)
        for point in points
    }


def check(configs: Mapping[str, Config], metric: str) -> None:
    """Refuse, before any work, configs that cannot be scored side by side."""
    first = next(iter(configs.values()))
    if metric not in METRICS:
        raise R4tingsError(f"There is no metric '{metric}'. {suggestion(metric, METRICS)}")
    if metric in METRICS[:3] and not first.chain().columns.rated:
        raise R4tingsError(f"Strengths and clicks have no ratings to give {metric}. Use --metric ndcg.")
    for config in configs.values():
        config.chain()
        if any(config.tables.get(table) != first.tables.get(table) for table in ("input", "cleaner")):
            raise R4tingsError("Configs are scored on one split, so their [input] and [cleaner] must be the same.")


def compare(
    trial: Trial, configs: Mapping[str, Config], metric: str, progress: Progress, curves_for_all: bool
) -> Outcome:
    """Score each config. One that differs from the last only in its predictor reuses its table."""
    scores: list[Score] = []
    best, previous = None, None
    tables: Sequence[NeighborTable] = ()
    for name, config in configs.items():
        with progress.phase(name):
            started = time.perf_counter()
            recipe = trial.train.chain(config).recipe
            measuring = repr((recipe.preparations, recipe.measurings))
            model, tables = trial.fit(config, tables if measuring == previous else ())
            previous = measuring
            scores.append(trial.score(name, trial.errors(model), trial.lists(model), started))
            if curves_for_all:
                _trace_k(trial, model, scores[-1])
        if best is None or _merit(scores[-1], metric) > _merit(best.best, metric):
            best = Outcome(scores, scores[-1], config, model)
    assert best is not None
    if not curves_for_all:
        _trace_k(trial, best.model, best.best)
    return best


def _merit(score: Score, metric: str) -> tuple[float, float]:
    """Higher is better. RMSE settles ties, such as those between values of k, which lists do not depend on."""
    return round(score.metrics.get(metric, score.metrics["ndcg"]), 12) * (
        -1 if metric in ERRORS else 1
    ), -score.metrics.get("rmse", 0)


def _trace_k(trial: Trial, model: NeighborModel, score: Score) -> None:
    least = model.stages[-1].getMinNeighbors() or 1
    if "rmse" in score.metrics:
        score.error_by_k = trial.error_by_k(model, [k for k in _KS if k >= least])
