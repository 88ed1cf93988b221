"""Ratings as people save them: each file gives the clean file's rows, or a message that names the cause."""

import gzip
import logging
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import types as T

from r4tings import EXAMPLE_RATINGS, CosineSimilarityMeasurer, R4tingsError, RatingCleaner, read_ratings
from r4tings.io.options import ReadOptions
from r4tings.io.sniffing import sniff
from tests.support import DATA, by_pair, configured, frame

CLEAN = pd.read_parquet(EXAMPLE_RATINGS)
ROWS = {("007", "é"): 3.5, ("7", "b"): 4.0}


def read(spark, tmp_path, content, name="ratings.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_ratings(spark, tmp_path / name, **options)


@pytest.mark.parametrize("file", sorted((DATA / "inputs").iterdir()), ids=lambda file: file.name)
def test_sample_files_give_the_clean_rows(spark, file):
    assert by_pair(RatingCleaner().transform(read_ratings(spark, file))) == by_pair(CLEAN)


def test_real_data_as_shipped(spark, real_data, movielens, movietweetings, caplog):
    for path, clean in ("ml-latest-small/ratings.csv", movielens), ("movietweetings/ratings.dat", movietweetings):
        measurer = CosineSimilarityMeasurer(group="item", imputeZero=True, maxNeighbors=3)
        with caplog.at_level(logging.INFO, "r4tings"):
            shipped = read_ratings(spark, real_data / path)
        assert by_pair(shipped.toPandas()) == by_pair(clean.astype({"user": str, "item": str}))
        expected = measurer.transform(frame(spark, clean)).toPandas().astype({"lhs": str, "rhs": str})
        assert by_pair(measurer.transform(shipped).toPandas()) == by_pair(expected)
    assert "user is 'userId', item is 'movieId', rating is 'rating', timestamp is 'timestamp'" in caplog.text


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('\ufeff"Rating", "movie_id" ,USER ID\r\n"3,5",é,007\r\n\r\n4, "b" ,7\r\n', {}),
        ("sep=;\nExport of 1 May;;\n;;\nuser;item;rating;\n007;é;3,5;\n7;b;4;\n;;;\n", {}),
        ("007   é  3.5\n  7 b 4e0", {}),
        ("user|item|rating\r007|é|3.5\r7|b|+4\r", {}),
        ('user,item,review,rating\n007,é,"so ""good"",\nreally",3.5\n7,b,12" disc,4\n', {}),
        ("user\titem\trating\r\n007\té\t3.5\r\n7\tb\t4\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        (
            "x,3.5,é,007\nx,4,b,7\n".encode("cp1252"),
            {"encoding": "cp1252", "userCol": "4", "itemCol": "3", "ratingCol": "2"},
        ),
        ('user,review,item,rating\n007,"say \\"hi\\", ok",é,3.5\n7,"C:\\",b,4\n', {}),
        pytest.param(f'user,item,rating,review\n007,é,3.5,"{"long " * 30_000}"\n7,b,4,\n', {}, id="long field"),
        ("a.b;c`d;score\n007;é;3,500\n7;b;4,000\n", {"decimal": ",", "userCol": "A.B", "itemCol": "c`d"}),
    ],
)
def test_ways_to_save_text(spark, tmp_path, content, options):
    assert by_pair(read(spark, tmp_path, content, **options)) == ROWS


@pytest.mark.parametrize("delimiter", [",", "::"])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (["u-9", "09", "-0.5", " 7 "], ("u-9", "09", -0.5, "7")),
        (["9 ", '"9"', "4", ""], ("9", "9", 4, None)),
        (["NULL", "9", "NA", "7"], (None, "9", None, "7")),
        (["9", "9", "4d", "7"], "is not a rating"),
        (["9", "9", "4", "7", "8"], "does not have the file's 4 columns"),
        (["9", "9", "4", "\udce9"], "--encoding"),
    ],
)
def test_a_line_beyond_the_sample_is_read_by_the_same_rules(spark, tmp_path, delimiter, last, expected):
    rows = [["user", "item", "rating", "timestamp"], *([str(n), "1", "2.5", "3"] for n in range(300)), last]
    content = "\n".join(map(delimiter.join, rows)).encode(errors="surrogateescape")
    if isinstance(expected, str):
        with pytest.raises(R4tingsError, match=expected):
            read(spark, tmp_path, content)
    else:
        assert read(spark, tmp_path, content).collect()[-2:] == [("299", "1", 2.5, "3"), expected]


