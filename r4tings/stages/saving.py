"""The format of a saved model: parquet tables, and one line of JSON where Spark ML looks for it."""

import importlib
import json
from typing import Any

from r4tings.errors import R4tingsError
from r4tings.files.publication import Layout, restore
from r4tings.files.stores import Store
from r4tings.stages.chain import TABLES
from r4tings.stages.params import Configurable

FORMAT_VERSION = 1
_METADATA = "metadata/part-00000"
MODEL = Layout(
    "metadata",
    ("ratings", *TABLES),
    lambda store: store.is_file(_METADATA) and b'"formatVersion"' in store.read(_METADATA),
)


def describe(stage: Any, **more: Any) -> dict[str, Any]:
    """A stage as JSON. Its defaults are kept too, so that it behaves the same if they change."""
    stage.checkSavable()
    return {
        "class": f"{type(stage).__module__}.{type(stage).__name__}",
        "uid": stage.uid,
        "paramMap": {name: value for name, value in stage.chosen().items() if name not in more},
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


def write_metadata(store: Store, folder: str, description: dict[str, Any], spark_version: str) -> None:
    """Write a description into a folder of the store."""
    metadata = {"formatVersion": FORMAT_VERSION, "sparkVersion": spark_version, **description}
    store.write(f"{folder}/{_METADATA}".lstrip("/"), json.dumps(metadata).encode() + b"\n")


def read_metadata(store: Store, kind: str) -> dict[str, Any]:
    """The description in a saved folder, which must be that of the class named `kind`."""
    restore(store, MODEL)
    if not MODEL.recognize(store):
        raise R4tingsError(
            f"There is no saved r4tings model at {store.uri}. A job's is in its output's model/, with --save-model."
        )
    metadata: dict[str, Any] = json.loads(store.read(_METADATA))
    if metadata["formatVersion"] > FORMAT_VERSION:
        raise R4tingsError(
            f"This model has format {metadata['formatVersion']}, and this r4tings reads up to "
            f"{FORMAT_VERSION}. Upgrade r4tings."
        )
    if (saved := metadata["class"].rpartition(".")[2]) != kind:
        raise R4tingsError(f"{store.uri} holds a {saved}, not a {kind}. Load it with {saved}.load.")
    return metadata
