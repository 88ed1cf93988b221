"""What each command does with its flags."""

import signal
import threading
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from r4tings.errors import R4tingsError
from r4tings.io.source import Source
from r4tings.io.titles import read_titles
from r4tings.job.example import run_example
from r4tings.job.explain import Question
from r4tings.job.explain import explain as explain_output
from r4tings.job.progress import Progress
from r4tings.job.run import run as run_job
from r4tings.job.tuning import compare
from r4tings.job.tuning.splitting import Protocol
from r4tings.job.tuning.trial import Trial
from r4tings.session import spark_session
from r4tings.stages.support.config import Config, parse_edit, read_toml

_BEST = "# The best config that `r4tings tune` found"
_PAGE = "<!doctype html>\n<!-- r4tings -->"


def run(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Run the job, or the example."""
    # A saved model has its own stages, so the default job's are not laid over them.
    edits = dict(map(parse_edit, args.set))
    base = Config.of(read_toml(args.config) if args.config else {}) if args.model else Config.load(args.config)
    config = base.edited(edits | dict(flags))
    config.chain()
    if config.source(args.ratings, optional=True) or args.model:
        if not (args.output or args.output_table):
            raise R4tingsError("Give --output, the folder to write to, or --output-table.")
        run_job(
            _session(args, config), args.ratings, args.output, config, args.save_model, args.output_table, args.model
        )
    else:
        run_example(_session(args, config), config, args.output, args.save_model)


def explain(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Print the reasons for one user's results, or an item's similar items."""
    question = Question(args.user, args.item, args.items, args.ratings, args.reveal_peers, flags)
    print("\n".join(explain_output(partial(_session, args, Config({}).edited(flags)), args.output, question)))


def evaluate(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Score configs beside the yardsticks."""
    sources = args.config or [None]
    names = [Path(source or "default").stem for source in sources]
    names = names if len(set(names)) == len(names) else sources
    _score(
        args,
        {name: Config.load(source, args.set).edited(flags) for name, source in zip(names, sources, strict=True)},
        "ndcg",
    )


def tune(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Score a grid, and write the winner."""
    _refuse_to_replace(args.best, _BEST, "--best")
    metric = args.metric.lower()
    base = Config.load(args.config, args.set).edited(flags)
    axes = args.grid or compare.default_axes(base, metric, _protocol(args).by_time)
    outcome = _score(args, compare.grid(base, axes), metric)
    heading = f"{_BEST}: {metric} {outcome.best.metrics[metric]:.4f}\n\n"
    args.best.write_text(heading + outcome.config.toml(), encoding="utf-8")
    print(f"Best by {metric}: {outcome.best.name}. Wrote {args.best}")


def _score(args: Namespace, configs: Mapping[str, Config], metric: str) -> compare.Outcome:
    from r4tings.job.tuning import report  # the other commands need not wait for matplotlib

    compare.check(configs, metric)
    _refuse_to_replace(args.report, _PAGE, "--report")
    protocol, timed = _protocol(args), any(config.chain().recipe.timed for config in configs.values())
    evaluating, first = args.command == "evaluate", next(iter(configs.values()))
    name, spark = first.source(args.ratings).name, _session(args, first)
    progress = Progress(spark)
    with progress.phase("read and split"):
        titles = read_titles(lambda: spark, args.items, first.encoding)
        trial = Trial(spark, args.ratings, first, protocol, timed)
    outcome, yardsticks = compare.compare(trial, configs, metric, progress, curves_for_all=evaluating), []
    if evaluating:
        with progress.phase("yardsticks"):
            yardsticks = trial.yardsticks(args.als)
    print(report.text_table(trial, [*outcome.scores, *yardsticks]))
    page = report.html_page(f"r4tings {args.command}: {Path(name).name}", trial, outcome, yardsticks, titles)
    args.report.write_text(page, encoding="utf-8")
    print(f"Wrote {args.report}")
    return outcome


def _protocol(args: Namespace) -> Protocol:
    return Protocol(
        args.split, args.test_fraction, args.test, args.seed, args.top, args.relevant, args.split_at, args.last
    )


def _session(args: Namespace, config: Config) -> SparkSession:
    """Spark, without its handler for Ctrl-C, which calls the JVM in the middle of another call and fails."""
    sources = [
        *config.side_inputs(),
        *(Source.of(given) for given in (vars(args).get(name) for name in ("items", "test")) if given),
    ]
    tables = config.reading.table or vars(args).get("output_table") or any(source.table for source in sources)
    spark = spark_session(args.verbose, hive=bool(tables))
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return spark


def _refuse_to_replace(file: Path, beginning: str, flag: str) -> None:
    if file.is_dir() or (file.exists() and not file.read_bytes().startswith(beginning.encode())):
        raise R4tingsError(f"{file} exists and r4tings did not write it. Choose another {flag}.")
    file.parent.mkdir(parents=True, exist_ok=True)
