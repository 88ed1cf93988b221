"""r4tings: neighborhood recommenders for Apache Spark.

The public names are listed in `r4tings.api` and imported on first use, so that Spark's workers, which need only
the kernels, start quickly, and so that `OnlineModel` works where pyspark is not installed.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_WITHOUT_SPARK = {"OnlineModel": "online", "R4tingsError": "errors", "R4tingsWarning": "errors"}

if TYPE_CHECKING:
    from r4tings.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name.startswith("_") or importlib.util.find_spec(f"r4tings.{name}"):
            raise AttributeError(name)
        return getattr(importlib.import_module(f"r4tings.{_WITHOUT_SPARK.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return [name for name in vars(importlib.import_module("r4tings.api")) if name[0] != "_"]
