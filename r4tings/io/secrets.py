"""Keeping passwords and tokens out of whatever is written or printed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "***"
_SECRET = r"(?i:[\w.-]*(?:password|passwd|pwd|secret|token|credential|key|sig|signature|auth)[\w.-]*)"
_IN_TEXT = re.compile(rf"://[^/\s:@]*:([^\s@]+)@|:\w+/([^\s@/]+)@|[?&;:,(]{_SECRET}=(\{{[^}}]*\}}|[^&;\s'\")]+)")


def secrets_in(settings: Any, name: str = "") -> Iterator[str]:
    """The values of secret-looking options at any depth, and the secret parts of URLs."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            if name == "options" and re.fullmatch(_SECRET, key):
                yield str(value)
            yield from secrets_in(value, key)
    elif isinstance(settings, str):
        yield from (next(filter(None, found.groups())) for found in _IN_TEXT.finditer(settings))


def redacted(settings: Any, name: str = "") -> Any:
    """The settings, or a string, with those secrets hidden."""
    if isinstance(settings, Mapping):
        return {
            key: HIDDEN if name == "options" and re.fullmatch(_SECRET, key) else redacted(value, key)
            for key, value in settings.items()
        }
    return scrubbed(settings, list(secrets_in(settings))) if isinstance(settings, str) else settings


def scrubbed(text: str, secrets: list[str]) -> str:
    """Any text, such as an error from a driver, without these secrets."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text
