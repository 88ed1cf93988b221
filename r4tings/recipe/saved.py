"""The recipe that a saved model describes, read without Spark."""

from collections.abc import Mapping
from typing import Any

from r4tings.recipe.measure import Comparing, Learning, Measure
from r4tings.recipe.recipe import AnyStep, Recipe
from r4tings.recipe.steps import (
    Cleaning,
    Clustering,
    Measuring,
    Normalizing,
    Predicting,
    RatingColumns,
    Reducing,
    Regressing,
    from_params,
)


def saved_recipe(metadata: Mapping[str, Any]) -> Recipe:
    """From a saved model's metadata. The model's own Params override its predictor's."""
    stages, own = metadata["stages"], metadata["paramMap"]
    params = [stage["defaultParamMap"] | stage["paramMap"] for stage in stages]
    params[-1] |= {name: own[name] for name in ("coldStartStrategy",) if name in own}
    steps = [_step(values, stage.get("measure")) for values, stage in zip(params, stages, strict=True)]
    return Recipe.of(RatingColumns.of(params[0]), steps)


def _step(params: Mapping[str, Any], measure: str | None) -> AnyStep:
    """A stage is known by a Param that only its kind has, since its class may be the user's own subclass.

    A measure of sums that was saved without its formula gives a bare `Measuring`: its table can still be served.
    """
    if measure:
        parsed = Measure.parse(measure)
        return from_params(
            Learning if "activityExponent" in params else Comparing, params, measure=parsed, prepare=parsed.prepare
        )
    kinds: dict[str, Any] = {
        "imputeZero": Measuring,
        "regParam": Regressing,
        "rank": Reducing,
        "numProbes": Clustering,
        "minPerUser": Cleaning,
    }
    for name, kind in kinds.items():
        if name in params:
            step: AnyStep = from_params(kind, params)
            return step
    return Predicting.of(params) if "weightedAverage" in params else Normalizing.of(params)
