"""Reading parquet, whatever wrote it."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.io.footers import Types, is_local, stored_types
from r4tings.io.listing import Listing
from r4tings.io.stores import literal
from r4tings.io.values import whole_ids


def read_parquet(
    files: Listing, choose: Callable[[Sequence[str]], dict[str, int]], also: Callable[[str], bool]
) -> tuple[DataFrame, dict[str, str]]:
    """The columns that `choose` gives a role and those that are `also` wanted, and each role's name.

    Spark is shown no other column, so one of a type that it lacks does no harm.
    """
    stored = stored_types(files)
    own = next(iter(stored.values()))
    partitions = _partition_types(files, own)
    names = list(own | partitions)
    chosen = {role: names[n] for role, n in choose(names).items()}
    read = chosen | {f"'{name}'": name for name in names if also(name) and name not in chosen.values()}
    kinds = _by_types({uri: found | partitions for uri, found in stored.items()}, read, mixable=not partitions)
    parts = []
    for kind, uris in kinds.items():
        paths = [files.pattern] if len(kinds) == 1 else [literal(unquote(uri)) for uri in uris]
        part = files.reader(not partitions).schema(kind).parquet(*paths)
        if len(files.uris) > 1 and not is_local(files):
            _refuse_missing_columns(part, chosen)
        # Ids become integers file by file, since a union would make floats of them all.
        ids = {role: name for role, name in chosen.items() if role in ("user", "item") and len(kinds) > 1}
        whole = {name: whole_ids(part, role, name) for role, name in ids.items()}
        parts.append(part.select(*(whole.get(name, column(name)).alias(name) for name in read.values())))
    return reduce(lambda a, b: a.union(b), parts), chosen


def _refuse_missing_columns(frame: DataFrame, chosen: Mapping[str, str]) -> None:
    """Spark reads a column that a file lacks as nulls. Where footers are out of reach, the values have to tell."""
    names = [name for role, name in chosen.items() if role != "timestamp"]
    counts = frame.groupBy(F.col("_metadata.file_path")).agg(
        *(F.count(column(name)).alias(f"c{n}") for n, name in enumerate(names))
    )
    for uri, *filled in counts.where(" OR ".join(f"c{n} = 0" for n in range(len(names)))).head(1):
        raise R4tingsError(
            f"The column '{names[filled.index(0)]}' is missing or empty in {unquote(uri)}. "
            "Give every file the same columns."
        )


def _by_types(stored: Mapping[str, Types], chosen: Mapping[str, str], mixable: bool) -> dict[T.StructType, list[str]]:
    """The files that have each schema. Only numbers may differ in type, as pandas makes them do."""
    (first, expected), kinds = next(iter(stored.items())), defaultdict(list)
    for uri, types in stored.items():
        fields = []
        for role, name in chosen.items():
            wanted = expected[name]
            kind = types.get(name, wanted if role == "timestamp" else False)
            if kind is None or wanted is None:
                raise R4tingsError(
                    f"Spark cannot read the type of the {role} column '{name}' in {unquote(uri)}. "
                    "Save it as float32, an integer or a string."
                )
            numbers = mixable and isinstance(kind, T.NumericType) and isinstance(wanted, T.NumericType)
            if not isinstance(kind, T.DataType) or not (kind == wanted or numbers):
                raise R4tingsError(
                    f"The {role} column '{name}' is {wanted.simpleString()} in {unquote(first)}, but "
                    f"{kind.simpleString() if isinstance(kind, T.DataType) else 'missing'} in {unquote(uri)}. "
                    "Give every file the same columns."
                )
            fields.append(T.StructField(name, kind))
        kinds[T.StructType(fields)].append(uri)
    return kinds


def _partition_types(files: Listing, own: Types) -> Types:
    """The columns that `key=value` folders add, if Spark finds every file in such folders."""
    roots = {re.sub(r"(/[^/=]+=[^/]*)*/[^/]+$", "", uri) for uri in files.uris}
    if len(roots) > 1 or not all("=" in uri.split("/")[-2] for uri in files.uris):
        return {}
    frame = files.reader(False).schema("r4tings_nothing string").parquet(files.pattern)
    if not set(files.uris) <= set(frame.inputFiles()):
        return {}
    return {name: _partition_type(name, files.uris) for name in frame.columns[1:] if name not in own}


def _partition_type(name: str, uris: Sequence[str]) -> T.DataType:
    """Integers only where that changes no folder's name: user=007 stays a string."""
    whole = re.compile(f"/{re.escape(name)}=(0|-?[1-9]\\d{{0,17}}|__HIVE_DEFAULT_PARTITION__)/")
    return T.LongType() if all(whole.search(unquote(uri)) for uri in uris) else T.StringType()
