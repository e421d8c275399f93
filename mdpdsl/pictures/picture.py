"""What `draw` returns."""

from dataclasses import dataclass, field
from typing import Any

from mdpdsl.model.model import Model
from mdpdsl.pictures.diagrams import dot, grids, layout, tree
from mdpdsl.pictures.diagrams.graphs import Graph
from mdpdsl.pictures.scene import images, tikz
from mdpdsl.pictures.scene.shapes import Scene
from mdpdsl.pictures.scene.style import NARROW, Axes
from mdpdsl.report import files
from mdpdsl.report.document import Options, with_digits
from mdpdsl.report.selection import is_chosen
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require
from mdpdsl.runtime.options import Option, command
from mdpdsl.solvers.results import Solution

DOT_FORMATS, TIKZ_FORMATS = ("dot", "gv"), ("tex", "tikz")
FORMATS = (*images.FORMATS, *DOT_FORMATS, *TIKZ_FORMATS)


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """A picture that shows itself in a notebook, and that can be saved in any format.

    Attributes
    ----------
    kind : {"graph", "grid", "values", "backup"}
        The kind of picture.
    model : Model
        The model that is drawn.
    solution : Solution or None
        The values and actions that are drawn on it.

    Examples
    --------
    >>> import mdpdsl
    >>> picture = mdpdsl.draw(mdpdsl.example("two_state"))
    >>> picture.render("dot").splitlines()[0]
    'digraph mdp {'
    """

    kind: str
    model: Model
    solution: Solution | None
    graph: Graph | None = None
    options: Options = field(default_factory=Options)
    direction: str | None = None
    shapes: Scene = ()
    """Those of a grid that shows something other than the solution."""

    def save(self, path: files.PathLike) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : path
            Its ending names the format: svg, png, pdf, dot, tex or tikz.
        """
        files.write_whole(path, self.content(files.format_of(path, FORMATS)), self.model)

    def render(self, format: str = "dot") -> str:
        """Give the picture as source text.

        Parameters
        ----------
        format : {"dot", "tikz", "tex", "svg"}
            "tikz" is a picture to paste, and "tex" a whole document.

        Returns
        -------
        str
        """
        if format not in (*DOT_FORMATS, *TIKZ_FORMATS, "svg"):
            raise MdpError(f"there is no text format {format}", hint="use dot, tikz, tex or svg")
        return self.content(format).decode()

    def plot(self, axes: Axes = None) -> Axes:
        """Draw the picture with Matplotlib.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default pyplot makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return images.on_axes(self._paint, axes)

    def content(self, format: str) -> bytes:
        check_format(self.kind, format)
        if self.graph and format in DOT_FORMATS:
            downwards = self.direction == "down" if self.direction else self.kind == "backup"
            return dot.write(self.graph, downwards).encode()
        if format == "tex":
            return tikz.document(self.scene()).encode()
        if format == "tikz":
            scene, upright = self.scene(), None
            if self.graph and self.kind == "graph" and not self.direction:
                upright = layout.upright_for_a_page(self.graph, scene)
            return tikz.fragment(scene, upright).encode()
        return images.image(format, self._paint)

    def scene(self) -> Scene:
        if self.shapes:
            return self.shapes
        if self.graph is None:
            chosen = is_chosen(self.model, self.options.where)
            with with_digits(self.options.digits):
                return grids.scene(self.model, self.solution, self.options.q, chosen)
        if self.kind == "backup":
            return tree.scene(self.graph, self.direction)
        scene = layout.scene(self.graph, upright=self.direction == "down")
        may_turn = NARROW.get() and not self.direction
        return (may_turn and layout.upright_for_a_page(self.graph, scene)) or scene

    def _paint(self, axes: Axes) -> None:
        # These import Matplotlib, which DOT and TikZ source do without.
        from mdpdsl.pictures.plots import values
        from mdpdsl.pictures.scene import canvas

        if self.solution and self.kind == "values":
            with with_digits(self.options.digits):
                values.draw(self.solution, axes, self.options)
        else:
            canvas.paint(self.scene(), axes)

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
            hint=f"draw it to .svg, .png or .pdf, or use {Option.KIND:graph}",
        )
    if format in TIKZ_FORMATS and kind == "values":
        raise MdpError(
            "value plots are not written as TikZ",
            hint="draw it to .pdf, or give pgfplots the table from "
            + command("solve", "--format csv", '(model).render("csv")'),
        )
    if format in images.FORMATS:
        require("matplotlib", "plot")
    if kind == "graph" and format in (*images.FORMATS, *TIKZ_FORMATS):
        require("pygraphviz", "plot")
