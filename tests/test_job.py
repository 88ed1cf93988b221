"""The commands, in this process. Separate processes are in compat/test_processes.py."""

import gzip
import json
import tomllib
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from r4tings import EXAMPLE_RATINGS, OnlineModel, R4tingsError, synthetic
from r4tings.bundled import PRESETS
from r4tings.engine.regression import Systems
from r4tings.engine.workers import map_batches
from r4tings.job.run import _write as write
from r4tings.job.tuning.compare import grid
from r4tings.job.tuning.splitting import Protocol
from r4tings.job.tuning.trial import Trial
from r4tings.stages.support.config import Config
from r4tings.steps import searching
from tests.support import by_pair

CLEAN = pd.read_parquet(EXAMPLE_RATINGS)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.portable
def test_the_job_writes_its_tables_summary_and_model(cli, tmp_path):
    pd.concat([CLEAN, CLEAN.head(2)]).to_csv(tmp_path / "r.csv", index=False)
    printed = cli(
        "run",
        "--ratings",
        tmp_path / "r.csv",
        "--output",
        tmp_path / "out",
        "--config",
        "workbook-item",
        "--save-model",
    )
    assert "2 repeated" in printed
    predictions, summary = (
        pd.read_parquet(tmp_path / "out/predictions"),
        json.loads((tmp_path / "out/summary.json").read_text()),
    )
    assert by_pair(predictions)["u4", "i3"] == pytest.approx(3.1968382)
    assert summary["counts"] == {
        "users": 5,
        "items": 10,
        "ratings": 30,
        "similarities": len(pd.read_parquet(tmp_path / "out/similarities")),
        "similar_items": len(pd.read_parquet(tmp_path / "out/similar_items")),
        "predictions": 20,
    }
    assert summary["fallback_share"] == (predictions.source != "neighbors").mean() > 0
    assert (summary["cleaning"]["repeated"], summary["settings"]["predictor"]["k"]) == (2, 3)
    assert set(summary["seconds"]) == {"read", "similarities", "predictions", "checks", "model"}
    assert OnlineModel.load(tmp_path / "out/model").predict("u4", ["i3"])[0]["prediction"] == pytest.approx(3.1968382)
    (tmp_path / "r.csv").unlink()
    assert "prediction 3.1968" in cli("explain", "--output", tmp_path / "out", "--user", "u4", "--item", "i3")


def test_failures_are_plain_and_leave_earlier_output_intact(cli, tmp_path, monkeypatch):
    out = tmp_path / "out"
    cli("run", "--output", out)
    before = contents(out)
    (tmp_path / "words.csv").write_text("user,item,rating\na,b,great\n")
    (tmp_path / "header.csv").write_text("user,item,rating\n")
    failures = {
        "There is nothing at": ["--ratings", tmp_path / "missing"],
        "Did you mean 'rating'": ["--ratings", EXAMPLE_RATINGS, "--rating-col", "ratng"],
        "'great' is not a rating": ["--ratings", tmp_path / "words.csv"],
        "There are no ratings": ["--ratings", tmp_path / "header.csv"],
        "k must be a whole number": ["--set", "predictor.k=0"],
        "one inside the other": ["--ratings", out / "predictions"],
        "inside the other": ["--ratings", tmp_path / "o*"],
        "binary_threshold": ["--set", "measure=jaccard"],
    }
    for message, args in failures.items():
        last = cli("run", "--output", out, *args, status=2).splitlines()[-1]
        assert last.startswith("r4tings: error: ")
        assert message in last
    assert "did not write" in cli("run", "--output", tmp_path, status=2)

    def to_a_full_disk(target, name, frame, *tallies):
        if name == "predictions":
            frame = map_batches(frame, lambda _: Path("/dev/full").write_bytes(b"x"), frame.schema)
        return write(target, name, frame, *tallies)

    monkeypatch.setattr("r4tings.job.run._write", to_a_full_disk)
    printed = cli("run", "--output", out, status=1)
    assert "No space left" in printed.splitlines()[-1]
    assert "\tat " not in printed
    assert contents(out) == before


