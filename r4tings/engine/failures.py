"""Telling what really went wrong from Spark's errors: which file, or which memory setting."""

import contextlib
import re
from collections.abc import Iterator
from urllib.parse import unquote

from pyspark.sql import Column
from pyspark.sql import functions as F

from r4tings.errors import R4tingsError

_HEAP = (
    "Give the JVM more: SPARK_DRIVER_MEMORY or --driver-memory in local mode (the default is 2g), "
    "and --executor-memory on a cluster."
)
_PYTHON = (
    "Raise numBlocks on the stage that was running, which makes its tasks smaller, or on a cluster "
    "spark.executor.memoryOverhead."
)
_DISK = "Free some for the output, or point spark.local.dir at a larger one."
_KILLED = "most likely killed for using too much memory"
_NO_JVM = r"^(Py4JNetworkError|Connection\w+Error|Py4JError: An error occurred while calling \S+$)"
_CAUSES = {
    "No space left on device|Disk quota exceeded": f"No space left on a disk. {_DISK}",
    "OutOfMemoryError|GC overhead limit": f"The JVM's heap ran out. {_HEAP}",
    "MemoryError": f"A Python worker ran out of memory. {_PYTHON}",
    "Python worker exited unexpectedly": f"A Python worker died, {_KILLED}. {_PYTHON}",
    "ExecutorLostFailure": f"Executors kept dying, {_KILLED}. Raise spark.executor.memoryOverhead.",
    f"{_NO_JVM}|SparkContext was shut down": f"Spark's JVM died, most likely for lack of memory. {_HEAP}",
}
_UNREADABLE = re.compile(r"(?:while reading file|footer for file:|read file:?) (?:.*?path=)?(\w+:/.*?)[.;](?:\s|$)")


def likely_cause(error: BaseException) -> str | None:
    """One line on a failure for lack of memory or disk, and what to raise; None if it is no such failure."""
    text = _text(error)
    return next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, text, re.MULTILINE)), None)


def root_cause(error: BaseException) -> str:
    """The line of a Java or worker trace that says what went wrong."""
    lines = _text(error).strip().splitlines()
    causes = [line for line in lines if re.match(r"(Caused by: |: )?[\w.$]+(Error|Exception)\b", line)]
    return re.sub(r"^(Caused by: |: )?(\w+\.)*", "", causes[-1] if causes else lines[0])[:600]


def failing(*message: str | Column) -> Column:
    """An expression that fails the query. `naming_causes` makes an `R4tingsError` of it, with this message."""
    parts = ["r4tings.errors.R4tingsError: ", *message, "\n"]
    return F.raise_error(
        F.concat(*(F.lit(part) if isinstance(part, str) else F.substring(part, 1, 120) for part in parts))
    )


@contextlib.contextmanager
def naming_causes() -> Iterator[None]:
    """Turns an unreadable file, or our own error in a worker, into an `R4tingsError`. Others get a note if one fits."""
    try:
        yield
    except R4tingsError:
        raise
    except Exception as error:
        text, cause = _text(error), likely_cause(error)
        if ours := re.search(r"r4tings\.errors\.R4tingsError: (.*)", text):
            raise R4tingsError(ours[1]) from None
        if not cause and (file := _UNREADABLE.search(text)):
            raise R4tingsError(
                f"Cannot read {unquote(file[1])} ({root_cause(error)[:200]}). Check that it was written or copied to "
                "the end, and that it has not changed since this run began."
            ) from None
        if cause and cause not in getattr(error, "__notes__", ()):
            error.add_note(cause)
        raise


def _text(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception as failure:  # py4j asks the JVM for the text, and the JVM may be gone
        return f"{type(failure).__name__}: {failure}"
