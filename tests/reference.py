"""Makes docs/api.md from the docstrings and Params: `python -m tests.reference`."""

import inspect
import re
from enum import Enum

import r4tings
from r4tings.stages.params import Configurable, Option
from tests.support import ROOT

INTRO = """# API reference

Made from the docstrings by `python -m tests.reference`. Every name imports from `r4tings`.

Each Param `x` has `setX`, `getX` and a constructor keyword, and is checked when set. Setting `None` restores its
default. In the examples, `ratings` is the workbook's table, `likes` is that thresholded at 3, and `textbook` is the
textbook's. `EXAMPLE_RATINGS` and `TEXTBOOK_RATINGS` are their paths.
"""
INTERNAL = {
    "bound",
    "packed",
    "updated",
    "preferences",
    "answers",
    "step",
    "packTable",
    "measure",
    "of",
    "given",
    "isLargerBetter",
    "write",
    "read",
    "copy",
}


def described(thing):
    return re.sub(r"(?ms)^(>>> .*)", r"```pycon\n\1\n```", inspect.getdoc(thing))


def signature(name, function):
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"
    ]
    return f"`{name}({', '.join(map(str, parameters))})`"


def options(kind):
    return {param.name: (param.default, param.doc) for param in kind().params if isinstance(param, Option)}


def api_reference():
    sections, shown = [INTRO], {}
    things = {name: getattr(r4tings, name) for name in r4tings.__all__ if callable(getattr(r4tings, name))}
    first = [
        "RatingNormalizer",
        "CosineSimilarityMeasurer",
        "NeighborPredictor",
        "NeighborRecommender",
        "NeighborModel",
    ]
    for name in [*first, *sorted(things.keys() - set(first))]:
        thing = things[name]
        sections.append(
            f"## {name}\n\n"
            + (f"{signature(name, thing)}\n\n" if inspect.isfunction(thing) else "")
            + described(thing)
            + "\n"
        )
        if not inspect.isclass(thing):
            continue
        if issubclass(thing, Enum):
            sections.append(", ".join(f"`{member}`" for member in thing) + "\n")
        if issubclass(thing, Configurable) and not inspect.isabstract(thing):
            own = options(thing)
            like = next(
                (other for other, theirs in shown.items() if len(theirs) > 5 and theirs.items() <= own.items()), None
            )
            rows = [
                f"| `{key}` | {'' if default is None else f'`{default}`'} | {doc} |"
                for key, (default, doc) in own.items()
                if key not in shown.get(like, ())
            ]
            sections += [f"It has the Params of `{like}`.\n"] * bool(like)
            sections += ["\n".join(["| Param | Default | |", "|---|---|---|", *rows, ""])] * bool(rows)
            shown[name] = own
        for method, function in vars(thing).items():
            function = getattr(function, "__func__", getattr(function, "fget", function))
            if inspect.isfunction(function) and function.__doc__ and method[0] != "_" and method not in INTERNAL:
                called = f"`{method}`" if isinstance(vars(thing)[method], property) else signature(method, function)
                sections.append(f"{called}: {described(function)}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(api_reference())
