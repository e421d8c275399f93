"""The names of a model's states, made only when they are asked for."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple, overload

import numpy as np

from mdpdsl.model.arithmetic import Indices, as_written, objects, rational
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing

MAX_SUGGESTIONS = 2000
BETWEEN_VARIABLES = re.compile(r",(?=[^,=]+=)")
BETWEEN_VALUES = re.compile(r",(?![^\[(]*[\])])")
MINUS = str.maketrans("−–", "--")


class Place(NamedTuple):
    row: int
    col: int

    @property
    def written(self) -> tuple[int, int]:
        return self.row, self.col

    def in_picture(self, height: int) -> tuple[int, int]:
        """Its row and column from the top left, in a grid of so many rows."""
        return self.row, self.col


class PlaceFromBelow(Place):
    """As Russell and Norvig name it: (1,1) is at the bottom left, and the column comes first."""

    @property
    def written(self) -> tuple[int, int]:
        return self.col, self.row

    def in_picture(self, height: int) -> tuple[int, int]:
        return height - self.row, self.col - 1


def label_of(value: Any) -> str:
    """A value as it is written in the name of a state or an action."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Place):
        return "({},{})".format(*value.written)
    if isinstance(value, tuple):
        return f"[{','.join(map(label_of, value))}]"
    return str(value) if isinstance(value, int | str) else as_written(value)


POINT, NAME = "(point)", "(name)"
"""The variables of a batch: the first of any, and the second where states have only names."""


class Variable(NamedTuple):
    """A state variable, or an element of one. In state s it has the value `values[position[s]]`."""

    name: str
    values: Sequence[Any]
    position: Indices


class State(str):
    """A state's name, with its variables as attributes: `state.stock`."""

    def __getattr__(self, name: str) -> Any:
        hint = "; a `policy` block can read the time" if name == "time" else ""
        raise AttributeError(f"the state {self} has no variable {name}{hint}")


