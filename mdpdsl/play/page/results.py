"""A tab's picture and report."""

from base64 import b64encode
from typing import Any

from nicegui import ui

from mdpdsl.play.messages import Image, Shown, Table

SMALLEST, USUAL, LARGEST = 0.76, 1.2, 2.5
"""The size of a picture's smallest text, in rem: at the least, at the most, and once enlarged."""
NUMBER = """({data}) => {
  const [above, below = 1] = data[%d].replace("inf", "Infinity").replace(/^±.*/, "0").split("/");
  const number = parseFloat(above) / below;
  return isNaN(number) ? null : number;
}"""


class Results:
    def __init__(self, title: str) -> None:
        self._parts: list[str | Table] = []
        self._elements: list[ui.element] = []
        self.has_picture = self.awaits_picture = False
        with ui.element().classes("result").props("tabindex=0") as self._room:
            self._frame = ui.element("button").classes("picture").on("click", self._enlarge)
        with self._frame.props('title="Enlarge the picture"'):
            self._picture = ui.element("img")
        with ui.dialog().props("maximized") as self._dialog, ui.card().classes("enlarged"):
            close = ui.button("Close", icon="close", on_click=self._dialog.close)
            close.props("unelevated no-caps")
            self._large = ui.element("img").on("click", self._dialog.close)
        for each in (self._picture, self._large):
            each.props["alt"] = f"{title}, as a picture. The report has its numbers."

    def show(self, shown: Shown) -> None:
        self._show_parts(shown.parts)
        self._frame.style(f"order: {2 * shown.picture_after}")
        self.awaits_picture = shown.awaits_picture
        self._picture.classes(**{"add" if shown.awaits_picture else "remove": "behind"})
        if not shown.awaits_picture:
            self.show_picture(shown.picture)

    def show_picture(self, image: Image | None) -> None:
        self._frame.visible = self.has_picture = bool(image)
        if image:
            # In an <img>, nothing in the picture can run or load.
            svg = b64encode(image.svg).decode()
            self._picture.props["src"] = f"data:image/svg+xml;base64,{svg}"
            self._picture.style(_width(image, 50, USUAL))
            self._large.style(_width(image, 92, LARGEST))

    def _enlarge(self) -> None:
        self._large.props["src"] = self._picture.props["src"]
        self._dialog.open()

    def _show_parts(self, parts: list[str | Table]) -> None:
        """A grid with the same columns stays, and so keeps its sorting and its filters."""
        if list(map(_columns, parts)) != list(map(_columns, self._parts)):
            for element in self._elements:
                element.delete()
            with self._room:
                self._elements = [
                    _made(x).style(f"order: {2 * i + 1}") for i, x in enumerate(parts)
                ]
        else:
            for element, old, new in zip(self._elements, self._parts, parts, strict=True):
                if isinstance(element, ui.html):
                    element.content = str(new)
                elif isinstance(element, ui.aggrid) and isinstance(new, Table) and new != old:
                    with element.props.suspend_updates():
                        element.options["rowData"] = new.rows
                    element.run_grid_method("setGridOption", "rowData", new.rows)
        self._parts = parts


def _width(image: Image, height: int, largest: float) -> str:
    """It fits its frame and so many hundredths of the window, unless its text would be tiny."""
    fitting = f"min(100%, {height * image.width / image.height:.0f}vh)"
    return (
        f"width: clamp({SMALLEST * image.width:.2f}rem, {fitting}, {largest * image.width:.2f}rem)"
    )


def _columns(part: str | Table) -> object:
    return part.columns if isinstance(part, Table) else None


def _made(part: str | Table) -> ui.element:
    if isinstance(part, str):
        return ui.html(part).classes("report")
    columns = [_column(index, *each) for index, each in enumerate(part.columns)]
    options = {"columnDefs": columns, "rowData": part.rows, "enableCellTextSelection": True}
    return ui.aggrid(options | {"autoSizeStrategy": {"type": "fitCellContents"}}).classes("report")


def _column(index: int, header: str, is_numeric: bool) -> dict[str, Any]:
    """A number is sorted and filtered by its size, and shown with the digits that are sure."""
    text = f"({{data}}) => data[{index}]"
    return {
        "headerName": header,
        ":valueGetter": NUMBER % index if is_numeric else text,
        ":valueFormatter": text,
        "filter": "agNumberColumnFilter" if is_numeric else "agTextColumnFilter",
        "type": ["rightAligned"] * is_numeric,
    } | ({} if is_numeric else {":comparator": "new Intl.Collator('en', {numeric: true}).compare"})
