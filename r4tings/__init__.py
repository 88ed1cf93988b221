"""r4tings: neighborhood recommenders for Apache Spark.

The public names are listed in `r4tings.api` and imported on first use, so that Spark's workers,
which need only the kernels, start quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from r4tings.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        api = importlib.import_module("r4tings.api")
        return __dir__() if name == "__all__" else getattr(api, name)

    def __dir__() -> list[str]:
        return [name for name in vars(importlib.import_module("r4tings.api")) if name[0] != "_"]