def test_explain_reads_like_prose_and_keeps_peers_private(cli, tmp_path):
    CLEAN.to_parquet(tmp_path / "r.parquet")
    (tmp_path / "items.csv").write_text('genres,title,movieId\nCrime,"Heat, The (1995)",i3\nFamily,Up,i1\n')
    cli("run", "--ratings", tmp_path / "r.parquet", "--output", tmp_path / "out", "--config", "workbook-user")
    ask = ["explain", "--output", tmp_path / "out", "--user", "u4"]
    printed = cli(*ask, "--items", tmp_path / "items.csv")
    assert "Heat, The (1995) [i3]" in printed
    assert "prediction 1.9600" in printed
    assert "1 similar user rated it 1" in printed
    assert "u1" not in printed
    assert "user u1 rated it 1" in cli(*ask, "--item", "i3", "--reveal-peers")
    CLEAN.head(29).to_parquet(tmp_path / "r.parquet")
    assert "ratings have changed" in cli(*ask, status=2)


def test_clicks_pairs_and_every_table_of_a_config(cli, tmp_path):
    CLEAN[["user", "item"]].to_parquet(tmp_path / "clicks.parquet")
    cli("run", "--ratings", tmp_path / "clicks.parquet", "--implicit", "--config=default", "--output", tmp_path / "a")
    assert (pd.read_parquet(tmp_path / "a/predictions").score > 0).all()
    (tmp_path / "pairs.csv").write_text("user,item\nu4,i3\nnew,i3\n")
    edits = ["clusterer.numClusters=2", "other_measurer.measure=manhattan", f"predictor.pairs={tmp_path}/pairs.csv"]
    cli("run", "--output", tmp_path / "b", "--config", "unified", *(f"--set={edit}" for edit in edits))
    assert by_pair(pd.read_parquet(tmp_path / "b/predictions"), 4) == {
        ("u4", "i3"): "neighbors",
        ("new", "i3"): "fallback",
    }


def test_ids_in_flags_and_side_files_mean_the_ratings_ids(cli, tmp_path):
    numbered = CLEAN.assign(user=CLEAN.user.str[1:].astype(int), item=CLEAN.item.str[1:].astype(int))
    numbered[["rating", "item", "user"]].to_parquet("r.parquet")
    job = ["run", f"--ratings={tmp_path}/r.parquet", "--user-col=3", "--item-col=2", f"--output={tmp_path}/out [1]"]
    cli(*job, "--set=predictor.blockedItems=3,7")
    assert set(pd.read_parquet("out [1]/predictions").item) & {3, 7, 8} == {8}
    assert "integers, so 'abc' cannot" in cli("explain", f"--output={tmp_path}/out [1]", "--user=abc", status=2)
    (tmp_path / "pairs.csv").write_text("user,item\n4,3\n")
    cli(*job, f"--set=predictor.pairs={tmp_path}/pairs.csv")
    assert list(by_pair(pd.read_parquet("out [1]/predictions"))) == [(4, 3)]
    (tmp_path / "pairs.csv").write_text("user,item\nnew,3\n")
    assert "integers, so 'new' cannot" in cli(*job, f"--set=predictor.pairs={tmp_path}/pairs.csv", status=2)


def test_a_test_file_is_cleaned_and_kept_out_of_training(spark, tmp_path):
    pd.concat([CLEAN[:5], CLEAN[5:6].assign(rating=np.inf)]).to_csv(tmp_path / "test.csv", index=False)
    trial = Trial(spark, EXAMPLE_RATINGS, Config.load(), Protocol("user", 0.2, str(tmp_path / "test.csv"), 0, 10, None))
    assert by_pair(trial.test) == by_pair(CLEAN[:5])
    assert by_pair(trial.train.frame) == by_pair(CLEAN[5:])


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert all(value.startswith("#") for name, value in attrs if name.endswith(("src", "href")))

    def handle_data(self, data):
        self.text += data


