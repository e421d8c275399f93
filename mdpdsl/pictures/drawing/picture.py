"""What `draw` returns."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mdpdsl.model.model import Model
from mdpdsl.pictures import plots
from mdpdsl.pictures.drawing import dot, tikz
from mdpdsl.pictures.drawing.graphs import Graph
from mdpdsl.pictures.drawing.grids import grid_scene
from mdpdsl.pictures.drawing.layout import best_layout, page_scene, tree
from mdpdsl.pictures.drawing.scene import Scene
from mdpdsl.pictures.plots.style import Axes
from mdpdsl.report import files
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require
from mdpdsl.solvers.results import Solution

DOT_FORMATS, TIKZ_FORMATS = ("dot", "gv"), ("tex", "tikz")
FORMATS = (*plots.FORMATS, *DOT_FORMATS, *TIKZ_FORMATS)


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """A picture that shows itself in a notebook, and that can be saved in any format."""

    kind: str
    model: Model
    solution: Solution | None
    graph: Graph | None = None

    def save(self, path: files.PathLike) -> None:
        """Write the format that the ending names: svg, png, pdf, dot, tex or tikz."""
        files.write_whole(path, self.content(files.format_of(path, FORMATS)), self.model.name)

    def render(self, format: str = "dot") -> str:
        """Source text: dot, tikz (a picture to paste), tex (a whole document) or svg."""
        if format not in (*DOT_FORMATS, *TIKZ_FORMATS, "svg"):
            raise MdpError(f"there is no text format {format}", hint="use dot, tikz, tex or svg")
        return self.content(format).decode()

    def plot(self, axes: Axes = None) -> Axes:
        """Draw on Matplotlib axes, new ones unless given, and return them."""
        return plots.on_axes(self._paint, axes)

    def content(self, format: str) -> bytes:
        check_format(self.kind, format)
        if self.graph and format in DOT_FORMATS:
            return dot.write(self.graph, downwards=self.kind == "backup").encode()
        if format in TIKZ_FORMATS:
            return tikz.write(self.scene(on_a_page=format == "tikz"), format == "tex").encode()
        return plots.image(self._paint, format)

    def scene(self, on_a_page: bool = False) -> Scene:
        if self.graph is None:
            return grid_scene(self.model, self.solution)
        if self.kind == "backup":
            return tree.lay_out(self.graph).scene(self.graph)
        return page_scene(self.graph) if on_a_page else best_layout(self.graph).scene(self.graph)

    def _paint(self, axes: Axes) -> Axes:
        if self.kind == "values":
            return import_module("mdpdsl.pictures.plots.values").draw(self.solution, axes)
        return import_module("mdpdsl.pictures.drawing.canvas").paint(self.scene(), axes)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.render("svg")}
        except MdpError as error:
            return {"text/plain": str(error)}

    def __repr__(self) -> str:
        return f"<Picture of {self.model.name}: {self.kind}>"


def check_format(kind: str, format: str) -> None:
    """Refuse a format that cannot hold this kind of picture, or whose extra is missing."""
    if format in DOT_FORMATS and kind in ("grid", "values"):
        raise MdpError(
            f"DOT holds only graphs, and not a {kind} picture",
            hint="draw it to .svg, .png or .pdf, or use --kind graph",
        )
    if format in TIKZ_FORMATS and kind == "values":
        raise MdpError(
            "value plots are not written as TikZ",
            hint="draw it to .pdf, or give pgfplots the table from `solve --format csv`",
        )
    if format in plots.FORMATS:
        require("matplotlib", "plot")
    if kind == "graph" and format in (*plots.FORMATS, *TIKZ_FORMATS):
        require("pygraphviz", "plot")
