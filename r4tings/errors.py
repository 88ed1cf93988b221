"""The error and the warning that r4tings raises on purpose."""

import difflib
from collections.abc import Iterable


class R4tingsError(ValueError):
    """Input or settings that cannot be used. The message names the cause and the remedy."""


class ChecksFailed(R4tingsError):
    """A run's results were past a bound of its [checks], so they were not published."""


class R4tingsWarning(UserWarning):
    """A valid request whose result is probably not what was wanted."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists them."""
    by_lowercase = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    if nearest:
        return f"Did you mean '{by_lowercase[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lowercase.values())}."
