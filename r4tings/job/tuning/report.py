"""Scores as a printed table and as one self-contained HTML page."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate
from typing import Any

from pyspark.sql import DataFrame

from r4tings.io.titles import titles_of
from r4tings.job.tuning.charts import Points, chart
from r4tings.job.tuning.compare import METRICS, Outcome
from r4tings.job.tuning.trial import Score, Trial
from r4tings.job.wording import reasons, titled
from r4tings.kernels.core.matrix import Block

_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "ndcg": "nDCG", "map": "MAP", "mrr": "MRR", "catalog_coverage": "catalog"}
_SAMPLE_USERS, _SAMPLE_ITEMS, _MOST_SERIES = 3, 3, 4
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
.best { background: #e8f3fa; font-weight: 600 } .wide { overflow-x: auto }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 330px), 1fr)); gap: 0 2rem }
ul { list-style: none; padding: 0; margin: .2rem 0 .8rem; color: #555; font-size: 13px } li { overflow-wrap: anywhere }
pre { background: #f5f5f5; padding: 1rem; overflow-x: auto }
"""


def text_table(scores: Sequence[Score]) -> str:
    """The scores in aligned columns."""
    rows = _cells(scores)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def html_page(title: str, trial: Trial, outcome: Outcome, yardsticks: Sequence[Score], items: DataFrame | None) -> str:
    """The report. Every id, title and name in it is escaped."""
    scores, top = [*outcome.scores, *yardsticks], trial.protocol.top
    head, *rows = _cells(scores)
    table = "<tr>" + "".join(f"<th>{escape(cell)}</th>" for cell in head) + "</tr>"
    for score, row in zip(scores, rows, strict=True):
        table += (
            f"<tr{' class=best' * (score is outcome.best)}>"
            + "".join(f"<td>{escape(cell)}</td>" for cell in row)
            + "</tr>"
        )
    leaders = sorted(outcome.scores, key=lambda score: (score is not outcome.best, -score.metrics["ndcg"]))[
        :_MOST_SERIES
    ]
    plotted = [*leaders, *(score for score in yardsticks if score.tail)]
    names = [score.name for score in plotted]
    charts = {
        "Error against k": chart(
            {score.name: list(score.error_by_k.items()) for score in leaders}, "k, the most peers", "RMSE", names
        ),
        "Accuracy against coverage": chart(
            {score.name: [(score.metrics["catalog_coverage"], score.metrics["ndcg"])] for score in plotted},
            "share of the catalog recommended",
            f"nDCG@{top}",
            names,
        ),
        "The long tail": chart(
            {score.name: _cumulative(score.tail) for score in plotted}
            | {"training ratings": _cumulative(trial.ratings_tail)},
            "share of items, most rated first",
            "share of recommendations",
            names,
        ),
    }
    held_out = "given separately" if trial.protocol.test else f"held out by the {trial.protocol.split} split"
    relevance = (
        "every test row is" if trial.train.columns.implicit else f"test ratings of {trial.relevant:g} or more are"
    )
    return f"""<!doctype html>
<!-- r4tings -->
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{_STYLE}</style></head><body>
<h1>{escape(title)}</h1>
<p>{trial.train.counts["kept"]:,} training ratings and {trial.held_out:,} {held_out}. Lists have {top} items, and
{relevance} relevant. Coverage is the share of test ratings with a prediction;
catalog is the share of items in some list.</p>
<div class="wide"><table>{table}</table></div>
<div class="grid">{"".join(f"<section><h2>{name}</h2>{svg}</section>" for name, svg in charts.items())}</div>
<h2>Sample recommendations from {escape(outcome.best.name)}</h2>
<div class="grid">{_samples(trial, outcome, items)}</div>
<h2>Its config</h2><pre>{escape(outcome.config.toml())}</pre>
</body></html>
"""


def _cells(scores: Sequence[Score]) -> list[list[str]]:
    shown = [name for name in (*METRICS, "seconds") if any(name in score.metrics for score in scores)]
    digits = {"seconds": 1, "novelty": 2}
    rows = [
        [
            score.name,
            *(f"{score.metrics[name]:.{digits.get(name, 4)}f}" if name in score.metrics else "" for name in shown),
        ]
        for score in scores
    ]
    return [["", *(_HEADINGS.get(name, name) for name in shown)], *rows]


def _cumulative(shares: Sequence[float]) -> Points:
    return [(n / len(shares), total) for n, total in enumerate(accumulate(shares, initial=0.0))]


def _typical_users(block: Block) -> list[Any]:
    """The block's users at the quartiles of its numbers of ratings."""
    order = block.entries.lengths.argsort(kind="stable")
    places = [order[len(order) * (n + 1) // (_SAMPLE_USERS + 1)] for n in range(_SAMPLE_USERS) if len(order)]
    return [block.ids[int(place)].as_py() for place in places]


def _samples(trial: Trial, outcome: Outcome, items: DataFrame | None) -> str:
    """The top items of a light, a typical and a heavy user, with the parts of their scores."""
    model, users = outcome.model, trial.train.ratings.matrix.fold(_typical_users, lambda parts: max(parts, key=len))
    recommended = model.recommend(_SAMPLE_ITEMS, users)
    lists, parts = (
        sorted(recommended.collect(), key=lambda row: row["rank"]),
        model.explain(recommended, "score").collect(),
    )
    titles = titles_of(items, {row[n] for row in parts for n in (1, 3)})
    page = ""
    for user in dict.fromkeys(users):
        page += f"<section><h3>User {escape(str(user))}</h3>"
        for row in (row for row in lists if row["user"] == user):
            lines = reasons(
                [part for part in parts if part[:2] == row[:2]],
                outcome.config.chain().measurers[0].getGroup(),
                titles,
                trial.train.columns.labels,
            )
            page += f"<b>{row['rank']}. {escape(titled(row['item'], titles))}</b>, score {row['score']:.3f}<ul>"
            page += "".join(f"<li>{share:+.3f} {escape(reason)}</li>" for share, reason in lines) + "</ul>"
        page += "</section>"
    return page
