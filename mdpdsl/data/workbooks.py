"""The cells of a sheet in an Excel workbook."""

import re
from collections.abc import Sequence
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.text_files import reading


def sheet_rows(path: str, wanted: str | None) -> Sequence[Sequence[Any]]:
    """The sheet of that name, or else the only one that holds a table."""
    if not path.lower().endswith((".xlsx", ".xlsm")):
        raise MdpError(f"cannot read {path}", hint="save it as .xlsx or .csv")
    try:
        with reading(path) as file:
            _require_modest(ZipFile(file), path)
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted is not None and wanted not in book.sheet_names:
            hint = did_you_mean(wanted, names, f"its sheets are {listing(names)}")
            raise MdpError(f"{path} has no sheet {wanted}", hint=hint)
        names = [wanted] if wanted else names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
        tables = tables or [sheet for sheet in sheets if sheet.height]
        if len(tables) > 1:
            found = listing([sheet.name for sheet in tables])
            hint = f"name one after the file, as in {path}#{tables[0].name}"
            raise MdpError(f"{path} has several sheets: {found}", hint=hint)
        return tables[0].to_python(skip_empty_area=False) if tables else []
    except (BadZipFile, CalamineError) as error:
        hint = "save it again as .xlsx, with no password, or as .csv"
        raise MdpError(f"{path} cannot be read as a workbook: {error}", hint=hint) from None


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
