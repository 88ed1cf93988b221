"""Replacing a folder's parts all together or not at all, and reading them while that may be going on.

A run writes into a work folder of its own inside the output. To publish, it moves every old part out, then every new
part in; the marker leaves first and arrives last. So the parts in view always belong to one run, and they are
complete exactly when the marker is there. While it is not, the old parts are in the work folder's `leaving`, which is
renamed `left` once all have gone. A reader finds them there, and never writes.

A run begins by renaming any other work folder. Every step of publishing moves something into or out of the work
folder, so its owner, if still alive, can change nothing more.
"""

import contextlib
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from r4tings.errors import R4tingsError
from r4tings.io.stores import Store

_WORK = "_r4tings-"
_OURS = re.compile(r"\.?(part-\d+.*|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|\.?DS_Store)(\.crc)?")
_MODEL_FOLDERS = ("metadata", "ratings", "similarities", "other_similarities")
_MOST_READS = 200
Read = TypeVar("Read")


@dataclass(frozen=True)
class Layout:
    """What a kind of output consists of. `recognize` says whether the file `marker` in a store is ours."""

    marker: str
    parts: Sequence[str]
    recognize: Callable[[Store], bool]

    @property
    def names(self) -> list[str]:
        """What is at its top, in the order in which it arrives: the marker, or its folder, comes last."""
        return [*self.parts, self.marker.partition("/")[0]]


@contextlib.contextmanager
def publishing(store: Store, layout: Layout) -> Iterator[str]:
    """Gives the folder in `store` to write to, and publishes it if the block ends without an error."""
    if store.is_file():
        raise R4tingsError(f"The output {store.uri} is a file. Give a folder.")
    with store.locked():
        work = _WORK + uuid.uuid4().hex
        store.write(f"{work}/leaving/claimed", b"")
        try:
            for number, other in enumerate(store.names()):
                if other.startswith(_WORK) and other != work:
                    store.rename(other, f"{work}-{number}")
                    _wind_up(store, layout, f"{work}-{number}")
            _refuse_strangers(store, layout)
            yield f"{work}/new"
            _refuse_strangers(store, layout)
            _move(store, layout.names[::-1], "", f"{work}/leaving")
            store.rename(f"{work}/leaving", f"{work}/left")
            _move(store, layout.names, f"{work}/new", "")
            if "left" not in store.names(work):
                raise OSError(f"{work} is gone")
        except Exception:
            if not {"leaving", "left"} & set(store.names(work)):
                raise R4tingsError(f"A later run took over {store.uri}, so this one published nothing.") from None
            raise
        finally:
            _wind_up(store, layout, work)


@dataclass(frozen=True)
class Published:
    """One version of an output, as it was seen: its `marker`'s content, and the folder in `store` of each part."""

    store: Store
    marker: bytes
    folders: dict[str, str]
    output: Store
    layout: Layout

    def uri(self, part: str) -> str:
        """What users call a part of the output."""
        return f"{self.output.uri}/{part}".rstrip("/")

    def is_current(self) -> bool:
        """Whether nothing has moved since."""
        return _locate(self.output, self.layout) == self


def read_published(store: Store, layout: Layout, read: Callable[[Published | None], Read]) -> Read:
    """What `read` makes of the output in `store`, or of None if there is none.

    `read` must fail unless what it read belongs to the version that it was given. If the output has moved meanwhile,
    it is called again.
    """
    for attempt in range(_MOST_READS):
        published = _locate(store, layout)
        try:
            return read(published)
        except Exception:
            time.sleep(0.002)
            if _locate(store, layout) == published or attempt == _MOST_READS - 1:
                raise
    raise AssertionError


def _locate(output: Store, layout: Layout) -> Published | None:
    """The output; or the old one, if a swap of it or of the folder that holds it is under way or was killed."""
    top, (parent, name) = layout.names[-1], output.split()
    with contextlib.suppress(OSError):  # a swap has moved it just now
        present = output.names()
        if top in present:
            return Published(
                output,
                output.read(layout.marker),
                {part: part for part in present if part in layout.names},
                output,
                layout,
            )
        for folder in _old_folders(output):
            if top in (moved := output.names(folder)):
                unmoved = {part: part for part in present if part in layout.names and folder.endswith("leaving")}
                folders = unmoved | {part: f"{folder}/{part}" for part in moved}
                return Published(output, output.read(f"{folder}/{layout.marker}"), folders, output, layout)
        for folder in _old_folders(parent) if not present else ():
            if moved := parent.names(f"{folder}/{name}"):
                folders = {part: f"{folder}/{name}/{part}" for part in moved}
                return Published(parent, parent.read(f"{folder}/{name}/{layout.marker}"), folders, output, layout)
    return None


def _old_folders(store: Store) -> list[str]:
    return [f"{work}/{phase}" for work in store.names() if work.startswith(_WORK) for phase in ("leaving", "left")]


def _wind_up(store: Store, layout: Layout, work: str) -> None:
    """Undo a publication that did not reach its marker, and remove the work folder."""
    if "left" in store.names(work) and layout.names[-1] not in store.names():
        _move(store, layout.parts, "", f"{work}/new")
        store.rename(f"{work}/left", f"{work}/leaving")
    _move(store, layout.names, f"{work}/leaving", "")
    store.delete(work)


def _move(store: Store, names: Sequence[str], source: str, target: str) -> None:
    present = store.names(source)
    for name in names:
        if name in present:
            store.rename(f"{source}/{name}".lstrip("/"), f"{target}/{name}".lstrip("/"))


def _refuse_strangers(store: Store, layout: Layout) -> None:
    present = [name for name in store.names() if not name.startswith(_WORK) and name != ".DS_Store"]
    ours = layout.names[-1] in present and layout.recognize(store)
    strangers = [name for name in present if not ours or name not in layout.names]
    folders = [name for name in present if name not in strangers]
    for folder in folders:
        for name in store.names(folder):
            if not _OURS.fullmatch(name):
                (folders if folder == "model" and name in _MODEL_FOLDERS else strangers).append(f"{folder}/{name}")
    if strangers:
        raise R4tingsError(
            f"{store.uri} holds '{strangers[0]}', which r4tings did not write and will not replace. "
            "Choose an empty or new folder, or move that away."
        )
