"""The `r4tings` command: its flags, and how its errors are reported."""

import argparse
import contextlib
import dataclasses
import logging
import re
import tomllib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import r4tings.synthetic as synthetic
from r4tings import __version__
from r4tings.errors import ChecksFailed, R4tingsError
from r4tings.io.secrets import redacted, scrubbed, secrets_in

_INPUT_FLAGS: dict[str, dict[str, Any]] = {
    "userCol": {"metavar": "NAME", "help": "the user column, by name or position from 1"},
    "itemCol": {"metavar": "NAME", "help": "the item column"},
    "ratingCol": {"metavar": "NAME", "help": "the rating column"},
    "strengthCol": {"metavar": "NAME", "help": "no ratings, but a column of plays, hours or quantities, which add up"},
    "eventCol": {"metavar": "NAME", "help": "no ratings, but a column of kinds of event"},
    "eventWeights": {"metavar": "A=1,B=5", "help": "the strength of each kind of event"},
    "missing": {"metavar": "VALUE", "type": float, "help": "a value that means seen but not rated, such as -1"},
    "timestampCol": {"metavar": "NAME", "help": "the time column, for repeated pairs, half-lives and splits"},
    "implicit": {"action": "store_true", "help": "no ratings: every row is a click or a purchase"},
    "labels": {
        "metavar": "A,B,C",
        "type": lambda words: [word.strip() for word in words.split(",")],
        "help": "ratings are these words, worst first",
    },
    "timeFormat": {"metavar": "FORMAT", "help": "for dates that could be read in two ways, such as %%d/%%m/%%Y"},
    "wide": {
        "action": "store_true",
        "help": "the input is a matrix, with a row for each user and a column for each item",
    },
    "delimiter": {"metavar": "TEXT", "help": "what separates fields; also 'tab' or 'space'"},
    "header": {"action": argparse.BooleanOptionalAction, "help": "whether the file has a header row"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "encoding": {"metavar": "NAME", "help": "of text files (default: utf-8)"},
    "multiline": {"action": "store_true", "help": "quoted fields may hold line breaks"},
}


_SOURCE_FLAGS: dict[str, dict[str, Any]] = {
    "table": {"metavar": "NAME", "help": "read this table of Spark's catalog"},
    "format": {"metavar": "NAME", "help": "read through this Spark data source, such as jdbc, delta or orc"},
    "option": {"metavar": "KEY=VALUE", "action": "append", "help": "an option of that data source; repeatable"},
    "where": {"metavar": "SQL", "help": "keep only the rows that meet this condition"},
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Gives 0, 2 for unusable input or settings, 3 for a run that failed its checks, or else 1."""
    args = parser().parse_args(argv)
    log, handler = logging.getLogger("r4tings"), logging.StreamHandler()
    handler.setFormatter(_Discreet(_secrets(args)))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    if not getattr(args, "verbose", False):
        # These log a whole trace before they raise, py4j through the root logger.
        logging.getLogger().addHandler(logging.NullHandler())
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            logging.getLogger(name).disabled = True
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: log.warning(f"warning: {message}")
            _dispatch(args)
    except R4tingsError as error:
        log.error(f"error: {error}")
        return 3 if isinstance(error, ChecksFailed) else 2
    except KeyboardInterrupt:
        log.error("interrupted")
        return 130
    except Exception as error:
        verbose = getattr(args, "verbose", False)
        log.error(f"error: {_explained(error)}{' (--verbose shows the whole trace)' * (not verbose)}", exc_info=verbose)
        return 1
    return 0


class _Discreet(logging.Formatter):
    """Prints messages without these secrets, or those in any URL."""

    def __init__(self, secrets: list[str]) -> None:
        super().__init__("r4tings: %(message)s")
        self.secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return str(redacted(scrubbed(super().format(record), self.secrets)))


def _options(args: argparse.Namespace) -> dict[str, str]:
    return {key: value for key, _, value in (option.partition("=") for option in getattr(args, "option", None) or ())}


def _secrets(args: argparse.Namespace) -> list[str]:
    """The secrets in the command's flags and in its config files."""
    given: dict[str, Any] = {"options": _options(args), **{name: str(value) for name, value in vars(args).items()}}
    configs = vars(args).get("config") or []
    for n, path in enumerate([configs] if isinstance(configs, str) else configs):
        with contextlib.suppress(OSError, ValueError):  # what is wrong with it is reported when it is loaded
            given[f"config {n}"] = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    return list(secrets_in(given))


def _dispatch(args: argparse.Namespace) -> None:
    if args.command == "generate":
        given = {name: getattr(args, name) for name in ("users", "items", "ratings", "groups")}
        shape = dataclasses.replace(
            synthetic.PRESETS[args.preset], **{name: size for name, size in given.items() if size is not None}
        )
        if args.output.exists():
            raise R4tingsError(f"{args.output} exists already. Choose a new file.")
        print(f"Wrote {synthetic.write(args.output, shape, args.seed, args.string_ids):,} ratings to {args.output}")
        return
    # Imported here so that --help and generate need not wait for Spark.
    from r4tings.engine.failures import naming_causes
    from r4tings.job import commands
    from r4tings.stages.support.config import event_weights

    flags = {
        f"input.{name}": value
        for name in _INPUT_FLAGS | _SOURCE_FLAGS
        if (value := getattr(args, name, None)) is not None
    }
    if flags.pop("input.option", None):
        flags["input.options"] = _options(args)
    if "input.eventWeights" in flags:
        flags["input.eventWeights"] = event_weights(flags["input.eventWeights"])
    if getattr(args, "half_life", None):
        flags["predictor.halfLife"] = args.half_life
    with naming_causes():
        getattr(commands, args.command)(args, flags)


def _explained(error: Exception) -> str:
    from r4tings.engine.failures import likely_cause, root_cause

    return likely_cause(error) or root_cause(error)


def parser() -> argparse.ArgumentParser:
    """Every command and flag."""
    top = argparse.ArgumentParser(prog="r4tings", description="Neighborhood recommenders for Apache Spark.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")

    run = command("run", "write similarities and predictions; with no flags, print the bundled example")
    _add_ratings(run)
    run.add_argument(
        "--output", metavar="DIR", help="gets similarities/, similar_items/, predictions/ and summary.json"
    )
    run.add_argument(
        "--output-table", metavar="PREFIX", help="write catalog tables, PREFIX_predictions and so on, instead"
    )
    run.add_argument("--model", metavar="DIR", help="fit nothing: merge the ratings, if any, into this saved model")
    run.add_argument("--save-model", action="store_true", help="also write model/, for NeighborModel and OnlineModel")

    explain = command("explain", "say why a user got a recommendation or a prediction")
    explain.add_argument("--output", metavar="DIR", required=True, help="the output of `r4tings run`")
    explain.add_argument("--user")
    explain.add_argument("--item", help="one item of the user's list; without --user, its similar items")
    explain.add_argument("--ratings", metavar="PATH", help="where the ratings are now, if they have moved")
    explain.add_argument("--reveal-peers", action="store_true", help="name the users behind a user-based result")

    evaluate = command("evaluate", "score configs beside biases, popularity and ALS")
    _add_ratings(evaluate, several_configs=True)
    tune = command("tune", "search a grid of settings and write the best as a config")
    _add_ratings(tune)
    tune.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="TABLE.KEY=A,B",
        help="values to try; repeatable (default: what matters for the config)",
    )
    tune.add_argument("--metric", default="ndcg", help="what to optimize (default: ndcg)")
    tune.add_argument("--best", type=Path, default=Path("best.toml"), metavar="FILE", help="default: best.toml")
    for scoring in (evaluate, tune):
        scoring.add_argument("--split", choices=("random", "user", "time"), default="user", help="default: user")
        scoring.add_argument("--test-fraction", type=float, default=0.2, metavar="F", help="default: 0.2")
        scoring.add_argument("--split-at", metavar="DATE", help="test on the rows from this date or time on")
        scoring.add_argument("--last", type=int, metavar="K", help="test on each user's last K rows")
        scoring.add_argument("--test", metavar="PATH", help="test on these ratings instead of splitting")
        scoring.add_argument("--seed", type=int, default=0)
        scoring.add_argument(
            "--top", type=int, default=10, metavar="N", help="length of the lists scored (default: 10)"
        )
        scoring.add_argument(
            "--relevant",
            type=float,
            metavar="R",
            help="lowest relevant rating (default: 3/4 up a rating scale; else all)",
        )
        scoring.add_argument(
            "--report", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
        )
    evaluate.add_argument(
        "--als",
        action=argparse.BooleanOptionalAction,
        help="score Spark's ALS too (default: up to 500,000 training rows)",
    )
    for reading in (run, explain, evaluate, tune):
        group = reading.add_argument_group("other sources than files")
        for name, options in _SOURCE_FLAGS.items():
            group.add_argument(f"--{name}", **options)
    for titled in (explain, evaluate, tune):
        titled.add_argument("--items", metavar="PATH", help="a file of item ids and titles, or table:NAME")
    for spark_command in (run, explain, evaluate, tune):
        spark_command.add_argument("--verbose", action="store_true", help="show Spark's warnings and whole traces")

    generate = command("generate", "write seeded synthetic ratings as parquet")
    generate.add_argument("--output", type=Path, required=True, metavar="FILE")
    generate.add_argument("--preset", type=str.lower, choices=synthetic.PRESETS, default="100k", help="default: 100k")
    for size in ("users", "items", "ratings", "groups"):
        generate.add_argument(f"--{size}", type=int, metavar="N", help="instead of the preset's")
    generate.add_argument("--seed", type=int, default=0)
    generate.add_argument("--string-ids", action="store_true")
    return top


def _add_ratings(parser: argparse.ArgumentParser, several_configs: bool = False) -> None:
    parser.add_argument(
        "--ratings", metavar="PATH", help="parquet, delimited text or JSON lines: a file, folder or glob"
    )
    many: dict[str, Any] = {"nargs": "+", "action": "extend"} if several_configs else {}
    parser.add_argument("--config", metavar="FILE", help="a TOML file or a preset's name", **many)
    parser.add_argument(
        "--set", action="append", default=[], metavar="TABLE.KEY=VALUE", help="edit the config; repeatable"
    )
    parser.add_argument("--half-life", metavar="30d", help="the age at which a row counts half in lists")
    reading = parser.add_argument_group("reading ratings (worked out from the file unless given)")
    for name, options in _INPUT_FLAGS.items():
        reading.add_argument("--" + re.sub("(?=[A-Z])", "-", name).lower(), dest=name, default=None, **options)
