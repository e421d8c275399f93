"""The methods by which models and results show themselves.

Reports and pictures are built on the results, so this module cannot import them. The package's
`__init__`, which is above both, hands them to `Showable`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Showable:
    view: ClassVar[str]
    """The module, in `report.views` and `pictures.plots`, that knows this kind of result."""
    _render: ClassVar[Callable[..., str]]
    _plot: ClassVar[Callable[..., "Axes"]]

    def render(self, format: str = "table", **options: bool) -> str:
        """Give the text that the command line prints.

        Parameters
        ----------
        format : {"table", "json", "csv", "markdown", "latex", "html"}
            The form of the text.
        **options : bool
            `whole` keeps every row of a long table, `q` adds the action values, `first_step`
            keeps only the first decision of a horizon, and `standalone` makes LaTeX a document.

        Returns
        -------
        str

        Examples
        --------
        >>> import mdpdsl
        >>> model = mdpdsl.parse("discount 0.5\\ns --stay--> s reward 1")
        >>> print(mdpdsl.solve(model, exact=True).render("csv"))
        state,value,policy,actions,error_bound
        s,2,stay,stay,0.0
        """
        return self._render(format, **options)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw with Matplotlib, which the `plot` extra brings.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default pyplot makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, or the first of them if the plot has several panels.

        Examples
        --------
        >>> import mdpdsl
        >>> from matplotlib.figure import Figure
        >>> solution = mdpdsl.solve(mdpdsl.example("gambler"))
        >>> solution.plot(Figure().add_subplot()).get_ylabel()
        'optimal value'
        """
        return self._plot(axes)

    def _repr_html_(self) -> str:
        return self.render("html")
