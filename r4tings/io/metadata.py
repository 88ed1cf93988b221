"""The layout of a saved model: parquet tables, and one line of JSON where Spark ML looks for it."""

import json
from typing import Any

from r4tings.errors import R4tingsError
from r4tings.io.publication import Layout, restore
from r4tings.io.stores import Store
from r4tings.recipe.recipe import TABLES

FORMAT_VERSION = 1
_METADATA = "metadata/part-00000"
MODEL = Layout(
    "metadata",
    ("ratings", *TABLES),
    lambda store: store.is_file(_METADATA) and b'"formatVersion"' in store.read(_METADATA),
)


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