def test_folders_globs_and_gzip(spark, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress("user,item,rating\n007,é,3.5\n".encode()))
    assert by_pair(read(spark, tmp_path, "user,item,rating\n7,b,4\n", "b [1].csv")) == {("7", "b"): 4}
    for path in tmp_path, f"file://{tmp_path}/*.csv*":
        assert by_pair(read_ratings(spark, path)) == ROWS
    for header in "item,user,rating", "movieId,userId,rating":
        (tmp_path / "c.csv").write_text(f"{header}\nb,8,4\n")
        with pytest.raises(R4tingsError, match="differs from the first"):
            read_ratings(spark, tmp_path, implicit=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,rating\na,é,3\n".encode("cp1252"), "--encoding"),
        ("user,item,rating\na,b,3\n".encode("utf-16"), "--encoding"),
        (("user,item,rating\n" + "a,b,3\n" * 300 + "a,é,3\n").encode("cp1252"), "--encoding"),
        ("user,item,rating\na,b,3\na,c,4 stars\n", "'4 stars' is not a rating"),
        ("user,item,rating\na,b,3,5\na,c,4\na,d,4\n", "'a,b,3,5' does not have the file's 3 columns"),
        ("user;item;rating\na;b;1,234\n", "--decimal"),
        ("user,item,rating\n" + "a,b,3\n" * 300 + 'a,"c,3\n', "--multiline"),
        (b"PK\x03\x04\x00\x00", "spreadsheet"),
        (b"PAR1\x00\x00", "not a whole parquet file"),
        ('{"user": "a", "item": "b", "rating": 3}\n', "--format json"),
        ("", "empty"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_unclear_text_names_its_cause(spark, tmp_path, content, message):
    with pytest.raises(R4tingsError, match=message):
        read(spark, tmp_path, content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,what,stars\na,b,3", "--user-col"),
        ("user,item\na,b", "--implicit"),
        ("a,b\nc,d", "--implicit"),
        ("1,2,1546300800\n1,3,1546300801", "--implicit"),
        ("0,1,2,3.5\n1,1,3,4", "--user-col 1"),
        ("1,2,3,5\n1,3,4,0", "--user-col 1"),
        ("user,item,Rating,rating\na,b,3,4", "--rating-col"),
        ("justoneword\nanother", "--delimiter"),
    ],
)
def test_unclear_layouts_name_the_flag(text, message):
    with pytest.raises(R4tingsError, match=message):
        sniff(text, ReadOptions())


@pytest.mark.parametrize(
    ("text", "roles", "skipped"),
    [
        ("My ratings\nu1,i1,3\nu1,i2,4", [0, 1, 2], 1),
        ("u1,i1,\nu1,i2,4", [0, 1, 2], 0),
        (",userId,movieId,title,rating\n0,1,2,Heat,3", [1, 2, 4], 1),
        ('"user" "item" "rating"\n"1" "a" "b" 3\n"2" "a" "c" 3', [1, 2, 3], 1),
        ("user,item,rating\na::b::c,x,3\nd::e::f,y,4", [0, 1, 2], 1),
        ("u1;i1;3,5;2019-01-01 10:00\nu1;i2;4,0;2019-01-02 10:00", [0, 1, 2, 3], 0),
    ],
)
def test_layouts(text, roles, skipped):
    layout = sniff(text, ReadOptions())
    assert (list(layout.roles.values()), len(layout.skipped)) == (roles, skipped)


def test_parquet_as_other_tools_write_it(spark, tmp_path):
    table = pd.DataFrame(
        {"user": ["007", "7"], "item": ["é", "b"], "rating": [Decimal("3.5"), Decimal(4)], "half": np.float16(1)}
    )
    table.to_parquet(tmp_path / "parts", partition_cols=["user"])
    table.assign(rating=["3.5", " 4"]).to_parquet(tmp_path / "no extension")
    for path in "parts", "no extension":
        ratings = RatingCleaner().transform(read_ratings(spark, tmp_path / path))
        assert by_pair(ratings) == ROWS
    pd.DataFrame({"user": [1.0, 2, None], "item": np.uint8(200), "rating": [3, 4, 5]}).to_parquet(
        tmp_path / "floats.parquet"
    )
    assert by_pair(RatingCleaner().transform(read_ratings(spark, tmp_path / "floats.parquet"))) == {
        (1, 200): 3,
        (2, 200): 4,
    }
    with pytest.raises(R4tingsError, match="nothing at"):
        read_ratings(spark, tmp_path / "missing")


def test_nanosecond_timestamps_settle_repeats(spark, tmp_path):
    pd.DataFrame({"user": "a", "item": "x", "rating": [1, 5, 2], "rated_at": pd.to_datetime([1, 3, 2])}).to_parquet(
        tmp_path / "r.parquet"
    )
    assert by_pair(RatingCleaner().transform(read_ratings(spark, tmp_path / "r.parquet"))) == {("a", "x"): 5}


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
@pytest.mark.parametrize(
    "folders", [(".", "2024"), ("2023", "2024/01"), ("a/day=1", "b/day=2"), ("x/day=1", "x/day=2")]
)
def test_every_subfolder_is_read(spark, tmp_path, save, folders):
    for folder, half in zip(folders, (CLEAN[:16], CLEAN[15:]), strict=True):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        getattr(half, save)(tmp_path / folder / f"r.{save[3:]}", index=False)
    (tmp_path / "_metadata").write_text("not ratings")
    assert read_ratings(spark, tmp_path).count() == 31


def test_parquet_files_may_differ_only_in_how_they_store_numbers(spark, tmp_path):
    pd.DataFrame({"user": [1, 2], "item": "x", "rating": [3, 4]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(columns=["user", "item", "rating"]).to_parquet(tmp_path / "0 no rows.parquet")
    other, second = pd.DataFrame({"user": [2.0, None], "item": "x", "rating": 4.5}), tmp_path / "b [2].parquet"
    other.to_parquet(second)
    assert by_pair(RatingCleaner().transform(read_ratings(spark, tmp_path))) == {(1, "x"): 3, (2, "x"): 4.25}
    for message, content in {
        r"'rating' is bigint in .*a.parquet, but missing in .*b \[2\]": other.rename(columns={"rating": "stars"}),
        "'user' is bigint in .* but string in": other.assign(user="u"),
        r"b \[2\].parquet is not a whole parquet file": None,
    }.items():
        second.write_bytes(b"PAR1 cut short" if content is None else content.to_parquet())
        with pytest.raises(R4tingsError, match=message):
            read_ratings(spark, tmp_path)
    with configured(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}):
        assert read_ratings(spark, tmp_path).count() == 2
    second.write_bytes(b"")
    assert read_ratings(spark, tmp_path).count() == 2


def test_a_column_that_a_remote_file_lacks_is_noticed(spark, tmp_path):
    spark.conf.set("fs.viewfs.mounttable.lacking.link./disk", tmp_path.as_uri())
    (tmp_path / "r").mkdir()
    for name in "ab":
        CLEAN.to_parquet(tmp_path / f"r/{name}.parquet")
    assert read_ratings(spark, "viewfs://lacking/disk/r").count() == 60
    CLEAN.rename(columns={"rating": "stars"}).to_parquet(tmp_path / "r/c.parquet")
    with pytest.raises(R4tingsError, match=r"'rating' is missing or empty in .*c.parquet"):
        read_ratings(spark, "viewfs://lacking/disk/r")


def test_parquet_field_ids_are_followed_as_spark_does(spark, tmp_path):
    fields = [
        pa.field(name, kind, metadata={"PARQUET:field_id": str(n)})
        for n, (name, kind) in enumerate(zip(CLEAN, [pa.string()] * 2 + [pa.float64()], strict=True))
    ]
    pq.write_table(pa.Table.from_pandas(CLEAN, pa.schema(fields), preserve_index=False), tmp_path / "r.parquet")
    kinds = {"item": T.StringType(), "user": T.StringType(), "rating": T.DoubleType()}
    swapped = T.StructType(
        [T.StructField(name, kind, True, {"parquet.field.id": n}) for n, (name, kind) in enumerate(kinds.items())]
    )
    with configured(spark, {"spark.sql.parquet.fieldId.read.enabled": "true"}):
        ratings = spark.read.schema(swapped).parquet(str(tmp_path / "r.parquet"))
        assert {row["lhs"][0] for row in CosineSimilarityMeasurer().transform(ratings).collect()} == {"i"}


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "delta"), (".hoodie/x", "hudi"), ("metadata/v1.metadata.json", "iceberg")]
)
def test_files_inside_a_table_that_keeps_deleted_rows_are_refused(spark, tmp_path, log, kind):
    for file in tmp_path / "t" / log, tmp_path / "t/data/day=1/r.parquet":
        file.parent.mkdir(parents=True)
        CLEAN.to_parquet(file)
    for path in "t", "t/data", "t/data/day=1", "t/*/*/*.parquet", "t/data/day=1/r.parquet":
        with pytest.raises(R4tingsError, match=f"--format {kind}"):
            read_ratings(spark, tmp_path / path)


