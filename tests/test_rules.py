"""Rules, similar items and updates, in batch, in the job and online."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from r4tings import (
    EXAMPLE_RATINGS,
    CosineSimilarityMeasurer,
    LearnedSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
    R4tingsError,
    RatingCleaner,
)
from tests.support import by_pair, frame, lists_of, long, measure, random_ratings, serve

CLEAN = pd.read_parquet(EXAMPLE_RATINGS)
USERS, ITEMS, TOP = 16, 14, 4
RULES = ["allowed", "blocked", "exclude", "candidates", "segments"]


def drawn_rules(random, names):
    """Tables for these rules. Each has some ids that the ratings do not."""

    def pairs(left, right, share, columns):
        return pd.DataFrame(np.argwhere(random.random((left + 2, right)) < share), columns=columns)

    tables = {
        "allowed": pairs(ITEMS, 1, 0.8, ["item", "other"]),
        "blocked": pairs(ITEMS, 1, 0.25, ["item", "other"]),
        "exclude": pairs(USERS, ITEMS + 2, 0.2, ["user", "item"]),
        "candidates": pairs(USERS, ITEMS + 2, 0.7, ["user", "item"]),
        "userSegments": pairs(USERS, 3, 0.5, ["user", "region"]),
        "itemSegments": pairs(ITEMS, 3, 0.6, ["item", "region"]),
    }
    return {name: table for name, table in tables.items() if name in names or name[4:].lower() in names}


def passing(rules):
    """Users x items: whether the rules let the pair into a list."""
    passes = np.ones((USERS + 2, ITEMS + 2), bool)
    tables = dict(rules)
    if "userSegments" in rules:
        tables["shared"] = tables.pop("userSegments").merge(tables.pop("itemSegments"))
    for name, table in tables.items():
        listed = np.zeros_like(passes)
        listed[table.user if "user" in table else slice(None), table.item] = True
        passes &= ~listed if name in ("blocked", "exclude") else listed
    return passes


def stages(seed, blocks=1):
    measurer = [
        LearnedSimilarityMeasurer(maxNeighbors=2),
        CosineSimilarityMeasurer(group="user", maxNeighbors=2),
        CosineSimilarityMeasurer(group="item", maxNeighbors=3, imputeZero=True),
    ][seed % 3]
    return measurer.setNumBlocks(blocks), {"rankBy": "prediction"} if seed % 3 == 1 else {}


@pytest.mark.parametrize("seed", range(6))
def test_a_list_is_what_filtering_the_uncut_list_gives(spark, seed):
    random, blocks, again = np.random.default_rng(seed), 1 + seed // 2, seed in (2, 3, 4)
    table, (measurer, params) = long(random_ratings(seed, USERS, ITEMS, 0.2)), stages(seed, blocks)
    chain = [RatingCleaner(numBlocks=blocks), measurer, NeighborPredictor(numBlocks=blocks, **params)]
    model = NeighborRecommender(stages=chain).fit(frame(spark, table))
    own, other = ("item", "user") if seed == 5 else ("user", "item")
    everyone = list(range(table[own].max() + 3))
    uncut = model.recommend(USERS, everyone, rankFor=own, excludeSeen=not again).toPandas().sort_values([own, "rank"])
    assert bool(set(by_pair(uncut)) & set(by_pair(table))) == again
    for names in RULES if seed % 2 else RULES[:3] + RULES[4:], random.choice(RULES, 2, replace=False):
        rules = drawn_rules(random, list(names))
        frames = {name: frame(spark, rows) for name, rows in rules.items()}
        found = model.recommend(TOP, rankFor=own, excludeSeen=not again, **frames).toPandas().sort_values([own, "rank"])
        listed = uncut[own].isin(table[own]) | ("candidates" in rules)  # candidates are ranked for newcomers too
        expected = uncut[listed & passing(rules)[uncut.user, uncut.item]].groupby(own).head(TOP)
        assert len(expected) > TOP
        assert found[[own, other]].values.tolist() == expected[[own, other]].values.tolist()
        assert found.score.tolist() == pytest.approx(expected.score.tolist())
        assert found["rank"].tolist() == (expected.groupby(own).cumcount() + 1).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_an_online_list_is_what_filtering_the_uncut_list_gives(seed):
    random, (measurer, params) = np.random.default_rng(seed), stages(1 + seed % 2)
    online = serve(long(random_ratings(seed, USERS, ITEMS, 0.2)), measurer, **params)
    for user in range(USERS + 1):
        lists = {name: np.flatnonzero(random.random(ITEMS + 2) < 0.6).tolist() for name in random.choice(RULES[:4], 2)}
        uncut = [row["item"] for row in online.recommend(user, ITEMS, excludeSeen=seed % 3 > 0)]
        kept = [
            item
            for item in uncut
            if all((item in listed) == (name in ("allowed", "candidates")) for name, listed in lists.items())
        ]
        assert uncut
        assert [row["item"] for row in online.recommend(user, TOP, excludeSeen=seed % 3 > 0, **lists)] == kept[:TOP]


def test_the_job_follows_rule_files_and_never_runs_without_one(cli):
    files = {
        "stock.csv": "item\ni1\ni2\ni3\ni5\ni99\n",
        "none.csv": "item\n",
        "returned.csv": "item,user\ni3,u4\n",
        "users.csv": "user,region\nu4,north\nu5,south\n",
        "items.csv": "item,region\ni1,north\ni3,north\ni5,north\ni1,south\ni4,south\n",
        "numbers.csv": "item\n1\n2\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    Path("job.toml").write_text(
        '[rules]\nallowed = "stock.csv"\nblocked = "none.csv"\nexclude = "returned.csv"\n'
        'userSegments = "users.csv"\nitemSegments = "items.csv"\nexcludeSeen = false\n'
    )
    cli("run", "--config", "job.toml", "--output", "out")
    assert set(by_pair(pd.read_parquet("out/predictions"))) == {("u4", "i1"), ("u4", "i5"), ("u5", "i1")}
    counts = json.loads(Path("out/summary.json").read_text())["rules"]
    assert (counts["allowed"], counts["blocked"]) == ({"rows": 5, "matched": 4}, {"rows": 0, "matched": 0})
    assert set() < set(pd.read_parquet("out/similar_items").similar) <= {"i1", "i2", "i3", "i5"}
    for file, message in {"gone.csv": "There is nothing at", "numbers.csv": "None of the item ids"}.items():
        assert message in cli("run", "--output", "out", "--set", f"rules.blocked={file}", status=2)


def test_ids_saved_as_floats_are_the_same_ids_in_rules_and_histories(cli):
    Path("r.csv").write_text("user,item,rating\n" + "".join(f"{n % 5}.0,{101 + n % 7}.0,4\n" for n in range(20)))
    Path("blocked.csv").write_text("item\n101\n")
    cli("run", "--ratings", "r.csv", "--output", "out", "--set", "rules.blocked=blocked.csv", "--save-model")
    assert set(pd.read_parquet("out/predictions").item) == {str(item) for item in range(102, 108)}
    offered = [row["item"] for row in OnlineModel.load("out/model").recommend(history={"102": 4}, blocked=["101"])]
    assert sorted(offered) == [str(item) for item in range(103, 108)]


def test_similar_items_are_the_same_everywhere(cli, spark, tmp_path):
    Path("titles.csv").write_text("item,title\n" + "".join(f"i{n},Title {n}\n" for n in range(1, 11)))
    cli("run", "--output", "out", "--save-model", "--set", "measure=cosine", "--set", "measurer.imputeZero=true")
    model, online = NeighborModel.load(str(tmp_path / "out/model")), OnlineModel.load("out/model")
    written = pd.read_parquet("out/similar_items").sort_values(["item", "rank"])
    assert by_pair(model.similarItems(), 3) == by_pair(written, 3)
    nearest = written[written.item == "i1"].similar.tolist()
    assert [row["similar"] for row in online.similar("i1")] == nearest
    assert [row["similar"] for row in online.similar("i1", 2, blocked=nearest[:1])] == nearest[1:3]
    ruled = model.similarItems(2, ids=["i1"], blocked=frame(spark, pd.DataFrame({"item": nearest[:1]})))
    assert by_pair(ruled, 3) == {("i1", nearest[1]): 1, ("i1", nearest[2]): 2}
    assert online.similar("unknown") == []
    assert f"Title {nearest[0][1:]}" in cli("explain", "--output", "out", "--item", "i1", "--items", "titles.csv")


def test_one_shared_user_never_comes_before_more():
    rows = [("a", "x"), ("a", "rare"), *((user, item) for user in "bc" for item in ("x", "common"))]
    table = pd.DataFrame([*rows, *((str(n), "common") for n in range(50))], columns=["user", "item"]).assign(rating=1.0)
    measurer = CosineSimilarityMeasurer(group="item", imputeZero=True)
    similarity = by_pair(measure(measurer, table))
    assert similarity["x", "rare"] > similarity["x", "common"]
    assert [row["similar"] for row in serve(table, measurer).similar("x")] == ["common", "rare"]


@pytest.mark.parametrize("kind", [{"strengthCol": "rating"}, {"implicit": True}])
def test_the_games_nearest_to_dota_2(spark, steam, real_data, kind):
    titles = pd.read_csv(real_data / "steam/item_info.dat", sep="\t", index_col=0).iloc[:, 0]
    model = NeighborRecommender(**kind).fit(frame(spark, steam["implicit" in kind]))
    nearest = model.similarItems(4, ids=titles.index[titles == "Dota 2"].tolist()).toPandas().similar
    assert {"Counter-Strike Global Offensive", "Team Fortress 2"} <= set(titles[nearest])


@pytest.mark.parametrize(("blocks", "repeats", "merged"), [(1, "latest", 1.0), (3, "sum", 6.0)])
def test_an_update_merges_rows_and_keeps_the_table(spark, blocks, repeats, merged):
    stored = CLEAN.assign(rating=5.0, timestamp=range(len(CLEAN)))
    chain = [RatingCleaner(numBlocks=blocks, repeats=repeats), LearnedSimilarityMeasurer(), NeighborPredictor()]
    model, pair = NeighborRecommender(stages=chain).fit(frame(spark, stored)), tuple(stored.iloc[0, :2])
    bought = lists_of(model.recommend(1))["u4"][0]
    today = pd.DataFrame(
        [(*pair, 1.0), ("u4", bought, 4.0), ("new", "i1", 3.0), ("u1", "i0", 2.0)], columns=list(CLEAN)
    )
    updated = model.update(frame(spark, today.assign(timestamp=100)))
    assert by_pair(updated.ratings) == by_pair(stored) | by_pair(today) | {pair: merged}
    assert by_pair(updated.similarities) == by_pair(model.similarities)
    lists = lists_of(updated.recommend())
    assert bought not in lists["u4"]
    assert "i1" not in lists["new"]
    assert by_pair(model.ratings) == by_pair(stored)


def test_the_job_updates_a_saved_model_in_place(cli):
    cli("run", "--output", "out", "--save-model")
    table, (user, item) = by_pair(pd.read_parquet("out/similarities")), pd.read_parquet("out/predictions").iloc[0, :2]
    Path("today.csv").write_text(f"user,item,rating\n{user},{item},5\n")
    Path("job.toml").write_text("[checks]\nmaxChange = 0.9\n")
    cli("run", "--model", "out/model", "--ratings", "today.csv", "--config", "job.toml", "--output", "out")
    assert (user, item) not in by_pair(pd.read_parquet("out/predictions"))
    assert item not in [row["item"] for row in OnlineModel.load("out/model").recommend(user)]
    assert by_pair(pd.read_parquet("out/similarities")) == table


def test_forgetting_users_gives_the_model_of_a_fit_without_them(spark, ratings, tmp_path):
    forgetful = NeighborRecommender().fit(ratings).forget(["u2", "never seen"])
    fitted = NeighborRecommender().fit(ratings.where("user != 'u2'"))
    assert by_pair(forgetful.recommend(), "score") == by_pair(fitted.recommend(), "score")
    assert by_pair(forgetful.similarities, "weight") == by_pair(fitted.similarities, "weight")
    forgetful.save(str(tmp_path / "model"))
    assert set(pd.read_parquet(tmp_path / "model/ratings").user) == {"u1", "u3", "u4", "u5"}
    with pytest.raises(R4tingsError, match="users to forget"):
        fitted.forget(ratings.select("item"))
