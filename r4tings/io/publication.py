"""Replacing a folder's parts all together or not at all.

A run writes into a work folder of its own inside the output. To publish, it moves every old part
out, then every new part in; the marker leaves first and arrives last. So the parts in view always
belong to one run, and they are complete exactly when the marker is there.

A run begins by renaming any other work folder. Every step of publishing moves something into or
out of the work folder, so its owner, if still alive, can change nothing more.
"""

import contextlib
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from r4tings.errors import R4tingsError
from r4tings.io.stores import Store

_WORK = "_r4tings-"
_SPARKS_FILES = re.compile(r"\.?(part-\d+.*|_SUCCESS|_(started|committed)_\d+)(\.crc)?")


@dataclass(frozen=True)
class Layout:
    """What a kind of output consists of. `recognize` says whether the marker in a store is ours."""

    marker: str
    parts: Sequence[str]
    recognize: Callable[[Store], bool]

    @property
    def names(self) -> list[str]:
        """Everything, in the order in which it arrives."""
        return [*self.parts, self.marker]


@contextlib.contextmanager
def publishing(store: Store, layout: Layout) -> Iterator[str]:
    """Gives the folder in `store` to write to, and publishes it if the block ends without an error."""
    if store.is_file():
        raise R4tingsError(f"The output {store.uri} is a file. Give a folder.")
    with store.locked():
        work = _claim(store, layout)
        try:
            _refuse_strangers(store, layout)
            yield f"{work}/new"
            _refuse_strangers(store, layout)
            store.rename(f"{work}/claim", f"{work}/leaving")
            _move(store, layout.names[::-1], "", f"{work}/leaving")
            store.rename(f"{work}/leaving", f"{work}/left")
            _move(store, layout.names, f"{work}/new", "")
            if "left" not in store.names(work):
                raise OSError(f"{work} is gone")
        except Exception:
            if not {"claim", "leaving", "left"} & set(store.names(work)):
                raise R4tingsError(f"A later run took over {store.uri}, so this one published nothing.") from None
            raise
        finally:
            _wind_up(store, layout, work)


def restore(store: Store, layout: Layout) -> None:
    """Bring back the output that a run was killed in the middle of replacing, if one was."""
    names = store.names()
    if layout.marker not in names and any(name.startswith(_WORK) for name in names):
        with store.locked():
            store.delete(_claim(store, layout))


def _claim(store: Store, layout: Layout) -> str:
    """Make a work folder, and wind up everyone else's."""
    work = _WORK + uuid.uuid4().hex
    store.write(f"{work}/claim/claimed", b"")
    for number, other in enumerate(store.names()):
        if other.startswith(_WORK) and other != work:
            store.rename(other, f"{work}-{number}")
            _wind_up(store, layout, f"{work}-{number}")
    return work


def _wind_up(store: Store, layout: Layout, work: str) -> None:
    """Undo a publication that did not reach its marker, and remove the work folder."""
    if "left" in store.names(work) and layout.marker not in store.names():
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
    ours = layout.marker in present and layout.recognize(store)
    strangers = [name for name in present if not ours or name not in layout.names]
    folders = [name for name in present if name not in strangers]
    for folder in folders:
        for name in store.names(folder):
            if not _SPARKS_FILES.fullmatch(name) and name != ".DS_Store":
                is_table = "_SUCCESS" in store.names(f"{folder}/{name}") or name == "metadata"
                (folders if is_table else strangers).append(f"{folder}/{name}")
    if strangers:
        raise R4tingsError(
            f"{store.uri} holds '{strangers[0]}', which r4tings did not write and will not replace. "
            "Choose an empty or new folder, or move that away."
        )