@dataclass(frozen=True, eq=False, repr=False)
class States(Sequence[str]):
    """First the combinations of `variables`, then the states that have only a name."""

    variables: tuple[Variable, ...] = ()
    named: Sequence[str] | range = ()
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The size of each declared variable along each of its indices. A plain one has none."""

    @property
    def combinations(self) -> int:
        return len(self.variables[0].position) if self.variables else 0

    def __len__(self) -> int:
        return self.combinations + len(self.named)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        return self.labels(np.array(chosen, int)) if isinstance(chosen, range) else self.at(chosen)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels(np.arange(len(self))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __contains__(self, label: object) -> bool:
        return label in self._by_label

    def __repr__(self) -> str:
        return f"States({listing(self)})"

    def at(self, index: int) -> State:
        """One state, with the values of its variables."""
        if index >= self.combinations:
            return State(self.named[index - self.combinations])
        values = self._grouped(v.values[v.position[index]] for v in self.variables)
        state = State(_label(values))
        state.__dict__.update(values)
        return state

    def _grouped(self, elements: Iterable[Any]) -> dict[str, Any]:
        """From a value for each of `variables` to one for each name. An array is a tuple."""
        remaining = iter(elements)

        def take(shape: tuple[int, ...]) -> Any:
            return tuple(take(shape[1:]) for _ in range(shape[0])) if shape else next(remaining)

        return {name: take(shape) for name, shape in self.shapes.items()}

    @cached_property
    def _between(self) -> list[str]:
        """The text of a state's name before, between and after the values."""
        return _label(self._grouped("\n" * len(self.variables))).split("\n")

    def labels(self, indices: Indices) -> list[str]:
        """The names of many states at once."""
        combined = indices < self.combinations
        parts = []
        for before, (_, values, position) in zip(self._between, self.variables, strict=False):
            used, codes = np.unique(position[indices[combined]], return_inverse=True)
            text = str if isinstance(values, range) else label_of
            texts = map(text, map(values.__getitem__, used.tolist()))
            parts.append(objects(map(before.__add__, texts))[codes])
        labels = np.empty(len(indices), object)
        if parts:
            parts[-1] += self._between[-1]
        labels[combined] = objects(map("".join, zip(*parts, strict=True)))
        named = (indices[~combined] - self.combinations).tolist()
        labels[~combined] = objects(str(self.named[index]) for index in named)
        return list(labels)

    @cached_property
    def _by_label(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self)}

    def copies_of(self, other: States) -> int:
        """If these are the other states, once or for each point: how many a copy has. Else 0."""
        is_batch = bool(self.variables) and self.variables[0].name == POINT
        if not (other.variables or is_batch):
            return len(self) * (self.named == other.named)
        wanted = other.variables or (Variable(NAME, other.named, np.arange(len(other))),)
        own, count = self.variables[is_batch:], len(wanted[0].position)
        copies = len(self.variables[0].values) if is_batch else 1
        are_same = len(own) == len(wanted) and all(
            one[:2] == each[:2] and np.array_equal(one.position, np.tile(each.position, copies))
            for one, each in zip(own, wanted, strict=True)
        )
        return count * are_same

    def find(self, label: object) -> int | None:
        known = self._by_label
        return next((known[name] for name in self._meanings(label) if name in known), None)

    def _meanings(self, label: object) -> Iterator[str]:
        """What a user may mean: `y = 1, x = 0` is `x=0,y=1`, and so are `0,1` and `(0, 1)`."""
        yield (text := unicodedata.normalize("NFC", str(label)))
        yield (compact := text.replace(" ", "").translate(MINUS))
        if "=" in text:
            yield self._in_declared_order(compact)
            return
        bare = compact.removeprefix("(").removesuffix(")")
        lists = map(BETWEEN_VALUES.split, (compact, bare))
        for values in ([text], [f"({compact})"], *lists):
            if len(values) == len(self.shapes):
                yield ",".join(map("{}={}".format, self.shapes, values))

    def index(self, label: object = None, /, *_: object, **values: Any) -> int:
        """The position of the state with this name, or with these values: `index(x=0, y=1)`."""
        if values:
            if label is not None:
                message = "give a state's name or the values of its variables, not both"
                hint = "a solution has its later steps in `steps`" if "step" in values else ""
                raise MdpError(message, hint=hint)
            label = ",".join(f"{name}={self._written(name, v)}" for name, v in values.items())
        if (state := self.find(label)) is not None:
            return state
        text = unicodedata.normalize("NFC", str(label))
        hint = did_you_mean(text, self[:MAX_SUGGESTIONS], f"the states are {listing(self)}")
        raise MdpError(f"there is no state {text}", hint=hint)

    def _written(self, name: str, value: Any, depth: int = 0) -> str:
        domains = [v.values for v in self.variables if v.name.partition("[")[0] == name]
        domain = domains[0] if domains else ()
        if isinstance(value, list | tuple | np.ndarray):
            items = ",".join(self._written(name, item, depth + 1) for item in value)
            is_element = depth == len(self.shapes.get(name, ()))
            is_place = is_element and bool(domain) and isinstance(domain[0], Place)
            return f"({items})" if is_place else f"[{items}]"
        value = value.item() if isinstance(value, np.generic) else value
        if not (isinstance(value, float) and isfinite(value)):
            return label_of(value)
        # A double stands for the level that rounds to it, such as 1/3.
        levels = () if isinstance(domain, range) else domain
        same = (x for x in levels if isinstance(x, Fraction | float) and float(x) == value)
        return label_of(next(same, rational(value)))

    def could_have(self, label: object) -> bool:
        """Whether the name gives each variable one of its values, be that a state or not."""
        value = r"(\([^()]*\)|[^,]*)" if any(self.shapes.values()) else "([^=]*)"
        pattern = value.join(map(re.escape, self._between))
        domains = [variable.values for variable in self.variables]
        matches = (re.fullmatch(pattern, name) for name in self._meanings(label))
        return any(all(map(_is_among, each.groups(), domains)) for each in matches if each)

    def _in_declared_order(self, label: str) -> str:
        """An array with no elements need not be mentioned."""
        rank = {name: index for index, name in enumerate(self.shapes)}
        parts = BETWEEN_VARIABLES.split(label)
        empty = [f"{name}=[]" for name, shape in self.shapes.items() if shape[:1] == (0,)]
        parts += [part for part in empty if part not in parts]
        return ",".join(sorted(parts, key=lambda part: rank.get(part.partition("=")[0], 0)))


def _label(values: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={label_of(value)}" for name, value in values.items())


def _is_among(label: str, values: Sequence[Any]) -> bool:
    if isinstance(values, range):
        return bool(re.fullmatch(r"-?[0-9]{1,30}", label)) and int(label) in values
    return label in map(label_of, values)