def test_evaluate_and_tune(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("r4tings.job.tuning.compare._KS", (2, 5))
    table = next(synthetic.generate(synthetic.Shape(60, 40, 900, groups=2, spread=0.3, head=1))).to_pandas()
    table.assign(user="<img src=x>" + table.user.astype(str)).to_parquet(tmp_path / "r.parquet")
    pd.DataFrame({"item": range(40), "title": "<script>alert(1)</script>"}).to_csv(tmp_path / "items.csv", index=False)
    given = ["--ratings", tmp_path / "r.parquet", "--items", tmp_path / "items.csv"]
    lines = cli("evaluate", *given).splitlines()
    assert [line.split("  ")[0] for line in lines[1:6]] == ["default", "biases", "popularity", "ALS", "ALS, implicit"]
    page = Page(tmp_path / "report.html")
    assert page.tags.count("svg") == 3
    assert not {"script", "img"} & set(page.tags)
    assert "<script>alert(1)</script>" in page.text
    assert "User <img src=x>" in page.text

    # The two have the same nDCG, so RMSE has to choose.
    printed = cli("tune", *given, "--grid", "predictor.k=1,20", "--grid", "measurer.maxNeighbors=30")
    errors = {line.split()[1]: float(line.split()[2]) for line in printed.splitlines()[1:3]}
    assert errors["k=20"] < errors["k=1"]
    assert printed.count("pairs of ratings to compare") == 1
    best = Config.load(str(tmp_path / "best.toml")).chain()
    assert (best.predictor.getK(), best.measurers[0].getMaxNeighbors()) == (20, 30)
    assert "did not write it" in cli("tune", *given, "--best", tmp_path / "items.csv", status=2)
    assert "nothing at 'nope.csv'" in cli("evaluate", *given, "--items=nope.csv", status=2)
    assert "--top must be" in cli("evaluate", *given, "--top=0", status=2)


@pytest.mark.parametrize(
    ("axes", "passes"),
    [
        (["measurer.regParam=3,30", "measurer.dropout=0,1"], 2),
        (["measurer.shrinkage=0,25"], 4),
        (["measurer.measure=regression", "measurer.regParam=3,30"], 1),
    ],
)
def test_grid_points_share_their_search_and_get_the_tables_of_fresh_fits(spark, axes, passes, monkeypatch):
    protocol, base = Protocol("user", 0.2, None, 0, 10, None), Config.load()
    configs = grid(Config.of({}) if passes == 1 else base, axes).values()
    alone = by_pair(Trial(spark, EXAMPLE_RATINGS, base, protocol).fit([*configs][-1])[0].similarities, "weight")
    searches, systems = Mock(wraps=searching.find_neighbors), Mock(wraps=Systems.of)
    monkeypatch.setattr(searching, "find_neighbors", searches)
    monkeypatch.setattr(Systems, "of", systems)
    trial = Trial(spark, EXAMPLE_RATINGS, base, protocol)
    models = [trial.fit(config)[0] for config in configs]
    assert (searches.call_count, systems.call_count) == (1, passes)
    assert by_pair(models[-1].similarities, "weight") == alone


def test_ids_in_flags_and_configs_stay_as_typed(cli, tmp_path):
    typed = ["10_3", "+1555", "0x1f", "1e3", "007", "true"]
    names = dict(zip(sorted(set(CLEAN.item)), [*typed, "103", "1555", "31", "1000"], strict=True))
    CLEAN.assign(item=CLEAN.item.map(names)).to_parquet("r.parquet")
    job = ["run", f"--ratings={tmp_path}/r.parquet", f"--output={tmp_path}/out"]
    cli(*job, f"--set=predictor.blockedItems={','.join(typed)}")
    assert set(pd.read_parquet("out/predictions").item) == {"103", "1555", "31", "1000"}
    Path("c.toml").write_text(
        '[predictor]\nblockedItems = [10_3, +1555, # "a]\n 0x1f, 1e3, 007, true, "a, b]"]\nids = 0x1f\n'
    )
    flags = ["predictor.allowedItems=[1_0, 'a,b']", "input.labels=1,2.50"]
    assert Config.load("c.toml", flags).tables == {
        "input": {"labels": ["1", "2.50"]},
        "predictor": {"blockedItems": [*typed, "a, b]"], "ids": "0x1f", "allowedItems": ["1_0", "a,b"]},
    }


def test_a_config_is_written_as_toml_whatever_its_settings_hold():
    config = Config.load().edited({"input.delimiter": "\x7f\x01", "predictor.blockedItems": ['a"\\', "\U0001f600"]})
    assert tomllib.loads(config.toml()) == config.tables


def test_a_second_run_replaces_a_model_that_has_no_success_markers(cli, tmp_path):
    cli("run", "--output", tmp_path / "out", "--save-model")
    for marker in list(tmp_path.rglob("*_SUCCESS*")):
        marker.unlink()
    cli("run", "--output", tmp_path / "out", "--save-model", "--config=workbook-user")
    assert OnlineModel.load(tmp_path / "out/model").predict("u4", "i3")[0]["prediction"] == pytest.approx(1.9600040)


def test_a_file_that_cannot_be_read_is_named(cli, tmp_path):
    rows = "".join(f"{n},{n * 7919 % 1000},3\n" for n in range(40_000))
    Path("cut.csv.gz").write_bytes(gzip.compress(f"user,item,rating\n{rows}".encode())[:-3000])
    last = cli("run", "--ratings", tmp_path / "cut.csv.gz", "--output", tmp_path / "out", status=2).splitlines()[-1]
    assert "cut.csv.gz" in last
    cli("run", "--output", tmp_path / "out")
    Path("titles.csv").write_bytes(("item,title\n" + "i1,Up\n" * 300 + "i3,Amélie\n").encode("cp1252"))
    printed = cli("explain", "--output", tmp_path / "out", "--user=u4", "--items", tmp_path / "titles.csv", status=2)
    assert "titles.csv: The file is not utf-8" in printed


def test_a_file_replaces_the_default_job_and_set_edits_it(tmp_path):
    (tmp_path / "c.toml").write_bytes(
        '\ufeffmeasure = "Pearson"\r\n[predictor]\r\nk = 5\r\nuserCol = "who"\r\n'.encode()
    )
    config = Config.load(str(tmp_path / "c.toml"), ["measurer.group=item", "predictor.blockedItems=[a, b]"])
    chain = config.chain()
    assert [type(stage).__name__ for stage in chain.stages] == [
        "RatingCleaner",
        "PearsonSimilarityMeasurer",
        "NeighborPredictor",
    ]
    assert chain.measurers[0].chosen() == {"group": "item", "userCol": "who"}
    assert chain.predictor.chosen() == {"k": 5, "topN": 10, "blockedItems": ["a", "b"], "userCol": "who"}
    assert config.read_options() == {"userCol": "who"}
    assert Config.load(None, ["predictor.topN=none"]).chain().predictor.getTopN() is None
    (tmp_path / "c.toml").write_text("")
    with pytest.raises(R4tingsError, match="is empty"):
        Config.load(str(tmp_path / "c.toml"))
    assert all(Config.load(name).chain().predictor.getTopN() == 10 for name in PRESETS)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("measurer.shrinkge=1", "Did you mean 'shrinkage'"),
        ("normaliser.method=none", "Did you mean 'normalizer'"),
        ("measure=cosin", "Did you mean 'cosine'"),
        ("input.delimeter=;", "Did you mean 'delimiter'"),
        ("input.delimiter=1", "--delimiter must be text"),
        ("k=3", "table.key=value"),
        ("input.encoding=klingon", "--encoding"),
    ],
)
def test_a_wrong_key_suggests_the_nearest(edit, message):
    with pytest.raises(R4tingsError, match=message):
        Config.load(None, [edit]).chain()


def test_generated_ratings_are_seeded_with_a_long_tail_and_taste_groups(cli, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        cli("generate", "--output", tmp_path / name, "--seed", seed, "--groups", 2)
    a, b, c = (pd.read_parquet(tmp_path / name) for name in "abc")
    assert a.equals(b)
    assert not a.equals(c)
    assert not a.duplicated(["user", "item"]).any()
    assert 95_000 < len(a) < 105_000
    counts = a.item.value_counts()
    assert counts.head(len(counts) // 5).sum() > len(a) / 2
    means = a[a.item.isin(counts.index[:100])].groupby(["item", a.user % 4]).rating.mean().unstack()
    assert np.abs(means[0] - means[2]).mean() < np.abs(means[0] - means[1]).mean() / 2
    assert "exists already" in cli("generate", "--output", tmp_path / "a", status=2)
