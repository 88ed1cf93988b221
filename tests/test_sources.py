"""Any source in, tables out, and the checks that keep a bad run from being published."""

import json
from pathlib import Path

import pandas as pd
import pytest

from r4tings import EXAMPLE_RATINGS, ChecksFailed, R4tingsError, RatingCleaner, read_ratings, run_job, time_split
from r4tings.io.secrets import redacted
from r4tings.job.outputs import Tables
from tests.support import DATA, by_pair

CLEAN, FIELD = pd.read_parquet(EXAMPLE_RATINGS), DATA / "field"


@pytest.fixture(scope="module")
def expected(ratings, tmp_path_factory):
    out = tmp_path_factory.mktemp("job") / "out"
    summary = run_job(ratings, output=out)
    assert summary == json.loads((out / "summary.json").read_text())
    return by_pair(pd.read_parquet(out / "predictions"), 6)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("r.orc", ["--format", "orc"]), ("r.jsonl", []), ("wide.csv", ["--wide"])],
)
def test_other_formats_give_the_lists_of_parquet(cli, expected, name, flags):
    rows = pd.concat([CLEAN, pd.DataFrame([("robot", "i1", 1.0)], columns=list(CLEAN))], ignore_index=True)
    rows.to_orc("r.orc")
    rows.to_json("r.jsonl", orient="records", lines=True)
    rows.pivot(index="user", columns="item", values="rating").to_csv("wide.csv")
    cli("run", "--ratings", name, *flags, "--where", "user != 'robot'", "--output", "out")
    assert by_pair(pd.read_parquet("out/predictions"), 6) == expected


def test_files_from_the_field(spark):
    assert read_ratings(spark, FIELD / "reviews.json").count() == 200
    with pytest.raises(R4tingsError, match="--wide"):
        read_ratings(spark, FIELD / "wide-matrix.csv")
    cells = pd.read_csv(FIELD / "wide-matrix.csv", index_col=0).notna().sum().sum()
    assert read_ratings(spark, FIELD / "wide-matrix.csv", wide=True).count() == cells
    sales = read_ratings(spark, FIELD / "month-first-dates.csv", implicit=True)
    earlier, later = time_split(sales)
    dates = [pd.to_datetime(part.toPandas().timestamp, format="%m/%d/%Y %H:%M") for part in (earlier, later)]
    assert dates[0].max() < dates[1].min()


@pytest.mark.parametrize(
    ("earlier", "later", "options"),
    [
        ("9/2/2024 8:26", "10/20/2024 7:05", {}),
        ("25/08/2024", "01/09/2024", {}),
        ("25.08.2024", "01.09.2024", {}),
        ("2024/9/21", "2024/10/20", {}),
        ("25 Aug 2024", "1 Sep 2024", {}),
        ("02/01/2024", "01/02/2024", {"timeFormat": "%d/%m/%Y"}),
        ("02/01/2024", "01/02/2024", None),
    ],
)
def test_dates_are_read_in_the_one_way_that_the_column_allows(spark, tmp_path, earlier, later, options):
    (tmp_path / "r.csv").write_text(f"user,item,rating,date\na,x,5,{later}\na,x,1,{earlier}\n")
    rows = read_ratings(spark, tmp_path / "r.csv")
    if options is None:
        with pytest.raises(R4tingsError, match="--time-format"):
            RatingCleaner().transform(rows).collect()
    else:
        assert by_pair(RatingCleaner(**options).transform(rows)) == {("a", "x"): 5}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("InvoiceDate,StockCode,rating,CustomerID", "2024-01-01,x,3,a"),
        ("t_dat,customer_id,article_id,score", "2024-01-01,a,x,3"),
        ("item_id:token,user_id:token,rating:float,timestamp:float", "x,a,3,7"),
        ("user,item,Feedback", "a,x,3"),
        ("user,item,weight", "a,x,3"),
    ],
)
def test_column_names_are_found_with_no_flag(spark, tmp_path, header, row):
    (tmp_path / "r.csv").write_text(f"{header}\n{row}\n")
    rows = read_ratings(spark, tmp_path / "r.csv")
    assert (rows.first()[:3], len(rows.columns)) == (("a", "x", 3), len(header.split(",")))


