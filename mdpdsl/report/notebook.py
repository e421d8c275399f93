"""`%load_ext mdpdsl`: the `%%mdp` cell, and refusals without tracebacks."""

import keyword
from typing import Any

from mdpdsl.compiler.loading import parse
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError

DEFAULT_NAME = "model"


def load_ipython_extension(shell: Any) -> None:
    def mdp(line: str, cell: str) -> Model:
        """Compile the cell as a model, show it, and keep it in a variable.

        `%%mdp robot` keeps it as `robot`, and `%%mdp` alone as `model`.
        """
        name = line.partition("#")[0].strip() or DEFAULT_NAME
        if not name.isidentifier() or keyword.iskeyword(name):
            raise MdpError(
                f"{name} cannot be the name of a variable",
                hint="write %%mdp NAME on a line of its own, with the model under it",
            )
        # The first line of the cell is the magic's own, and errors should count it.
        model = parse(f"\n{cell}", name=name)
        shell.push({name: model})
        return model

    shell.register_magic_function(mdp, "cell")
    # IPython shows what this method returns in place of a traceback. The cell still fails.
    MdpError._render_traceback_ = _report  # type: ignore[attr-defined]


def _report(error: MdpError) -> list[str]:
    return str(error).splitlines()
