"""The job's TOML: reading it, editing it with --set, and turning it into stages."""

import copy
import importlib
import pkgutil
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import tomli_w

from r4tings.bundled import PRESETS
from r4tings.errors import R4tingsError, suggestion
from r4tings.io.options import ReadOptions
from r4tings.io.secrets import redacted
from r4tings.io.source import Source
from r4tings.recipe.steps import RatingColumns
from r4tings.stages import measures
from r4tings.stages.cleaner import RatingCleaner
from r4tings.stages.clusterer import NeighborClusterer
from r4tings.stages.measurer import Measurer
from r4tings.stages.normalizer import RatingNormalizer
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.support.chain import Chain
from r4tings.stages.unified import UnifiedPredictor
from r4tings.steps.rules import RULES

TABLES = ("input", "cleaner", "normalizer", "clusterer", "measurer", "other_measurer", "predictor", "rules", "checks")
_SUFFIX = "SimilarityMeasurer"
MEASURES: dict[str, type[Measurer]] = {
    re.sub("(?<=.)(?=[A-Z])", "_", name.removesuffix(_SUFFIX)).lower(): kind
    for module in pkgutil.iter_modules(measures.__path__, f"{measures.__name__}.")
    for name, kind in vars(importlib.import_module(module.name)).items()
    if name.endswith(_SUFFIX) and name != _SUFFIX
}
_READ_OPTIONS = [field.name for field in fields(ReadOptions)]
_SAID_ONCE = [field.name for field in fields(RatingColumns)]
_NOT_READ = ("eventWeights", "missing", "timeFormat")
"""The keys of [input] that are for the stages alone."""
ID_LISTS = ("ids", "allowedItems", "blockedItems")
TOP_N = 10
_STRING = r'"(?:\\.|[^"\\\n])*"' + r"|'[^'\n]*'"
_AS_TYPED = (*ID_LISTS, "labels")
_ID_LIST = re.compile(
    rf"((?:^|[{{,.])[ \t]*(?:{'|'.join(_AS_TYPED)})[ \t]*=[ \t]*)"
    rf"""(\[(?:{_STRING}|#.*|[^\]"'#])*\]|[^\s"'#,}}]+)""",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Config:
    """Tables of Param values."""

    tables: Mapping[str, Mapping[str, Any]]

    @staticmethod
    def load(source: str | None = None, edits: Sequence[str] = ()) -> "Config":
        """A TOML file or the name of a preset, by default `default`, with `table.key=value` edits."""
        if not (tables := read_toml(source)):
            raise R4tingsError(f"{source} is empty. Leave --config out for the default job, or start from a preset.")
        return Config.of(tables, source).with_a_method().edited(dict(map(parse_edit, edits)))

    @staticmethod
    def of(tables: Mapping[str, Any], source: str | None = "the config") -> "Config":
        """From tables as TOML gives them."""
        config = Config({})
        for table, values in tables.items():
            if table == "measure":
                table, values = "measurer", {"measure": values}
            if not isinstance(values, dict):
                raise R4tingsError(
                    f"'{table}' stands outside any table in {source}. Put it under one of [{'], ['.join(TABLES)}]."
                )
            config = config.edited({f"{table}.{key}": value for key, value in values.items()}, table)
        return config

    def edited(self, values: Mapping[str, Any], *tables_to_add: str) -> "Config":
        """A copy with these `table.key` values. A key that every stage shares goes to [input]."""
        tables: dict[str, dict[str, Any]] = copy.deepcopy({name: dict(table) for name, table in self.tables.items()})
        for name in (*tables_to_add, *(name.partition(".")[0] for name in values)):
            if name not in TABLES:
                raise R4tingsError(f"There is no table [{name}] in a config. {suggestion(name, TABLES)}")
            tables.setdefault(name, {})
        for name, value in values.items():
            table, _, key = name.partition(".")
            own = tables.setdefault("input" if key in _SAID_ONCE else table, {})
            own[key] = {**own.get(key, {}), **value} if key == "options" and isinstance(value, dict) else value
        return Config({name: tables[name] for name in TABLES if name in tables})

    def with_a_method(self) -> "Config":
        """This config, with the default job's method if it says nothing about one."""
        if self.tables.keys() - {"input", "cleaner", "rules", "checks"}:
            return self
        return Config.of({**read_toml(None), **self.tables})

    def without(self, table: str) -> "Config":
        """A copy that lacks a table."""
        return Config({name: values for name, values in self.tables.items() if name != table})

    def with_only(self, table: str, *keys: str) -> "Config":
        """A copy in which a table has no other keys than these."""
        return Config(
            {**self.tables, table: {key: value for key, value in self.tables.get(table, {}).items() if key in keys}}
        )

    def read_options(self) -> dict[str, Any]:
        """The keywords for `read_ratings`."""
        options = {key: value for key, value in self.tables.get("input", {}).items() if key not in _NOT_READ}
        for key in options.keys() - set(_READ_OPTIONS):
            raise R4tingsError(f"[input] has no key '{key}'. {suggestion(key, [*_READ_OPTIONS, *_NOT_READ])}")
        ReadOptions(**options)
        return options

    @property
    def reading(self) -> ReadOptions:
        """How the ratings are read."""
        return ReadOptions(**self.read_options())

    @property
    def encoding(self) -> str:
        """The encoding of text files."""
        return self.reading.encoding

    def source(self, path: str | None, optional: bool = False) -> Any:
        """The `Source` of the ratings: this path, or the table or format in [input]. If `optional`, it may be None."""
        reading = self.reading
        if optional and not (path or reading.table or reading.format):
            return None
        return Source(path, reading.table, reading.format, reading.options or {}, reading.where)

    def side_inputs(self) -> list[Source]:
        """The sources that it names besides the ratings."""
        predictor, rules = self.tables.get("predictor", {}), self.tables.get("rules", {})
        named = [predictor.get(key) for key in ("pairs", "histories", "ratings")] + [rules.get(key) for key in RULES]
        return [Source.of(source) for source in named if source not in (None, "none")]

    def chain(self, **columns: Any) -> Chain:
        """The stages, with every key and value checked."""
        self.read_options()
        named = {
            key: str(value) if key.endswith("Col") else value for key, value in self.tables.get("input", {}).items()
        }
        columns = {key: value for key, value in named.items() if key in _SAID_ONCE} | columns
        measurers = [self._measurer("measurer")]
        group = measurers[0].getGroup()
        stages = [self._stage("cleaner", RatingCleaner, **columns)]
        if "normalizer" in self.tables:
            stages.append(self._stage("normalizer", RatingNormalizer))
        if "clusterer" in self.tables:
            stages.append(self._stage("clusterer", NeighborClusterer))
        if "other_measurer" in self.tables:
            measurers.append(self._measurer("other_measurer", group="user" if group == "item" else "item"))
        predictor = self._stage("predictor", UnifiedPredictor if measurers[1:] else NeighborPredictor, topN=TOP_N)
        for key in self.tables.get("rules", {}).keys() - {*RULES, "excludeSeen"}:
            raise R4tingsError(f"[rules] has no key '{key}'. {suggestion(key, [*RULES, 'excludeSeen'])}")
        for key in RULES.keys() & self.tables.get("predictor", {}).keys():
            raise R4tingsError(f"{key} is a rule. Put it under [rules].")
        if predictor.isSet("pairs"):
            predictor.setTopN(None)
        return Chain.of([*stages, *measurers, predictor])

    def toml(self) -> str:
        """This config as a file, with its passwords hidden."""
        return tomli_w.dumps(redacted(self.tables))

    def _measurer(self, table: str, **defaults: Any) -> Measurer:
        name = str(self.tables.get(table, {}).get("measure", "cosine"))
        if ":" in name:
            module, _, kind = name.partition(":")
            try:
                measure = getattr(importlib.import_module(module), kind)
            except (ImportError, AttributeError) as error:
                raise R4tingsError(
                    f"Cannot import the measure '{name}': {error}. Put its module on PYTHONPATH."
                ) from None
        elif (measure := MEASURES.get(name.lower())) is None:
            raise R4tingsError(f"There is no measure '{name}'. {suggestion(name, MEASURES)}")
        measurer: Measurer = self._stage(table, measure, **defaults)
        return measurer

    def _stage(self, table: str, kind: Any, **defaults: Any) -> Any:
        values = defaults | dict(self.tables.get(table, {}))
        if table.endswith("measurer"):
            values.pop("measure", None)
        # TOML has no null.
        unset = {key: None for key, value in values.items() if value == "none" and key != "method"}
        try:
            return kind(**values | unset)
        except R4tingsError as error:
            raise R4tingsError(f"In [{table}]: {error}") from None


def read_toml(source: str | None) -> dict[str, Any]:
    """The tables of a file, of the preset with this name, or of the default job."""
    file = Path(source) if source and Path(source).is_file() else PRESETS.get(source or "default")
    if file is None:
        raise R4tingsError(
            f"There is no config file or preset '{source}'. The presets are {', '.join(sorted(PRESETS))}."
        )
    try:
        return tomllib.loads(_ID_LIST.sub(_as_typed, file.read_text(encoding="utf-8-sig")))
    except UnicodeError:
        raise R4tingsError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise R4tingsError(
            f'{source} is not valid TOML: {error}. Write key = "text", key = 0.5 or key = true.'
        ) from None


def parse_edit(edit: str) -> tuple[str, Any]:
    """`table.key=value`, where the value is TOML or else a bare word."""
    name, equals, text = (part.strip() for part in edit.partition("="))
    name = "measurer.measure" if name == "measure" else name
    if not equals or "." not in name:
        raise R4tingsError(f"'{edit}' is not of the form table.key=value, such as measurer.group=user.")
    if name.endswith(".eventWeights") and not text.startswith("{"):
        return name, event_weights(text)
    if name.partition(".")[2] not in _AS_TYPED or text == "none":
        return name, parse_value(text)
    listed = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    words = (word.strip() for word in re.findall(rf"\s*(?:{_STRING})\s*(?=,|$)|[^,]+", listed))
    return name, [parse_value(word) if re.fullmatch(_STRING, word) else word for word in words if word]


def event_weights(text: str) -> dict[str, Any]:
    """`view=1,buy=5` as a dict. A part with no weight is left for the Param's check to refuse."""
    return {
        name.strip(): parse_value(weight.strip())
        for name, _, weight in (part.rpartition("=") for part in text.split(","))
    }


def _as_typed(assignment: re.Match[str]) -> str:
    """A list of ids with its bare words quoted. TOML would read `10_3`, `+1555` and `0x1f` as other numbers."""
    tokens = rf"""{_STRING}|#.*|([^\s,\[\]"'#]+)"""
    return assignment[1] + re.sub(tokens, lambda token: f"'{token[1]}'" if token[1] else token[0], assignment[2])


def parse_value(text: str) -> Any:
    """A TOML value, a list of bare words in brackets, or a bare word."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return [word.strip() for word in text[1:-1].split(",")] if text.startswith("[") and text.endswith("]") else text
