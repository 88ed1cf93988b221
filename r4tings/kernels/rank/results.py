"""Results as rows with ids: what both Spark and the online model hand to users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from r4tings.kernels.core.arrays import Codes, batch_slices
from r4tings.kernels.core.ids import Ids
from r4tings.kernels.predict.explanation import Part, Parts
from r4tings.kernels.predict.neighborhood import Cells, Source
from r4tings.kernels.rank.ranking import ranks

_SOURCES, _PARTS = (pa.array([member.name.lower() for member in sorted(kind)]) for kind in (Source, Part))


@dataclass(frozen=True)
class Decoder:
    """Turns codes back into `ids`, the users' and the items'. With `labels`, a prediction is the nearest word."""

    ids: Sequence[Ids]
    labels: Sequence[str] = ()

    def schema(self, ranked: bool) -> pa.Schema:
        """The columns of `predictions`."""
        prediction = pa.string() if self.labels else pa.float64()
        fields = {
            "user": self.ids[0].type,
            "item": self.ids[1].type,
            "prediction": prediction,
            "neighbors": pa.int32(),
            "source": pa.string(),
        }
        return pa.schema(fields | ({"score": pa.float64(), "rank": pa.int32()} if ranked else {}))

    def predictions(self, cells: Cells, ranked_axis: int | None = None) -> Iterator[pa.RecordBatch]:
        """`user, item, prediction, neighbors, source`, and `score, rank` for the lists of `ranked_axis`."""
        ranking = () if ranked_axis is None else ranks(cells, ranked_axis)
        schema = self.schema(bool(ranking))
        for at in batch_slices(len(cells.score)):
            prediction = cells.prediction[at]
            if self.labels:
                nearest = np.clip(np.rint(np.nan_to_num(prediction)), 1, len(self.labels)).astype(int) - 1
                prediction = pa.array(self.labels).take(pa.array(nearest, mask=np.isnan(prediction)))
            ids = self.ids[0].take(cells.users[at]), self.ids[1].take(cells.items[at])
            columns = [*ids, prediction, cells.neighbors[at], _SOURCES.take(cells.source[at])]
            yield pa.record_batch([*columns, *(column[at] for column in ranking)], schema=schema)

    def explanation_schema(self, axis: int) -> pa.Schema:
        """The columns of `explanations`, for the group on `axis`."""
        ids = {
            "user": self.ids[0].type,
            "item": self.ids[1].type,
            "part": pa.string(),
            "neighbor": self.ids[axis].type,
            "peers": pa.int32(),
        }
        return pa.schema(ids | dict.fromkeys(("similarity", "rating", "contribution"), pa.float64()))

    def explanations(self, users: Codes, items: Codes, parts: Parts, axis: int) -> pa.RecordBatch:
        """`user, item, part, neighbor, peers, similarity, rating, contribution`."""
        cells = [self.ids[0].take(users[parts.cells]), self.ids[1].take(items[parts.cells])]
        neighbors = self.ids[axis].take(pa.array(parts.neighbors, mask=parts.neighbors < 0))
        numbers = [
            pa.array(column, pa.float64(), from_pandas=True)
            for column in (parts.similarity, parts.rating, parts.contribution)
        ]
        return pa.record_batch(
            [*cells, _PARTS.take(parts.part), neighbors, parts.peers, *numbers], schema=self.explanation_schema(axis)
        )
