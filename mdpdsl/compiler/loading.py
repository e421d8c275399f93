"""From a file or a text to a model."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from mdpdsl.compiler import compile_program, require_used
from mdpdsl.language import read_program
from mdpdsl.model.model import Model, Settings
from mdpdsl.runtime import limits, resources
from mdpdsl.runtime.errors import MdpError, did_you_mean


def parse(
    text: str,
    params: Mapping[str, Any] | None = None,
    *,
    discount: Any = None,
    horizon: int | None = None,
    average: bool = False,
    name: str = "<text>",
) -> Model:
    """Compile a model from its text.

    Parameters
    ----------
    text : str
        The model, in the language of `.mdp` files.
    params : dict, optional
        New values for its parameters. A float counts as its printed decimal, a list or a dict as
        a table, and a string as an expression, such as "1/3".
    discount : float, Fraction or str, optional
        Replaces the model's discount, or its `average`.
    horizon : int, optional
        Replaces the model's horizon, or its `average`. It combines with a discount.
    average : bool, default False
        Whether to replace the criterion by the long-run reward per step.
    name : str, optional
        What error messages call the text.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("param r = 1\\na --work--> a reward r", {"r": 3}, discount=0.5)
    >>> round(mdpdsl.solve(model).value("a"), 6)
    6.0
    """
    if not isinstance(text, str) or not isinstance(params, Mapping | None):
        raise MdpError("parse takes a model's text, and a dict of parameters")
    settings = Settings(dict(params or {}), discount, horizon, average)
    with _without_collection():
        program = read_program(text, name)
        names = require_used(program, settings, settings.params)
        if discount is not None and program.discount_name in names:
            raise MdpError(f"the discount is given twice, once as {program.discount_name}")
        return compile_program(program, settings)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A long file's tree has a million nodes and no cycles, which Python would scan many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load(
    path: str | PathLike[str], params: Mapping[str, Any] | None = None, **criterion: Any
) -> Model:
    """Compile a model from a file.

    Parameters
    ----------
    path : str or path
        A `.mdp` file, in UTF-8.
    params : dict, optional
        New values for its parameters, as in `parse`.
    **criterion
        `discount`, `horizon` or `average`, as in `parse`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mdpdsl, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "weather.mdp")
    ...     _ = path.write_text("sun --> rain\\nrain --> sun")
    ...     mdpdsl.load(path).states
    States(sun, rain)
    """
    return parse(read_text(path), params, name=str(path), **criterion)


def read_text(path: str | PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            return decode(file, str(path))
    except (OSError, ValueError) as error:
        name, reason = Path(path).stem, getattr(error, "strerror", None) or str(error)
        hint = did_you_mean(
            Path(path).name, (each.name for each in Path(path).parent.glob("*.mdp"))
        )
        if name in resources.example_paths():
            hint = f"`mdpdsl examples {name} > {name}.mdp` writes the bundled model of that name"
        raise MdpError(f"cannot read {str(path)[:200]}: {reason.lower()}", hint=hint) from None


def decode(file: BinaryIO, name: str) -> str:
    content = file.read(limits.FILE_BYTES + 1)
    if len(content) > limits.FILE_BYTES:
        hint = "describe the model with variables and actions, or use from_arrays"
        raise MdpError(f"{name} is larger than {limits.FILE_BYTES:,} bytes", hint=hint)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"{name} is not UTF-8 text: line {line} has a byte that cannot be read"
        raise MdpError(message, hint="save it again with the encoding UTF-8") from None


def examples() -> dict[str, str]:
    """List the bundled models.

    Returns
    -------
    dict
        The name of each, with the first line of its story.

    Examples
    --------
    >>> import mdpdsl
    >>> "gambler" in mdpdsl.examples()
    True
    """
    return {
        name: read_text(path).partition("\n")[0].removeprefix("# ")
        for name, path in resources.example_paths().items()
    }


def example(name: str, params: Mapping[str, Any] | None = None, **criterion: Any) -> Model:
    """Compile a bundled model.

    Parameters
    ----------
    name : str
        One of the names that `examples` lists.
    params : dict, optional
        New values for its parameters, as in `parse`.
    **criterion
        `discount`, `horizon` or `average`, as in `parse`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.example("recycling_robot", discount=0.5).states
    States(high, low)
    """
    path = resources.example_path(name)
    return parse(read_text(path), params, name=path.name, **criterion)
