"""Tell a file in another language what it is."""

import re

from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

FORMATS = [
    (
        r"^[ \t]*(endmodule|endrewards)\b|^[ \t]*module\s+\w+\s*(//|$|\w+\s*:)"
        r"|^(mdp|dtmc|ctmc|pomdp|pta|smg)\s*(//|$)",
        "a PRISM model, which mdpdsl does not read",
        "write its variables as `var` lines and its commands as `action` blocks, "
        "or export its transitions as a .csv table",
    ),
    (
        r"^T *:.*:|^T *: *\S+\s+(identity|uniform|[\d.]+\s)|^observations *:"
        r"|^values *: *(reward|cost)",
        "a model in Cassandra's format, which mdpdsl does not read",
        "write each T: line as an arrow, `s --a--> t prob 0.5 reward 1`, "
        "or as a row of a .csv table",
    ),
]
STATEMENT = r"->|→|[=:~]\s|^\s*(var|param|def|discount|horizon|average|arm|grid)\b"


def other_format(text: str, failure: MdpError) -> MdpError | None:
    """Any line may give the format away. The error stands where reading it as a model failed."""
    known = (each[1:] for each in FORMATS if re.search(each[0], text, re.MULTILINE))
    if not (found := next(known, None) or _as_table(text)):
        return None
    error = MdpError(f"this is {found[0]}", failure.span, hint=found[1])
    error.source = failure.source
    return error


def _as_table(text: str) -> tuple[str, str] | None:
    """A table has no line of the language, and most of its rows have the same number of cells."""
    lines = [line for line in text[:5000].splitlines() if line.strip() and line[0] != "#"]
    rows = [re.split(r" *[,;\t] *| +", line.strip()) for line in lines]
    if not rows or re.search(STATEMENT, "\n".join(lines), re.MULTILINE):
        return None
    first, width = rows[0], len(rows[len(rows) // 2])
    fewest = 2 if first[0][:1].isdigit() else 3
    is_even = len(rows) >= fewest and 2 * sum(len(row) == width for row in rows) > len(rows)
    if not (is_even or (first[0].lower() in ("s", "state", "from") and len(first) > 2)):
        return None
    hint = "give it a name that ends in .csv"
    has_names = any(cell[:1].isalpha() for row in rows[1:] for cell in row[1:])
    if has_names or len(rows) > len(first) + 2:
        hint += f", or name its columns, as in {Option.COLUMNS:state,action,reward}"
    return "a table, and not a model's text", hint
