"""The few file operations that publishing needs, on local disk or on any Hadoop file system."""

import contextlib
import copy
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlparse

from r4tings.errors import R4tingsError


class Store(ABC):
    """A folder. `uri` is what Spark calls it; every other path is relative to it."""

    uri: str

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """What is in a folder; nothing if there is no such folder."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """What is in a folder, with its size in bytes."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Whether there is a file or a folder at this path."""

    @abstractmethod
    def is_file(self, path: str = "") -> bool:
        """Whether there is a file at this path."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A small file's content."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """Write a small file, and the folders above it."""

    @abstractmethod
    def rename(self, path: str, to: str) -> None:
        """Move to a new name in a folder that exists, or raise OSError."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a folder and all in it, if it is there."""

    def at(self, path: str) -> Self:
        """The store of a folder inside this one."""
        return self._moved(f"{self.uri}/{path}")

    def split(self) -> tuple[Self, str]:
        """The store of the folder that holds this one, and this one's name there."""
        above, _, name = self.uri.rstrip("/").rpartition("/")
        return self._moved(above if "/" in above else f"{above}/"), name

    def _moved(self, uri: str) -> Self:
        moved = copy.copy(self)
        moved.uri = uri
        return moved

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and self.uri == other.uri

    def __hash__(self) -> int:
        return hash(self.uri)

    def table(self, spark: Any, name: str) -> Any:
        """The parquet table in a folder, as a DataFrame."""
        return spark.read.parquet(literal(f"{self.uri}/{name}"))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out, where the file system can tell that they are alive."""
        yield


class LocalStore(Store):
    """A folder on a mounted file system."""

    def __init__(self, path: str) -> None:
        self.uri = f"file:{Path(urlparse(path).path if path.startswith('file:') else path).resolve()}"

    @property
    def root(self) -> Path:
        """The folder."""
        return Path(self.uri.removeprefix("file:"))

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: (self.root / folder / name).stat().st_size for name in self.names(folder)}

    def names(self, folder: str = "") -> list[str]:
        return sorted(os.listdir(self.root / folder)) if (self.root / folder).is_dir() else []

    def exists(self, path: str) -> bool:
        return (self.root / path).exists()

    def is_file(self, path: str = "") -> bool:
        return (self.root / path).is_file()

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)

    def rename(self, path: str, to: str) -> None:
        os.rename(self.root / path, self.root / to)

    def delete(self, path: str) -> None:
        shutil.rmtree(self.root / path, ignore_errors=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                import fcntl

                held.callback(os.close, descriptor := os.open(self.root, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise R4tingsError(
                    f"Another run is writing to {self.root}. Wait for it, or choose another output."
                ) from None
            except (ImportError, OSError):
                pass  # Windows and NFS cannot lock a folder. Taking over, in publication.py, still keeps runs apart.
            yield


class HadoopStore(Store):
    """A folder reached through Spark's own Hadoop configuration and credentials."""

    def __init__(self, spark: Any, path: str) -> None:
        self._jvm = spark._jvm
        root = self._jvm.org.apache.hadoop.fs.Path(path)
        self._files = root.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        self.uri = str(self._files.makeQualified(root).toString())

    def _path(self, path: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(f"{self.uri}/{path}")

    def names(self, folder: str = "") -> list[str]:
        if not self._files.isDirectory(self._path(folder)):
            return []
        return list(self.sizes(folder))

    def sizes(self, folder: str) -> dict[str, int]:
        with self._missing(folder):
            found = self._files.listStatus(self._path(folder))
        return dict(sorted((status.getPath().getName(), status.getLen()) for status in found))

    @contextlib.contextmanager
    def _missing(self, path: str) -> Iterator[None]:
        """Raises Python's error for Java's, if the path is not there."""
        try:
            yield
        except Exception as error:
            if "FileNotFoundException" in str(error):
                raise FileNotFoundError(f"{self.uri}/{path}") from None
            raise

    def exists(self, path: str) -> bool:
        return bool(self._files.exists(self._path(path)))

    def is_file(self, path: str = "") -> bool:
        return bool(self._files.isFile(self._path(path)))

    def read(self, path: str) -> bytes:
        with self._missing(path), contextlib.closing(self._files.open(self._path(path))) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def write(self, path: str, content: bytes) -> None:
        with contextlib.closing(self._files.create(self._path(path))) as stream:
            stream.write(content)

    def rename(self, path: str, to: str) -> None:
        source, target = self._path(path), self._path(to)
        if not (
            self._files.exists(source) and self._files.exists(target.getParent()) and self._files.rename(source, target)
        ):
            raise OSError(f"Could not move {path} to {to} in {self.uri}")

    def delete(self, path: str) -> None:
        self._files.delete(self._path(path), True)


def literal(path: str) -> str:
    """The glob that matches only this path. Spark takes every path that it reads for a glob."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)


def store_at(path: str, spark: Any = None) -> Store:
    """The folder that Spark means by `path`. Without a JVM at hand, that must be a local one."""
    if hasattr(spark, "_jvm"):
        store = HadoopStore(spark, path)
        return LocalStore(store.uri.removeprefix("file:")) if store.uri.startswith("file:") else store
    if urlparse(path).scheme not in ("", "file"):
        raise R4tingsError(
            f"'{path}' needs Hadoop's file systems, which Spark Connect and plain Python do not have. "
            "Use a mounted path, or run through spark-submit."
        )
    return LocalStore(path)
