"""A saved model proves that it is whole, and can be loaded at any moment."""

import itertools
import json
import pickle
import shutil
import threading
import time

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline

from r4tings import NeighborModel, NeighborRecommender, OnlineModel, R4tingsError
from r4tings.io.model_files import MODEL, Saved, _digest
from r4tings.io.publication import Layout, publishing
from r4tings.io.stores import LocalStore
from tests.support import FORMAT_1, by_pair, frame, long, random_ratings

LOADERS = NeighborModel.load, OnlineModel.load


@pytest.fixture(scope="module")
def saved(spark, tmp_path_factory):
    """The folders of two models of the same users and items."""
    folders = [tmp_path_factory.mktemp("saved") / "model" for _ in range(2)]
    for seed, folder in enumerate(folders):
        recommender = NeighborRecommender()
        for stage in recommender.getStages():
            stage.setNumBlocks(6)
        recommender.fit(frame(spark, long(random_ratings(seed, 30, 20, 0.4)))).save(str(folder))
    return folders


def copied(source, tmp_path):
    return shutil.copytree(source, tmp_path / "model", ignore=shutil.ignore_patterns("*.crc"))


def rewrite(file, change):
    pq.write_table(change(pq.read_table(file)), file)


def assert_refused(folder, message):
    for load in LOADERS:
        with pytest.raises(R4tingsError, match=message):
            load(str(folder))


@pytest.mark.parametrize("part", ["ratings", "similarities"])
@pytest.mark.parametrize("harm", ["missing", "extra", "shorter", "garbled", "no folder"])
def test_a_missing_extra_or_altered_file_is_refused_by_name(saved, tmp_path, part, harm):
    folder = copied(saved[0], tmp_path)
    file = sorted(folder.glob(f"{part}/part-*"))[0]
    if harm == "extra":
        file = shutil.copy(file, file.with_name("copy.parquet"))
    elif harm == "shorter":
        rewrite(file, lambda rows: rows[1:])
    elif harm == "garbled":
        file.write_bytes(bytes(file.stat().st_size))
    else:
        file.unlink() if harm == "missing" else shutil.rmtree(file.parent)
    assert_refused(folder, f"damaged.*{part}/{file.name}")


@pytest.mark.parametrize(("part", "column"), [("ratings", 2), ("ratings", 0), ("similarities", 2), ("similarities", 3)])
def test_other_values_in_files_of_the_listed_sizes_are_refused(saved, tmp_path, part, column):
    folder = copied(saved[0], tmp_path)
    file = sorted(folder.glob(f"{part}/part-*"))[0]
    rewrite(
        file,
        lambda rows: rows.set_column(
            column, rows.field(column), pc.add(rows.column(column), 100).cast(rows.field(column).type)
        ),
    )
    metadata = json.loads((folder / MODEL.marker).read_text())
    metadata["parts"][part]["files"][file.name] = file.stat().st_size
    del metadata["checksum"]
    (folder / MODEL.marker).write_text(json.dumps(metadata | {"checksum": _digest(metadata)}))
    assert_refused(folder, f"damaged.*{part} has other values")


@pytest.mark.parametrize(
    "harm", [lambda text: text[:200], lambda text: "[]", lambda text: text.replace('"k": 20', '"k": 21')]
)
def test_damaged_metadata_is_named(saved, tmp_path, harm):
    file = copied(saved[0], tmp_path) / MODEL.marker
    file.write_text(harm(file.read_text()))
    assert_refused(tmp_path / "model", "damaged.*metadata/part-00000")


