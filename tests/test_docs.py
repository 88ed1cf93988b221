"""Every code sample in the docstrings, the README and docs/ runs, and gives what it shows."""

import doctest
import inspect
import re
import shlex

import pytest

import r4tings
from r4tings import RatingNormalizer
from r4tings.cli import parser
from r4tings.stages.support.config import Config
from tests.reference import api_reference
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_examples(text, name, names):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not runner.run(doctest.DocTestParser().get_doctest(text, names, name, name, 0)).failed


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in r4tings.__all__
        if ">>>" in (inspect.getdoc(getattr(r4tings, name)) or "") and callable(getattr(r4tings, name))
    ],
)
def test_docstrings(spark, ratings, textbook, name, tmp_path):
    names = {public: getattr(r4tings, public) for public in r4tings.__all__} | {
        "spark": spark,
        "ratings": ratings,
        "textbook": textbook,
    }
    example = getattr(r4tings, name).__doc__.replace('"model"', repr(str(tmp_path / "model")))
    if "likes" in example:
        names["likes"] = RatingNormalizer(method="binary_threshold", threshold=3).transform(ratings)
    run_examples(example, name, names)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "api.md" and blocks(page, "pycon")], ids=lambda page: page.name
)
def test_python_samples(spark, page):
    run_examples("\n".join(blocks(page, "pycon")), page.name, {"__name__": "sample"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_configs_load_and_links_lead_somewhere(page, tmp_path):
    assert not blocks(page, "python"), "write Python samples as pycon, so that they run"
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if found := re.search(r"^(?:\.venv/bin/)?r4tings (.*)|jobs/recommend\.py (.*)", line):
            args = parser().parse_args(shlex.split(found[1] or f"run {found[2]}", comments=True))
            Config.load(None, getattr(args, "set", [])).chain()
    for config in blocks(page, "toml"):
        (tmp_path / "sample.toml").write_text(config)
        Config.load("sample.toml").chain()
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == api_reference(), "run: python -m tests.reference"
