"""Split text into cells, at the separator that it uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mdpdsl.language.parser import tidy
from mdpdsl.runtime.errors import MdpError

SAMPLE_CHARACTERS, SAMPLE_ROWS = 1_000_000, 200
PROTECT, RESTORE = str.maketrans(", ", "\ue000\ue001"), str.maketrans("\ue000\ue001", ", ")
"""While a row is split, private characters stand for the commas and spaces inside a name."""
QUOTED = r'"[^"\n]*"'
QUOTED_CELL = re.compile(r'(?m)(?:^|(?<=[\t;,|]))"(?:[^"]|""){0,2000}"(?=[\t;,|]|$)')
"""A cell in quotes, which may hold line ends."""
BRACKETED = r'\([^()"\n]*(?:\([^()"\n]*\)[^()"\n]*)*\)|\[[^\]"\n]*\]'
TUPLE = re.compile(r"(?m)^ *[(<⟨](?![^(\n]*\).*[)>⟩])(.*,.*,.*)[)>⟩],? *$")
"""A whole row in brackets, as (s, a, r, s')."""


def split(text: str, variables: Sequence[str]) -> tuple[Iterator[list[str]], str]:
    """The rows, and the separator."""
    if not text.isascii() or "\r" in text:
        text = re.sub("“([^”\n]*)”", r'"\1"', tidy(text))
    if TUPLE.search(text[:SAMPLE_CHARACTERS]):
        text = TUPLE.sub(r"\1", text)
    names = "|".join([BRACKETED, *(rf", *{re.escape(name)} *=" for name in variables[1:])])
    if "," in "".join(re.findall(names, re.sub(QUOTED, "", text[:SAMPLE_CHARACTERS]))):
        text = re.sub(names, lambda name: name[0].translate(PROTECT), text)
    separator = _separator(text[:SAMPLE_CHARACTERS])
    return _rows(text, separator), separator


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text + "\n\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number, row = 0, list[str]()
    try:
        for row in reader:
            number += 1
            yield row
    except csv.Error:
        number, row = number + 1, ["too long"]
    # The empty last line is a row of its own, unless a quote has swallowed it.
    if row:
        raise MdpError(f"row {number}: a quote is never closed, or a cell is far too long")


def _separator(sample: str) -> str:
    """The first of the usual marks that splits most rows. Commas come late: they may be decimal."""
    sample = QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), sample)
    lines = [line for line in sample.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    if told := re.fullmatch(r'"?sep=([\t;|, ])"?', "".join(lines[:1])):
        return told[1]
    lines = [re.sub(QUOTED, "x", line) for line in lines[:SAMPLE_ROWS]]

    def agreement(mark: str, rows: list[str]) -> tuple[int, int]:
        """How many rows have the commonest number of marks, and that number."""
        counts = Counter(row.count(mark) for row in rows if mark in row)
        return max(((rows, marks) for marks, rows in counts.items()), default=(0, 0))

    whole = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in lines]
    rows_with_commas, commas = sum("," in line for line in whole), agreement(",", whole)[1]
    # Bars also stand inside cells, between tied actions. Then the header has none.
    has_inner_bars = agreement(",", lines)[0] == len(lines) > agreement("|", lines)[0]
    for mark in "\t;," if has_inner_bars and "|" not in lines[0] else "\t;|,":
        rows = sum(mark in line for line in lines)
        is_in_prose = rows_with_commas > rows and commas > agreement(mark, lines)[1]
        if 2 * rows >= len(lines) and not is_in_prose:
            return mark
    if 2 * sum(len(line.split()) > 1 for line in lines) > len(lines):
        return " "
    return max(",;\t", key=lambda mark: agreement(mark, lines))
