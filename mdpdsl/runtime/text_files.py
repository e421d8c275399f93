"""Open the files that users name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from mdpdsl.runtime import limits, resources
from mdpdsl.runtime.errors import MdpError, did_you_mean

TABLE_NAME = re.compile(r".*\.(csv|tsv|tab|xlsx(#.*)?|xls[mb]?|ods)", re.IGNORECASE | re.DOTALL)
inputs: ContextVar[dict[str, str]] = ContextVar("inputs")
"""While a command runs, the files that it reads, and what each is. None of them may be written."""


def is_table(path: str | PathLike[str]) -> bool:
    return bool(TABLE_NAME.fullmatch(str(path)))


@contextmanager
def noting_inputs() -> Iterator[None]:
    token = inputs.set(inputs.get({}))
    try:
        yield
    finally:
        inputs.reset(token)


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    inputs.get({}).setdefault(str(path), "a file that is being read")
    try:
        with open(path, "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        reason, hint = getattr(error, "strerror", None) or str(error), _similar(Path(path))
        raise MdpError(f"cannot read {str(path)[:200]}: {reason.lower()}", hint=hint) from None


def _similar(wanted: Path) -> str:
    """A hint at a file in the same folder, or else at a bundled model."""
    suffix = wanted.suffix if wanted.suffix[1:].isalnum() else ".mdp"
    hint = did_you_mean(wanted.name, [each.name for each in wanted.parent.glob(f"*{suffix}")])
    if hint or wanted.suffix not in ("", ".mdp"):
        return hint
    if wanted.stem in resources.example_paths():
        return f"for the bundled model, write only {wanted.stem}"
    return did_you_mean(wanted.stem, resources.example_paths())


def read_text(path: str | PathLike[str]) -> str:
    with reading(path) as file:
        return decode(file, str(path))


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
