"""The files of a saved model: parquet tables, and one line of JSON where Spark ML looks for it.

Format 2 lists each table's files with their sizes, and has a checksum of each table's rows and of the JSON itself.
Format 1 has none of those, so only what its tables say of each other can be checked.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from r4tings.errors import R4tingsError
from r4tings.io.publication import Layout, Published, read_published
from r4tings.io.stores import Store
from r4tings.kernels.core.checksum import checksum
from r4tings.kernels.core.ids import among, lookup
from r4tings.kernels.core.matrix import Block, Matrix
from r4tings.recipe.recipe import TABLES

FORMAT_VERSION = 2
_METADATA = "metadata/part-00000"
_SPARKS_OWN = re.compile(rb'\{"class": ?"(pyspark|org\.apache)\.')
_REMEDY = "Copy the model again, or fit and save it again."
MODEL = Layout(
    _METADATA,
    ("ratings", *TABLES),
    lambda store: store.is_file(_METADATA) and b'"formatVersion"' in store.read(_METADATA),
)
Loaded = TypeVar("Loaded")


def write_metadata(
    store: Store, folder: str, description: dict[str, Any], spark_version: str, tables: Mapping[str, Matrix]
) -> None:
    """Describe a stage in a folder of the store, in which these tables have been written."""
    parts = {}
    for name, matrix in tables.items():
        rows, total = checksum(matrix)
        parts[name] = {"files": _data_files(store, f"{folder}/{name}"), "rows": rows, "checksum": total}
    metadata = {"formatVersion": FORMAT_VERSION, "sparkVersion": spark_version, **description, "parts": parts}
    content = json.dumps(metadata | {"checksum": _digest(metadata)})
    store.write(f"{folder}/{_METADATA}".lstrip("/"), content.encode() + b"\n")


def identity(store: Store, folder: str) -> str:
    """A digest of the metadata in a folder, which tells a saved model from any other."""
    return hashlib.sha256(store.read(f"{folder}/{_METADATA}")).hexdigest()


def load_saved(store: Store, kind: str, read: Callable[["Saved"], Loaded]) -> Loaded:
    """What `read` makes of the saved object of class `kind`. During a save that is the old one or the new one.

    A model is also found inside a saved `PipelineModel` or validator that holds just one.
    """

    def whole(published: Published | None) -> Loaded:
        if published is None or _SPARKS_OWN.match(published.marker):
            if kind == "NeighborModel" and len(inner := _models_inside(store, "")) == 1:
                return load_saved(store.at(inner[0]), kind, read)
            raise R4tingsError(
                f"There is no saved r4tings model at {store.uri}: no {_METADATA} of ours, nor a Pipeline that holds "
                "exactly one model. A job's is in its output's model/, with --save-model."
            )
        saved = Saved.of(published, kind)
        loaded = read(saved)
        if "parts" not in saved.metadata and not published.is_current():
            raise R4tingsError(f"{store.uri} was replaced while it was being read.")
        return loaded

    return read_published(store, MODEL, whole)


@dataclass(frozen=True)
class Saved:
    """A saved object's metadata, which has been checked, and the means to check its tables."""

    published: Published
    metadata: dict[str, Any]

    @staticmethod
    def of(published: Published, kind: str) -> "Saved":
        """Read the metadata, which must be that of the class named `kind`."""
        with Saved(published, {}).parsing():
            metadata = json.loads(published.marker)
            if metadata["formatVersion"] > FORMAT_VERSION:
                raise R4tingsError(
                    f"This model has format {metadata['formatVersion']}, and this r4tings reads up to "
                    f"{FORMAT_VERSION}. Upgrade r4tings."
                )
            if (metadata["formatVersion"] > 1 or "parts" in metadata) and metadata.pop("checksum") != _digest(metadata):
                raise ValueError("it is not as it was saved")
            if (saved := metadata["class"].rpartition(".")[2]) != kind:
                raise R4tingsError(f"{published.uri('')} holds a {saved}, not a {kind}. Load it with {saved}.load.")
        return Saved(published, metadata)

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Blames the metadata's file for whatever cannot be made sense of inside the block."""
        try:
            yield
        except R4tingsError:
            raise
        except (ValueError, KeyError, IndexError, TypeError, AttributeError, AssertionError, RecursionError) as error:
            raise self.damaged(_METADATA, f"cannot be read ({type(error).__name__}: {error})") from None

    @contextlib.contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Blames a part for input that is refused inside the block."""
        try:
            yield
        except (R4tingsError, pa.ArrowException, OSError, KeyError) as error:
            raise self.damaged(part, f"cannot be used: {str(error).partition('. ')[0].rstrip('.')}") from None

    def damaged(self, part: str, fault: str) -> R4tingsError:
        """The error for a part of the model."""
        return R4tingsError(f"The saved model is damaged: {self.published.uri(part)} {fault}. {_REMEDY}")

    def files(self, tables: int) -> dict[str, list[str]]:
        """The files of the ratings and of this many tables, as paths in the store. All must be as they were saved."""
        names, found = MODEL.parts[: 1 + tables], {}
        for name in self.published.folders.keys() & set(MODEL.parts) - set(names):
            raise self.damaged(name, "is not part of it")
        for name in names:
            folder = self.published.folders.get(name)
            if not (folder and (sizes := _data_files(self.published.store, folder))):
                lost = self.metadata["parts"][name]["files"] if "parts" in self.metadata else ()
                raise self.damaged(f"{name}/{next(iter(lost), '')}", "is missing")
            expected = self.metadata["parts"][name]["files"] if "parts" in self.metadata else _numbered(sizes)
            for file in sorted(expected.keys() | sizes.keys()):
                if file not in sizes or file not in expected:
                    raise self.damaged(f"{name}/{file}", "is missing" if file in expected else "is not part of it")
                if sizes[file] != expected[file]:
                    raise self.damaged(f"{name}/{file}", f"has {sizes[file]:,} bytes, not {expected[file]:,}")
            found[name] = [f"{folder}/{file}" for file in sizes]
        return found

    def check_rows(self, name: str, matrix: Matrix) -> None:
        """Raise unless a table that was read has the rows that were saved."""
        if "parts" in self.metadata:
            (rows, total), saved = checksum(matrix), self.metadata["parts"][name]
            if (rows, total) != (saved["rows"], saved["checksum"]):
                fault = (
                    "other values than it was saved with"
                    if rows == saved["rows"]
                    else f"{rows:,} rows, not {saved['rows']:,}"
                )
                raise self.damaged(name, f"has {fault}")

    def check_table(self, name: str, table: Matrix, ratings: Matrix) -> None:
        """Raise unless a similarity table is as it was saved, and could come from ratings with these columns."""
        self.check_rows(name, table)
        if "parts" in self.metadata:
            return
        mismatch = self.damaged("ratings", f"lacks ratings that {name} was measured from")
        if not among(table.columns, ratings.columns).all():
            raise mismatch
        members, counts = table.columns, ratings.summary.columns.count[lookup(table.columns, ratings.columns)]

        def overcounted(block: Block) -> bool:
            entries = block.numbered(members)
            most = np.minimum(counts[entries.entry_rows()], counts[entries.columns])
            return bool(len(entries.support) and (entries.support > most).any())

        if table.fold(overcounted, any):
            raise mismatch


def _digest(metadata: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(metadata, sort_keys=True).encode()).hexdigest()


def _data_files(store: Store, folder: str) -> dict[str, int]:
    """The size of each file that Spark would read in a folder."""
    return {name: size for name, size in store.sizes(folder).items() if not name.startswith(("_", "."))}


def _numbered(sizes: dict[str, int]) -> dict[str, int]:
    """Format 1's files, and a name for any that is missing. Those that it wrote itself were numbered without a gap."""
    numbers = {int(found[1]) for name in sizes if (found := re.fullmatch(r"part-(\d+)-[0-9a-f]{32}\..*", name))}
    return sizes | {f"part-{number:05}-*": 0 for number in set(range(max(numbers, default=0))) - numbers}


def _models_inside(store: Store, folder: str) -> list[str]:
    """The models among a saved Pipeline's stages or as a validator's best, at any depth."""
    if folder and store.is_file(file := f"{folder}/{_METADATA}") and b"model.NeighborModel" in store.read(file):
        return [folder]
    below = {
        "bestModel": ["bestModel"],
        "stages": [f"stages/{name}" for name in store.names(f"{folder}/stages".lstrip("/"))],
    }
    inner = [path for name in below.keys() & set(store.names(folder)) for path in below[name]]
    return [model for path in inner for model in _models_inside(store, f"{folder}/{path}".lstrip("/"))]
