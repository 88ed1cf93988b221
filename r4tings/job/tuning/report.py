"""Scores as a printed table and as one self-contained HTML page."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from r4tings.io.titles import Titles
from r4tings.job.tuning.charts import Points, chart
from r4tings.job.tuning.compare import ERRORS, METRICS, Outcome
from r4tings.job.tuning.trial import Score, Trial
from r4tings.job.wording import reasons, titled
from r4tings.kernels.core.matrix import Block

_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "ndcg": "nDCG",
    "map": "MAP",
    "mrr": "MRR",
    "ndcg_known": "nDCG known",
    "ndcg_new": "nDCG new",
    "catalog_coverage": "catalog",
}
_SAMPLE_USERS, _SAMPLE_ITEMS, _MOST_SERIES = 3, 3, 4


def text_table(trial: Trial, scores: Sequence[Score]) -> str:
    """The scores in aligned columns, and what a reader must know to compare them."""
    rows = _cells(scores)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join([*lines, "", *_notes(trial, scores)])


def html_page(title: str, trial: Trial, outcome: Outcome, yardsticks: Sequence[Score], items: Titles) -> str:
    """The report. Every id, title and name in it is escaped."""
    scores = [*outcome.scores, *yardsticks]
    leaders = sorted(outcome.scores, key=lambda score: (score is not outcome.best, -score.metrics["ndcg"]))
    plotted = [*leaders[:_MOST_SERIES], *(score for score in yardsticks if score.exposure)]
    names = [score.name for score in plotted]
    accuracy = {score.name: [(score.metrics["catalog_coverage"], score.metrics["ndcg"])] for score in plotted}
    tails = {score.name: _cumulative(score.exposure) for score in plotted}
    charts = {
        "Error against k": chart(
            {score.name: list(score.error_by_k.items()) for score in plotted}, "k, the most peers", "RMSE", names
        ),
        "Accuracy against coverage": chart(
            accuracy, "share of the catalog recommended", f"nDCG@{trial.protocol.top}", names
        ),
        "The long tail": chart(
            tails | {"training rows": _cumulative(trial.popularity.tolist())},
            "the n most popular items",
            "their share of recommendations",
            names,
            log_x=True,
        ),
    }
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            title=title,
            table=_cells(scores),
            best=next(n for n, score in enumerate(scores) if score is outcome.best),
            notes=_notes(trial, scores),
            charts=charts,
            samples=_samples(trial, outcome, items),
            config=outcome.config.toml(),
        )
    )


def _notes(trial: Trial, scores: Sequence[Score]) -> list[str]:
    which = "all but dislikes" if trial.relevant is None else f"those of {trial.relevant:g} or more"
    which = "all of them" if trial.hits == trial.held_out else which
    notes = [
        f"{trial.train.counts['kept']:,} training rows, and {trial.held_out:,} test rows {trial.protocol.describe()}. "
        f"{trial.hits:,} are relevant: {which}. Lists have {trial.protocol.top} items, and are scored for "
        f"{trial.users:,} users. Catalog is the share of items in some list of theirs."
    ]
    if trial.new_users:
        notes.append(f"Of those users, {trial.new_users:,} are new. They get the popular items, as in serving.")
    if any(_partial(score, scores) for score in scores):
        notes.append(
            "* Coverage is the share of test ratings with a prediction. These errors leave out more than the others "
            "do, so they cannot be compared with them."
        )
    return notes


def _partial(score: Score, scores: Sequence[Score]) -> bool:
    return score.metrics.get("coverage", 1) < max(other.metrics.get("coverage", 0) for other in scores)


def _cells(scores: Sequence[Score]) -> list[list[str]]:
    shown = [name for name in (*METRICS, "seconds") if any(name in score.metrics for score in scores)]

    def cell(score: Score, name: str) -> str:
        if name not in score.metrics:
            return ""
        mark = "*" * (name in ERRORS and _partial(score, scores))
        return f"{mark}{score.metrics[name]:.{ {'seconds': 1, 'novelty': 2}.get(name, 4) }f}"

    rows = [[score.name, *(cell(score, name) for name in shown)] for score in scores]
    return [["", *(_HEADINGS.get(name, name) for name in shown)], *rows]


def _cumulative(counts: Sequence[float]) -> Points:
    """The share that the first n have, for values of n that are evenly spaced on a logarithmic axis."""
    shares = np.cumsum(counts) / max(sum(counts), 1)
    return [(n, shares[n - 1]) for n in np.unique(np.geomspace(1, len(counts), 80).round().astype(int)).tolist()]


def _typical_users(block: Block) -> list[Any]:
    """The block's users at the quartiles of its numbers of ratings."""
    order = block.entries.lengths.argsort(kind="stable")
    places = [order[len(order) * (n + 1) // (_SAMPLE_USERS + 1)] for n in range(_SAMPLE_USERS) if len(order)]
    return [block.ids[int(place)].as_py() for place in places]


def _samples(trial: Trial, outcome: Outcome, items: Titles) -> dict[Any, list[tuple[str, float, Any]]]:
    """For a light, a typical and a heavy user: their top items, each with its score and the reasons for it."""
    model, users = outcome.model, trial.train.ratings.matrix.fold(_typical_users, lambda parts: max(parts, key=len))
    recommended, group = model.recommend(_SAMPLE_ITEMS, users), outcome.config.chain().measurers[0].getGroup()
    parts = model.explain(recommended, "score").collect()
    titles = items({row[n] for row in parts for n in (1, 3)})
    samples: dict[Any, list[tuple[str, float, Any]]] = {user: [] for user in users}
    for row in sorted(recommended.collect(), key=lambda row: row["rank"]):
        why = reasons([part for part in parts if part[:2] == row[:2]], group, titles, trial.columns)
        samples[row["user"]].append((titled(row["item"], titles), row["score"], why))
    return samples