def test_a_truncated_input_leaves_last_nights_output(cli):
    rows = pd.DataFrame({"user": [n // 4 for n in range(400)], "item": [n * n % 13 + n % 4 * 13 for n in range(400)]})
    rows.to_parquet("r.parquet")
    job = ["run", "--ratings", "r.parquet", "--implicit", "--output", "out"]
    cli(*job)
    before, lists = Path("out/summary.json").read_text(), pd.read_parquet("out/predictions")
    summary, places = json.loads(before), lists.item.value_counts()
    assert summary["catalog_coverage"] == len(places) / rows.item.nunique()
    assert summary["concentration"] == places.max() / len(lists)
    rows.head(4).to_parquet("r.parquet")
    assert "--set checks.minRowsRatio=0" in cli(*job, status=3)
    assert Path("out/summary.json").read_text() == before
    rows.head(40).to_parquet("r.parquet")
    cli(*job, "--set", "checks.minRowsRatio=0")
    after, new = json.loads(Path("out/summary.json").read_text()), set(by_pair(pd.read_parquet("out/predictions")))
    assert (after["rows_ratio"], after["change"]) == (0.1, len(new - set(by_pair(lists))) / len(new))


@pytest.fixture
def database(spark, tmp_path):
    spark.sql(f"CREATE DATABASE shop LOCATION '{tmp_path}'")
    yield lambda: {
        table.name: spark.table(f"shop.{table.name}").collect() for table in spark.catalog.listTables("shop")
    }
    spark.sql("DROP DATABASE shop CASCADE")


def test_a_failed_run_leaves_the_old_tables_whole(spark, ratings, expected, database):
    run_job(ratings, outputTable="shop.recs")
    before = database()
    assert by_pair(spark.table("shop.recs_predictions"), 6) == expected
    with pytest.raises(ChecksFailed, match="concentration"):
        run_job(ratings.where("user != 'u1'"), {"checks": {"maxConcentration": 0.01}}, outputTable="shop.recs")
    assert database() == before
    spark.range(1).write.saveAsTable("shop.own_predictions")
    with pytest.raises(R4tingsError, match="not written by r4tings"):
        run_job(ratings, outputTable="shop.own")


def test_a_swap_of_tables_that_fails_at_any_rename_is_undone(spark, database, monkeypatch):
    def publish(number):
        with Tables(spark, "shop.recs").publishing() as tables:
            tables.write("predictions", spark.range(number, number + 1, numPartitions=1))
            tables.write_summary(json.dumps({"run": number}))

    publish(0)
    before, rename = database(), Tables._rename
    for failing in range(5):
        renames = iter(range(99))
        monkeypatch.setattr(
            Tables, "_rename", lambda *names, n=failing, at=renames: rename(*names) if next(at) != n else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            publish(1)
        assert database() == before
    publish(2)
    assert (set(database()), database()["recs_predictions"]) == (set(before), [(2,)])


@pytest.mark.parametrize(
    "given",
    [
        {"options": {"password": "s3cret"}},
        {"options": {"fs.s3a.secret.key": "s3cret", "sfToken": "s3cret"}},
        "jdbc:postgresql://db/shop?user=me&password=s3cret&ssl=true",
        "jdbc:sqlserver://db;user=me;password={s3cret;s3cret};encrypt=true",
        "jdbc:oracle:thin:me/s3cret@db:1521/shop",
        "s3a://key:s3cret@bucket/ratings",
        "https://store/ratings?sv=1&sig=s3cret",
    ],
)
def test_secrets_are_hidden(given):
    assert "s3cret" not in str(redacted(given))


def test_a_source_that_fails_does_not_show_its_password(cli):
    options = [
        "--option",
        "url=jdbc:nothing://me:s3cret@db/shop",
        "--option",
        "dbtable=t",
        "--option",
        "password=s3cret",
    ]
    printed = cli("run", "--format", "jdbc", *options, "--output", "out", status=2)
    assert "driver" in printed
    assert "s3cret" not in printed
