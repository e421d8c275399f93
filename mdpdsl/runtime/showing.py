"""The methods by which models and results show themselves.

Reports and pictures are built on the results, so this module cannot import them. The package's
`__init__`, which is above both, hands them to `Showable`.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Showable:
    view: ClassVar[str]
    """The module, in `report.views` and `pictures.plots`, that knows this kind of result."""
    _render: ClassVar[Callable[..., str]]
    _plot: ClassVar[Callable[..., "Axes"]]
    _to_frame: ClassVar[Callable[..., "DataFrame"]]

    def render(self, format: str = "table", **options: Any) -> str:
        """Give the text that the command line prints.

        Parameters
        ----------
        format : {"table", "json", "csv", "markdown", "latex", "html"}
            The form of the text.
        **options
            `whole` keeps every row of a long table, `q` adds the action values, `first_step`
            keeps only the first decision of a horizon, and `standalone` makes LaTeX a document.
            `where` is a condition that picks the states to show, `digits` the most significant
            digits of a number, and `rules` shows a policy as rules.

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

    def to_frame(self, **options: Any) -> "DataFrame":
        """Give the rows of the CSV as a pandas data frame, which the `data` extra brings.

        Each state variable and each parameter of an action has a column of its own type. Where
        its name is taken, it is called `state.NAME` or `action.NAME`.

        Parameters
        ----------
        **options
            `q`, `first_step` and `where`, as for `render`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import mdpdsl
        >>> frame = mdpdsl.solve(mdpdsl.example("inventory")).to_frame(where="stock < 3")
        >>> (frame.stock + frame.q).nunique()
        1
        """
        return self._to_frame(**options)

    def plot(
        self,
        axes: "Axes | None" = None,
        *,
        where: str | None = None,
        over: str | Sequence[str] = (),
        frames: Sequence[int] = (),
        digits: int | None = None,
    ) -> "Axes":
        """Draw with Matplotlib, which the `plot` extra brings.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default pyplot makes a new figure.
        where : str, optional
            A condition that picks the states to show.
        over : sequence of str, optional
            For a solution, the one or two variables along the axes. The others make panels.
        frames : sequence of int, optional
            For a trace on a grid or a map, the steps to draw.
        digits : int, optional
            The most significant digits of a number that is written in the plot.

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
        names = [name.strip() for name in over.split(",")] if isinstance(over, str) else over
        return self._plot(axes, where=where, over=names, frames=frames, digits=digits)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html")
