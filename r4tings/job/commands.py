"""What each command does with its flags."""

import signal
import threading
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from r4tings.errors import R4tingsError
from r4tings.io.titles import read_titles
from r4tings.job.example import run_example
from r4tings.job.explain import explain as explain_output
from r4tings.job.progress import Progress
from r4tings.job.run import run as run_job
from r4tings.job.tuning import compare
from r4tings.job.tuning.splitting import Protocol
from r4tings.job.tuning.trial import Trial
from r4tings.session import spark_session
from r4tings.stages.support.config import Config

_BEST = "# The best config that `r4tings tune` found"
_PAGE = "<!doctype html>\n<!-- r4tings -->"


def run(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Run the job, or the example."""
    config = Config.load(args.config, args.set).edited(flags)
    config.chain()
    if args.ratings is None:
        run_example(_session(args), config, args.output, args.save_model)
    elif args.output is None:
        raise R4tingsError("--ratings needs --output, the folder to write to.")
    else:
        run_job(_session(args), args.ratings, args.output, config, args.save_model)


def explain(args: Namespace, _: Mapping[str, Any]) -> None:
    """Print the reasons for one user's results."""
    lines = explain_output(
        _session(args), args.output, args.user, args.item, args.items, args.ratings, args.reveal_peers
    )
    print("\n".join([f"User {args.user}", *lines]))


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
    spark, evaluating, first = _session(args), args.command == "evaluate", next(iter(configs.values()))
    progress = Progress(spark)
    with progress.phase("read and split"):
        titles = read_titles(spark, args.items, first.encoding)
        trial = Trial(spark, args.ratings, first, protocol, timed)
    outcome, yardsticks = compare.compare(trial, configs, metric, progress, curves_for_all=evaluating), []
    if evaluating:
        with progress.phase("yardsticks"):
            yardsticks = trial.yardsticks()
    print(report.text_table(trial, [*outcome.scores, *yardsticks]))
    page = report.html_page(f"r4tings {args.command}: {Path(args.ratings).name}", trial, outcome, yardsticks, titles)
    args.report.write_text(page, encoding="utf-8")
    print(f"Wrote {args.report}")
    return outcome


def _protocol(args: Namespace) -> Protocol:
    return Protocol(
        args.split, args.test_fraction, args.test, args.seed, args.top, args.relevant, args.split_at, args.last
    )


def _session(args: Namespace) -> SparkSession:
    """Spark, without its handler for Ctrl-C, which calls the JVM in the middle of another call and fails."""
    spark = spark_session(args.verbose)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return spark


def _refuse_to_replace(file: Path, beginning: str, flag: str) -> None:
    if file.is_dir() or (file.exists() and not file.read_bytes().startswith(beginning.encode())):
        raise R4tingsError(f"{file} exists and r4tings did not write it. Choose another {flag}.")
    file.parent.mkdir(parents=True, exist_ok=True)
