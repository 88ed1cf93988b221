"""Output is replaced whole or not at all, whenever the process dies."""

import itertools
import signal
import subprocess
import sys

import pytest

from r4tings import R4tingsError
from r4tings.io.publication import Layout, publishing, read_published
from r4tings.io.stores import HadoopStore, LocalStore, store_at

PUBLISH = """
import os, signal, sys
from r4tings.io.publication import Layout, publishing
from r4tings.io.stores import LocalStore

class Doomed(LocalStore):
    steps = int(sys.argv[2])

    def __getattribute__(self, name):
        if name in ("write", "rename", "delete"):
            Doomed.steps -= 1
            if Doomed.steps < 0:
                os.kill(os.getpid(), signal.SIGKILL)
        return super().__getattribute__(name)

store = Doomed(sys.argv[1])
with publishing(store, Layout("marker", ("a", "b"), lambda _: True)) as work:
    for name in ("a/part-0", "b/part-0", "marker"):
        store.write(f"{work}/{name}", b"new")
"""
LAYOUT, FILES = Layout("marker", ("a", "b"), lambda _: True), ("a/part-0", "b/part-0", "marker")


def publish(store, content, during=lambda: None):
    with publishing(store, LAYOUT) as work:
        for name in FILES:
            store.write(f"{work}/{name}", content)
        during()


def visible(store):
    return [store.read(name) for name in FILES if store.is_file(name)]


def die_after(steps, store):
    return subprocess.run([sys.executable, "-c", PUBLISH, store.root, str(steps)]).returncode


def test_a_kill_at_any_step_and_again_while_recovering(tmp_path):
    for steps in itertools.count():
        store = LocalStore(str(tmp_path / str(steps)))
        publish(store, b"old")
        status = die_after(steps, store)
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert len(set(visible(store))) <= 1
        assert len(visible(store)) == 3 or not store.is_file("marker")
        expected = visible(store) if store.is_file("marker") else [b"old"] * 3
        if not store.is_file("marker"):
            die_after(2 + steps % 4, store)
        with pytest.raises(ZeroDivisionError):
            publish(store, b"failed", lambda: 1 / 0)
        assert (visible(store), store.names()) == (expected, ["a", "b", "marker"])
    assert steps > 9
    assert visible(store) == [b"new"] * 3


def read(store):
    def contents(published):
        return [*(published.store.read(f"{published.folders[part]}/part-0") for part in "ab"), published.marker]

    return read_published(store, LAYOUT, contents)


def test_a_reader_finds_the_old_or_the_new_output_wherever_a_run_was_killed_and_writes_nothing(tmp_path):
    seen = set()
    for steps in range(12):
        store = LocalStore(str(tmp_path / str(steps)))
        publish(store, b"old")
        die_after(steps, store)
        files = sorted(store.root.rglob("*"))
        assert read(store) == [b"new" if store.is_file("marker") and store.read("marker") == b"new" else b"old"] * 3
        assert sorted(store.root.rglob("*")) == files
        seen.add((store.is_file("marker"), read(store)[0]))
    assert seen == {(True, b"old"), (False, b"old"), (True, b"new")}


def test_a_reader_does_not_disturb_a_first_save_on_a_store_without_locks(spark, tmp_path):
    spark.conf.set("fs.viewfs.mounttable.reading.link./disk", tmp_path.as_uri())
    store, found = store_at("viewfs://reading/disk/out", spark), []
    publish(store, b"first", lambda: read_published(store, LAYOUT, found.append))
    assert (found, read(store)) == ([None], [b"first"] * 3)


@pytest.mark.parametrize("stranger", ["notes.txt", "a/notes.txt", "a/mine/notes.txt"])
def test_files_that_it_did_not_write_are_never_replaced(tmp_path, stranger):
    store = LocalStore(str(tmp_path))
    publish(store, b"old")
    store.write(stranger, b"mine")
    with pytest.raises(R4tingsError, match="did not write"):
        publish(store, b"new")
    assert (store.read(stranger), visible(store)) == (b"mine", [b"old"] * 3)


def test_a_second_run_is_kept_out(tmp_path):
    store = LocalStore(str(tmp_path))

    def second():
        with pytest.raises(R4tingsError, match="Another run"):
            publish(LocalStore(str(tmp_path)), b"second")

    publish(store, b"first", second)
    assert visible(store) == [b"first"] * 3


def test_without_locks_the_later_run_wins_whole(spark, tmp_path):
    spark.conf.set("fs.viewfs.mounttable.publishing.link./disk", tmp_path.as_uri())
    store = store_at("viewfs://publishing/disk/out", spark)
    assert isinstance(store, HadoopStore)
    publish(store, b"old")
    with pytest.raises(R4tingsError, match="later run took over"):
        publish(store, b"first", lambda: publish(store, b"second"))
    assert (visible(store), store.names()) == ([b"second"] * 3, ["a", "b", "marker"])
