"""Build docs/api.md from the docstrings: `python -m tests.api_page`."""

import inspect
import re
from pathlib import Path

import mdpdsl

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
NAMES = [name for name in mdpdsl.__all__ if name != "load_ipython_extension"]
OPENING = """# Python API

```python
import mdpdsl

best = mdpdsl.solve(mdpdsl.example("recycling_robot"))
print(best.value("high"), best.actions("high"))
```

This page is built from the docstrings, by `python -m tests.api_page`. The tests run every example.
"""


def sections(name):
    """The summary, and then each heading with its text."""
    summary, *rest = re.split(r"\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(getattr(mdpdsl, name)))
    return summary.strip(), dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))


def signature(name):
    if inspect.isclass(thing := getattr(mdpdsl, name)):
        return ""
    given = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in given.parameters.values()]
    return f"`{name}{inspect.Signature(bare)}`"


def as_list(text):
    for entry in re.split(r"\n(?=\S)", text):
        head, _, body = entry.partition("\n")
        names, _, kind = head.partition(" : ")
        yield f"- `{names}`{f' ({kind})' * bool(kind)}: {' '.join(body.split())}".rstrip(": ")


def entry(name):
    summary, parts = sections(name)
    blocks = [f"### {name}", signature(name), summary]
    for heading, text in parts.items():
        if heading == "Examples":
            blocks.append(f"```pycon\n{text}\n```")
        else:
            is_prose = heading in ("Notes", "References")
            blocks += [f"**{heading}**", text if is_prose else "\n".join(as_list(text))]
    return re.sub("(?<!`)``(?!`)", "`", "\n\n".join(filter(None, blocks)))


def page():
    blocks = [OPENING.strip()]
    for title, is_class in (("Functions", False), ("Types", True)):
        names = [name for name in NAMES if inspect.isclass(getattr(mdpdsl, name)) == is_class]
        index = ", ".join(f"[{name}](#{name.lower()})" for name in names)
        blocks += [f"## {title}", index, *map(entry, names)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
