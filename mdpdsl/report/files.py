"""Files are written whole or not at all, and never over the model."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mdpdsl.runtime.errors import MdpError

PathLike = str | os.PathLike[str]


def format_of(path: PathLike, formats: Sequence[str]) -> str:
    """The format that a file's ending asks for."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in formats:
        *others, last = (f".{format}" for format in formats)
        raise _refusal(path, f"its name must end in {', '.join(others)} or {last}")
    return ending


def check_destination(path: PathLike, model_path: PathLike | None) -> Path:
    """Refuse, before any work is done, a file that cannot or must not be written.

    The result is the file itself, at the end of any links.
    """
    with _refusing(path):
        target = Path(os.path.realpath(os.path.expanduser(path)))
        if not target.parent.is_dir():
            raise _refusal(path, f"there is no folder {target.parent}")
        if os.path.lexists(target):
            if model_path and _is_model(target, model_path):
                raise _refusal(path, "that is the model itself", hint="choose another name")
            if target.suffix == ".mdp":
                raise _refusal(path, f"it is a link to the model {target.name}")
            if not target.is_file():
                raise _refusal(path, "that is a folder" if target.is_dir() else "that is no file")
        if not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
            raise _refusal(path, "permission denied")
    return target


def write_whole(path: PathLike, content: bytes, model_path: PathLike | None) -> None:
    """Write a draft beside the file, and then put it in the file's place in one step."""
    target = check_destination(path, model_path)
    with _refusing(path), TemporaryDirectory(dir=target.parent, prefix=".mdpdsl-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _is_model(target: Path, model_path: PathLike) -> bool:
    """Compare the files and not their names, since a link gives a file a second name."""
    try:
        model = os.stat(0 if model_path in ("-", "<stdin>") else model_path)
    except (OSError, ValueError):
        return False
    return os.path.samestat(target.stat(), model)


@contextmanager
def _refusing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise _refusal(path, (getattr(error, "strerror", None) or str(error)).lower()) from None


def _refusal(path: PathLike, reason: str, hint: str = "") -> MdpError:
    return MdpError(f"cannot write {str(path)[:200]}: {reason}", hint=hint)
