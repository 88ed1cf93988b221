"""Keeping intermediate data for exactly as long as a result may need it.

What a stage attaches to its result only saves the next stage work. Without it, everything is
rebuilt from the DataFrame and its metadata, and the answer is the same.
"""

import contextlib
import weakref
from typing import Any, TypeVar

from pyspark import StorageLevel
from pyspark.sql import DataFrame

Attachment = TypeVar("Attachment")

_BLOCKS_IN_MEMORY = 16
_ATTACHED: weakref.WeakKeyDictionary[DataFrame, tuple[Any, ...]] = weakref.WeakKeyDictionary()


class Lease:
    """Keeps a DataFrame cached until the last reference to the lease is gone."""

    def __init__(self, frame: DataFrame, blocks: int = 1) -> None:
        # Many large blocks would fill the heap and leave no room in one piece for the next parcel.
        frame.persist(StorageLevel.DISK_ONLY if blocks > _BLOCKS_IN_MEMORY else StorageLevel.MEMORY_AND_DISK_DESER)
        weakref.finalize(self, _release, frame).atexit = False


def attach(frame: DataFrame, *attachments: Any) -> DataFrame:
    """Keep these objects alive while `frame` is, and return it."""
    _ATTACHED[frame] = (*attachments, *_ATTACHED.get(frame, ()))
    return frame


def attached(frame: DataFrame, kind: type[Attachment]) -> Attachment | None:
    """What of this kind is attached to this very DataFrame object."""
    return next((item for item in _ATTACHED.get(frame, ()) if isinstance(item, kind)), None)


def _release(frame: DataFrame) -> None:
    # The session may have been stopped, which has freed the data already.
    with contextlib.suppress(Exception):
        frame.unpersist()
