"""Tell a file in another language what it is."""

import re

from mdpdsl.runtime.errors import MdpError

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
    (
        r"(?i)\A\s*(s|state|from)[,;\t].*[,;\t]",
        "a table, and not a model's text",
        "give it as a file whose name ends in .csv or .tsv",
    ),
]


def other_format(text: str, failure: MdpError) -> MdpError | None:
    """Any line may give the format away. The error stands where reading it as a model failed."""
    for pattern, what, hint in FORMATS:
        if re.search(pattern, text, re.MULTILINE):
            error = MdpError(f"this is {what}", failure.span, hint=hint)
            error.source = failure.source
            return error
    return None