def test_any_data_source_can_be_named(spark, ratings, tmp_path):
    ratings.write.orc(str(tmp_path / "orc"))
    assert by_pair(read_ratings(spark, tmp_path / "orc", format="orc")) == by_pair(CLEAN)
    with pytest.raises(R4tingsError, match="package was given to Spark"):
        read_ratings(spark, tmp_path / "orc", format="delta")


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        ("#1001,5,3\n#1002,5,4\n7,6,2\n", {}, ("#1001", "5")),
        ("#1001,x1\n#1002,x2\n", {"implicit": True}, ("#1001", "x1")),
        ("# made on Monday, by us\nu1,x1\nu2,x2\n", {"implicit": True}, ("u1", "x1")),
        ("ann,tea\nbob,tea\n", {"implicit": True}, ("ann", "tea")),
        ("buyer,thing\nann,tea\n", {"implicit": True, "header": True}, ("ann", "tea")),
        ("buyer,thing\nann,tea\nbob,jam\n", {"implicit": True}, None),
        ("who,what\nu1,x1\nu2,x2\n", {"implicit": True}, None),
        ("col1,col2\nann,tea\nbob,jam\n", {"implicit": True}, None),
    ],
)
def test_a_first_row_is_never_guessed_wrong(spark, tmp_path, content, options, first):
    if first:
        assert read(spark, tmp_path, content, **options).first()[:2] == first
    else:
        with pytest.raises(R4tingsError, match="--header"):
            read(spark, tmp_path, content, **options)


def test_a_changed_file_is_read_afresh(spark, tmp_path):
    assert by_pair(read(spark, tmp_path, "user,item,rating\na,b,3\n")) == {("a", "b"): 3}
    assert by_pair(read(spark, tmp_path, "user,item,rating\na,b,4\n")) == {("a", "b"): 4}


def test_exported_nulls_are_no_ids_but_names_are(spark, tmp_path):
    rows = read(spark, tmp_path, "user,item,rating\n1,NA,3\nNA,x,4\n\\N,x,4\n2,NULL,5\n").collect()
    assert [row[:2] for row in rows] == [("1", "NA"), (None, "x"), (None, "x"), ("2", None)]
