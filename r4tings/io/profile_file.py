"""A predictor's profile as a parquet file: a row for each member, and the rest as JSON in the file's metadata."""

import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from r4tings.kernels.core.histogram import Histogram
from r4tings.kernels.core.ids import Ids
from r4tings.kernels.normalize.biases import Biases
from r4tings.kernels.normalize.preference import Preference, Valuing
from r4tings.kernels.predict.profile import Fitting, MemberProfile, Traits

_KEY = b"r4tings"


def profile_bytes(members: Ids, profile: MemberProfile, model: str) -> bytes:
    """The file. `model` identifies the saved model that has these ratings."""
    preference, file = profile.preference, pa.BufferOutputStream()
    rest = {
        "model": model,
        "fitting": profile.fitting._asdict() | {"valuing": asdict(profile.fitting.valuing)},
        "mean": profile.biases.mean,
        "histogram": preference.histogram,
        "preference": [preference.low, preference.high, preference.earliest, preference.latest, preference.scale],
        "totals": [profile.votes, profile.row_axis, profile.rows, profile.population],
    }
    columns = {"id": members, **profile.members._asdict(), "bias_before_rows": profile.biases.before_rows}
    table = pa.table(columns, metadata={_KEY: json.dumps(rest, default=lambda numbers: numbers.tolist())})
    pq.write_table(table, file, write_page_checksum=True)
    return bytes(file.getvalue())


def read_profile(content: bytes, model: str) -> tuple[Ids, MemberProfile] | None:
    """The members and their profile; None if the file was written for another model."""
    table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    rest = json.loads(table.schema.metadata[_KEY])
    if rest["model"] != model:
        return None
    *traits, before_rows = (np.array(column) for column in table.columns[1:])
    members, (values, counts, rounded) = Traits(*traits), rest["histogram"]
    fitting = Fitting(**rest["fitting"] | {"valuing": Valuing(**rest["fitting"]["valuing"])})
    biases = Biases(rest["mean"], fitting.bias_damping, members.bias, before_rows)
    preference = Preference(
        fitting.valuing, Histogram(np.array(values), np.array(counts), rounded), *rest["preference"]
    )
    return table["id"].combine_chunks(), MemberProfile(fitting, members, biases, preference, *rest["totals"])
