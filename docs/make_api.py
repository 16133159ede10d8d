"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path
from typing import Any

import tims2parquet as t2p
from tims2parquet import simulate, spectrl
from tims2parquet.run import RawRun

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# Python reference

`t2p` is `import tims2parquet as t2p`. `help()` on a function shows the same text with an example.
`python docs/make_api.py` writes this page from the docstrings.
"""
# The title of each section, how its functions are called, and what holds them.
SECTIONS = [
    ("Converting, opening and looking after datasets", "t2p", t2p),
    ("A dataset", "ds", t2p.Dataset),
    ("A spectrum", "spectrum", t2p.Spectrum),
    ("A raw run", "run", RawRun),
    ("Pictures", "t2p.plots", t2p.plots),
    ("Tokens, in `tims2parquet.spectrl`", "spectrl", spectrl),
    ("Simulated runs, in `tims2parquet.simulate`", "simulate", simulate),
]


def members(owner: Any) -> dict[str, Any]:
    names = vars(owner) if inspect.isclass(owner) else owner.__all__
    return {name: getattr(owner, name) for name in names if not name.startswith("_")}


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub(r"<[\w.]+: ('\w+')>", r"\1", str(inspect.Signature(bare)))


def entry(call: str, function: Any) -> str:
    description, _, arguments = inspect.getdoc(function).split("\nExample:")[0].partition("\nArgs:")
    items = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.M)
    listed = "".join(f"- `{name}`: {' '.join(text.split())}\n" for name, text in items)
    parts = [f"### {call}\n", f"`{call}{signature(function)}`\n", f"{description.strip()}\n"]
    return "\n".join([*parts, listed] if listed else parts)


def summary(value: Any) -> str:
    return " ".join(inspect.getdoc(value).split("\n\n")[0].split())


def page() -> str:
    parts = [INTRODUCTION]
    for title, prefix, owner in SECTIONS:
        parts.append(f"## {title}\n")
        if inspect.isclass(owner):
            parts.append(f"{inspect.getdoc(owner)}\n")
        found = members(owner)
        others = [
            f"- `{prefix}.{name}`: {summary(value)}\n"
            for name, value in found.items()
            if (inspect.isclass(value) or isinstance(value, property))
            and value.__doc__
            and not value.__doc__.startswith(f"{name}(")
        ]
        parts += ["".join(others)] if others else []
        parts += [entry(f"{prefix}.{n}", f) for n, f in found.items() if inspect.isfunction(f)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
