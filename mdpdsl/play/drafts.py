"""The texts that are being edited, and the one folder that they are saved in.

A text that may exist nowhere else is never dropped. It stays in the menu, as a draft that is not
saved.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from mdpdsl.play.messages import Setting
from mdpdsl.report.files import write_whole
from mdpdsl.runtime import resources
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.text_files import decode, read_text, reading

FIRST_EXAMPLE = "stay_or_go"
MAX_BYTES = 500_000


class WouldOverwrite(MdpError):
    """The file holds a text that the page has not shown."""


@dataclass(eq=False)
class Draft:
    name: str
    """As the menu shows it. A file's name ends in .mdp, and a bundled model's does not."""
    text: str
    original: str
    """The text as it was last read or saved."""
    is_file: bool = False
    was_saved: bool = False
    """Whether the original was typed here, and so may exist nowhere else."""
    is_lost: bool = False
    """Whether the original is in no file that can be read."""
    problem: str = ""
    """Why the file cannot be read."""
    on_disk: str | None = None
    """What the file holds, if that has changed under a text that was edited."""
    settings: dict[str, Setting] = field(default_factory=dict)
    """The sliders that were moved."""

    @property
    def is_edited(self) -> bool:
        return self.text != self.original

    @property
    def is_unsaved(self) -> bool:
        return self.is_edited or (self.is_lost and bool(self.text.strip()))


class Drafts:
    """Each model of the menu keeps what was typed in it, for as long as the server runs."""

    def __init__(self, model: str | None) -> None:
        self.files: list[str] = []
        """The folder's models. One is read only when it is chosen."""
        texts = {name: read_text(path) for name, path in resources.example_paths().items()}
        self.all = {name: Draft(name, _lines(text), _lines(text)) for name, text in texts.items()}
        self._bundled = list(texts)
        if model is None or (model in self.all and not os.path.isfile(model)):
            self.folder, self.current = Path.cwd().resolve(), self.all[model or FIRST_EXAMPLE]
            return
        path = Path(os.path.realpath(model))
        if path.suffix.lower() != ".mdp":
            hint = "give a .mdp file, which may be new, or a name that `mdpdsl examples` lists"
            raise MdpError(f"play cannot edit {model}", hint=hint)
        if not path.parent.is_dir():
            raise MdpError(f"there is no folder {path.parent}")
        self.folder = path.parent
        text = _lines(self._read(path.name) or "")
        self.current = self._add(Draft(path.name, text, text, is_file=True))

    def menu(self) -> list[str]:
        """The user's own models come first."""
        own = {*self.all, *self.files} - {*self._bundled}
        return [*sorted(own, key=str.casefold), *self._bundled]

    def choose(self, name: str) -> None:
        self.current = self.all.get(name) or self._add(Draft(name, "", "", is_file=True))

    def new(self) -> None:
        names = (f"untitled {number}" for number in count(1))
        free = next(each for each in names if each not in self.all)
        self.current = self._add(Draft(free, "", "", is_lost=True))

    def unsaved(self) -> list[Draft]:
        self.follow_disk()
        return [draft for draft in self.all.values() if draft.is_unsaved]

    def keep(self, name: str, kind: str, text: str | None) -> None:
        """Put a text that has lost its place into the menu, unless it is there already."""
        if text and text.strip() and all(text != each.text for each in self.all.values()):
            names = (f"{Path(name).stem} ({kind}, {number})" for number in count(1))
            free = next(each for each in names if each not in self.all)
            self._add(Draft(free, text, text, is_lost=True))

    def follow_disk(self) -> None:
        with suppress(OSError):
            names = (name for name in os.listdir(self.folder) if name.isprintable())
            self.files = [
                name for name in names if name.lower().endswith(".mdp") and name[0] != "."
            ]
        for draft in [each for each in self.all.values() if each.is_file]:
            self._follow(draft)

    def _follow(self, draft: Draft) -> None:
        """Take up a change to the file, unless that would lose what was typed."""
        try:
            found, draft.problem = self._read(draft.name), ""
        except MdpError as error:
            found, draft.problem = None, error.message
        if found is None:
            self.keep(draft.name, "from disk", draft.on_disk)
            draft.is_lost, draft.on_disk = True, None
            return
        text, before = _lines(found), draft.text
        if not draft.is_edited or text == before:
            draft.text = draft.original = text
        if draft.text != before:
            # Each version that another editor writes and then revises would flood the menu.
            if draft.was_saved or draft.is_lost or not text.strip():
                self.keep(draft.name, "as typed" if draft.was_saved else "from disk", before)
            draft.was_saved = False
        draft.is_lost, draft.on_disk = False, None if text == draft.original else text

    def settle(self, keep_typed: bool) -> None:
        """Choose between the typed text and the changed file. The other goes into the menu."""
        draft = self.current
        if draft.on_disk is None:
            return
        other, kind = (draft.on_disk, "from disk") if keep_typed else (draft.text, "as typed")
        draft.text = draft.text if keep_typed else draft.on_disk
        draft.original, draft.on_disk, draft.was_saved = draft.on_disk, None, False
        self.keep(draft.name, kind, other)

    def save(self, name: str, overwrite: bool = False) -> None:
        """Write the current text to a file of the folder, which then is the current one."""
        name = name if name.lower().endswith(".mdp") else f"{name}.mdp"
        draft, found = self.current, self._read(name)
        is_own, other = draft.is_file and name == draft.name, self.all.get(name)
        if other and not is_own and other.is_edited:
            raise MdpError(f"{name} is in the menu, with changes that are not saved")
        if found is not None and not overwrite:
            if not is_own:
                raise WouldOverwrite(f"{name} exists already.")
            if _lines(found) not in (draft.original, draft.text):
                raise WouldOverwrite(f"{name} has changed on disk.")
        ending = "\r\n" if "\r\n" in (found or "") else "\n"
        content = draft.text.replace("\n", ending).encode(errors="replace")
        write_whole(self._path(name), content, force=True)
        replaced = [_lines(found or ""), other.on_disk if other else None]
        if is_own:
            # The original was revised on purpose.
            replaced = [each for each in replaced if each != draft.original]
            draft.original, draft.on_disk, draft.is_lost = draft.text, None, False
        else:
            replaced.append(other.text if other else None)
            saved = Draft(name, draft.text, draft.text, True, settings=dict(draft.settings))
            self.current, draft.text = self._add(saved), draft.original
            if draft.is_lost and not draft.is_file:
                del self.all[draft.name]
        self.current.was_saved = True
        for text in replaced:
            self.keep(name, "from disk", text)

    def _add(self, draft: Draft) -> Draft:
        self.all[draft.name] = draft
        return draft

    def _path(self, name: str) -> Path:
        if not name.isprintable() or set(name) & set("/\\:") or not name[:-4].strip(". "):
            raise MdpError(f"give a plain name, such as robot.mdp: it is saved in {self.folder}")
        path = Path(os.path.realpath(self.folder / name))
        if path.parent != self.folder:
            raise MdpError(f"{name} is a link that leads out of {self.folder}")
        return path

    def _read(self, name: str) -> str | None:
        path = self._path(name)
        if not os.path.lexists(path):
            return None
        if not os.path.isfile(path):
            raise MdpError(f"{name} is not a file")
        # A line end counts as one byte, as in the editor, though it may be saved as two.
        with reading(path) as file:
            text = decode(file, name) if os.fstat(file.fileno()).st_size <= 2 * MAX_BYTES else None
        if text is None or len(_lines(text).encode()) > MAX_BYTES:
            hint = "use `mdpdsl solve`"
            raise MdpError(f"{name} is too large to edit: over {MAX_BYTES:,} bytes", hint=hint)
        return text


def _lines(text: str) -> str:
    """The editor knows one kind of line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