@pytest.mark.parametrize(
    ("part", "harm", "message"),
    [
        ("ratings", lambda rows: rows.filter(pc.field("user") != "u2"), "ratings lacks"),
        ("ratings", lambda rows: rows.filter(pc.field("item") != "i2"), "ratings lacks"),
        ("ratings", lambda rows: pa.concat_tables([rows, rows[:1]]), "ratings cannot be used"),
        ("similarities", lambda rows: pa.concat_tables([rows] * 9), "similarities cannot be used"),
        ("similarities", lambda rows: rows.drop_columns("rhs"), "similarities cannot be used"),
    ],
)
def test_format_1_is_checked_as_far_as_it_can_be(spark, tmp_path, part, harm, message):
    folder = copied(FORMAT_1 / "model", tmp_path)
    rewrite(*folder.glob(f"{part}/part-*"), lambda rows: harm(rows).replace_schema_metadata())
    assert_refused(folder, message)


def test_a_gap_among_format_1s_files_is_named(spark, tmp_path):
    folder = copied(FORMAT_1 / "job/model", tmp_path)
    (file,) = folder.glob("similarities/part-*")
    file.rename(file.with_name(file.name.replace("part-00000", "part-00001")))
    assert_refused(folder, "similarities/part-00000-. is missing")


@pytest.mark.parametrize("value", [0, -3, 2.5, "3"])
def test_no_saved_param_reaches_a_kernel_unchecked(spark, tmp_path, value):
    file = copied(FORMAT_1 / "model", tmp_path) / MODEL.marker
    file.write_text(file.read_text().replace('"k": 3', f'"k": {json.dumps(value)}, "minNeighbors": -5'))
    assert_refused(tmp_path / "model", "damaged|must be")


@pytest.mark.parametrize("inside_a_job", [False, True])
def test_a_load_during_saves_gives_the_old_model_or_the_new(spark, saved, tmp_path, inside_a_job):
    def lists(model):
        return [row["score"] for row in model.recommend(0, 5)]

    expected, store, stop = (
        [lists(OnlineModel.load(folder)) for folder in saved],
        LocalStore(str(tmp_path)),
        threading.Event(),
    )
    layout = Layout("summary", ["model"], lambda _: True) if inside_a_job else MODEL
    path = tmp_path / "model" if inside_a_job else tmp_path

    serial = itertools.count()

    def save(folder):
        with publishing(store, layout) as work:
            shutil.copytree(folder, tmp_path / work / ("model" * inside_a_job))
            with (tmp_path / work / ("model" * inside_a_job) / MODEL.marker).open("a") as metadata:
                metadata.write(" " * next(serial))  # no two real saves have the same metadata
            if inside_a_job:
                store.write(f"{work}/summary", b"")

    def keep_saving():
        while not stop.is_set():
            for folder in saved:
                save(folder)
                time.sleep(0.002)

    save(saved[0])
    saving = threading.Thread(target=keep_saving)
    saving.start()
    try:
        found = [expected.index(lists(OnlineModel.load(path))) for _ in range(150)]
    finally:
        stop.set()
        saving.join()
    assert set(found) == {0, 1}


def test_spark_loads_the_new_model_if_the_old_one_goes_while_it_reads(spark, saved, tmp_path, monkeypatch):
    folder, check_rows, swaps = copied(saved[0], tmp_path), Saved.check_rows, [saved[1]]

    def swapping(*args):
        if swaps:
            with publishing(LocalStore(str(folder)), MODEL) as work:
                shutil.copytree(swaps.pop(), folder / work)
        check_rows(*args)

    monkeypatch.setattr(Saved, "check_rows", swapping)
    loaded, new = (NeighborModel.load(str(path)) for path in (folder, saved[1]))
    assert by_pair(loaded.recommend(3), "score") == by_pair(new.recommend(3), "score")


def test_an_online_model_pickles_and_loads_from_a_saved_pipeline(spark, ratings, tmp_path):
    fitted = Pipeline(stages=[NeighborRecommender()]).fit(ratings)
    fitted.save(str(tmp_path / "pipeline"))
    online = pickle.loads(pickle.dumps(OnlineModel.load(tmp_path / "pipeline")))
    expected = by_pair(fitted.stages[0].recommend(3, ["u4"]), "score")
    assert {("u4", row["item"]): row["score"] for row in online.recommend("u4", 3)} == pytest.approx(expected)
