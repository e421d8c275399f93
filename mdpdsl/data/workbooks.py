"""The cells of a sheet in an Excel workbook, as Excel shows them."""

import re
from collections.abc import Iterator, Sequence
from math import frexp
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from mdpdsl.data.table import Merged
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.text_files import reading

# Calamine tells of neither formulas nor hidden rows, so they are looked up in the sheet's XML.
FORMULA = re.compile(r"<c ([^>]*)><f\b[^>]*?(?:/>|>([^<]*)</f>)(?:<v>([^<]*))?")
HIDDEN_ROW = re.compile(r'<row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
NOISE = 1e-13
"""What rounding leaves of a sum that cancels, such as 100 − 80.1 − 19.9, is smaller than this."""


def read_sheet(path: str, wanted: str | None) -> tuple[Iterator[list[str]], list[Merged]]:
    """The rows, and the merged cells."""
    if not path.lower().endswith((".xlsx", ".xlsm")):
        raise MdpError(f"cannot read {path}", hint="save it as .xlsx or .csv")
    try:
        with reading(path) as file:
            _require_modest(archive := ZipFile(file), path)
            file.seek(0)
            sheet = _chosen(CalamineWorkbook.from_filelike(file), path, wanted)
            book = archive.read("xl/workbook.xml")
            text = _sheet_text(archive, book, sheet.name)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (BadZipFile, CalamineError, ElementTree.ParseError, KeyError) as error:
        hint = "save it again as .xlsx, with no password, or as .csv"
        raise MdpError(f"{path} cannot be read as a workbook: {error}", hint=hint) from None
    formulas = FORMULA.findall(text)
    _require_saved(formulas, b"fullCalcOnLoad" in book, path)
    _require_shown(HIDDEN_ROW.findall(text) if "hidden=" in text else [], rows, path)
    merged = [
        (range(top + 1, bottom + 2), range(left + 1, right + 2))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]
    sums = _sums(formulas)
    return ([_shown(cell, sums) for cell in row] for row in rows), merged


def _chosen(book: CalamineWorkbook, path: str, wanted: str | None) -> CalamineSheet:
    """The sheet of that name, or else the only one that holds a table."""
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if wanted is not None and wanted not in book.sheet_names:
        hint = did_you_mean(wanted, names, f"its sheets are {listing(names)}")
        raise MdpError(f"{path} has no sheet {wanted}", hint=hint)
    names = [wanted] if wanted else names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height]
    if len(tables) > 1:
        found = listing([sheet.name for sheet in tables])
        hint = f"name one after the file, as in {path}#{tables[0].name}"
        raise MdpError(f"{path} has several sheets: {found}", hint=hint)
    if not tables:
        raise MdpError(f"{path}: the table is empty")
    return tables[0]


def _sheet_text(archive: ZipFile, book: bytes, name: str) -> str:
    """The sheet's XML, without the prefix that some programs give each tag."""
    sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
    link = {s.get("name"): value for s in sheets for key, value in s.items() if key[-3:] == "}id"}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link[name]]
    text = archive.read(target[1:] if target[0] == "/" else f"xl/{target}").decode(errors="replace")
    return text if "<sheetData" in text else re.sub(r"(</?)\w+:", r"\1", text)


def _require_saved(formulas: Sequence[Sequence[str]], is_pending: bool, path: str) -> None:
    """A program that writes formulas leaves their values out, or writes 0 for them all."""
    are_zeros = is_pending and all(value == "0" for _, _, value in formulas)
    for attributes, _, value in formulas:
        if are_zeros or not (value or 't="str"' in attributes):
            cell = "".join(re.findall(r'\br="(\w+)"', attributes))
            hint = "open the workbook in a spreadsheet program, and save it"
            raise MdpError(f"{path}: cell {cell} holds a formula with no saved value", hint=hint)


def _require_shown(hidden: list[str], rows: Sequence[Sequence[Any]], path: str) -> None:
    if filled := [n for n in hidden if int(n) <= len(rows) and {*rows[int(n) - 1]} - {""}]:
        message = f"{path} has hidden rows, which may or may not count: {listing(filled)}"
        raise MdpError(message, hint="unhide them, or clear the filter; delete any that do not")


def _sums(formulas: Sequence[Sequence[str]]) -> set[float]:
    """The tiny values of formulas that add or subtract. One that is filled down has no text."""
    adding = {text for _, text, _ in formulas if re.search("[-+]|SUM", text)}
    values = (value for _, text, value in formulas if text in adding or (adding and not text))
    return {float(value) for value in values if re.fullmatch(r"-?[\d.]+[eE]-\d+", value)}


def _shown(cell: Any, sums: set[float]) -> str:
    if type(cell) is not float:
        return cell.value if isinstance(cell, CellError) else str(cell)
    # What is left where a sum cancels has only a few bits. Pasted, it is known by its sign.
    if abs(cell) < NOISE and not frexp(cell)[0] * 32 % 1 and (cell <= 0 or cell in sums):
        return "0"
    # A long whole number may be a name, and rounding could merge it with another.
    return repr(cell) if abs(cell) >= 1e15 else f"{cell:.15g}"


def _require_modest(archive: ZipFile, path: str) -> None:
    """A sheet is read whole, as the rectangle that reaches its furthest cell."""
    if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
        message = f"{path} unpacks to more than {limits.WORKBOOK_BYTES:,} bytes"
        raise MdpError(message, hint="save the sheet as .csv")
    for name in archive.namelist():
        with archive.open(name) as part:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
        if corner:
            width = sum((letter - 64) * 26**k for k, letter in enumerate(corner[1][::-1]))
            if width * int(corner[2]) > limits.TABLE_CELLS:
                message = f"{path} has a sheet of more than {limits.TABLE_CELLS:,} cells"
                raise MdpError(message, hint=f"it reaches {(corner[1] + corner[2]).decode()}")
