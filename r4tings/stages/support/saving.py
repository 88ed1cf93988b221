"""Stages as JSON, and back."""

import importlib
from typing import Any

from r4tings.errors import R4tingsError
from r4tings.stages.params import Configurable
from r4tings.stages.similarity import SimilarityMeasurer


def describe(stage: Any, **more: Any) -> dict[str, Any]:
    """A stage as JSON. Its defaults are kept too, so that it behaves the same if they change."""
    stage.checkSavable()
    if isinstance(stage, SimilarityMeasurer) and type(stage).prepare is SimilarityMeasurer.prepare:
        more["measure"] = stage.measure().text()
    return {
        "class": f"{type(stage).__module__}.{type(stage).__name__}",
        "uid": stage.uid,
        "paramMap": {name: value for name, value in stage.chosen().items() if name != "stages"},
        "defaultParamMap": {param.name: value for param, value in stage._defaultParamMap.items()},
        **more,
    }


def revive(description: dict[str, Any]) -> Any:
    """The stage that `describe` described."""
    module, _, name = description["class"].rpartition(".")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        kind = None
    if not (isinstance(kind, type) and issubclass(kind, Configurable)):
        raise R4tingsError(f"The saved stage {description['class']} cannot be imported. Put its module on PYTHONPATH.")
    stage = kind()._resetUid(description["uid"])
    return stage._setDefault(**description["defaultParamMap"]).setParams(**description["paramMap"])
