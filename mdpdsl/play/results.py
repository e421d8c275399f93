"""What each tab shows of a model, by way of the public API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import mdpdsl
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.pictures.plots import frames
from mdpdsl.pictures.scene.images import Drawing
from mdpdsl.pictures.scene.shapes import corners
from mdpdsl.pictures.scene.style import Axes, in_a_column
from mdpdsl.play.messages import LAST, SWEEPS, View
from mdpdsl.report.document import Options
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable

LEARNING_RUNS, BANDIT_RUNS = 20, 200
WIDEST_GRAPH = 500
"""In points. A wider one cannot be read beside the text, so its values are plotted instead."""
MAX_STATES_TO_RETRY = 100
Traced = tuple["mdpdsl.Trace", list[Drawing]]
"""A trace, and a page for each step if the model has a map."""


class Result(NamedTuple):
    report: Showable
    drawing: Drawing | None = None
    picture_after: int = 0
    options: Mapping[str, Any] = {}
    """Those of `render`."""
    last_step: int = 0
    choice: str = ""


def answer(model: Model, view: View) -> Result:
    progress.report("solving")
    solution = mdpdsl.solve(model)
    options = {"rules": view.choice == "rules"}

    def draw(axes: Axes) -> None:
        if view.choice == "graph":
            picture = mdpdsl.draw(solution, kind="graph", direction="right")
        elif (picture := mdpdsl.draw(solution)).kind == "graph" and _sprawls(picture):
            picture = mdpdsl.draw(solution, kind="values")
        picture.plot(axes)

    return Result(solution, draw, options=options, choice=view.choice)


def _sprawls(picture: "mdpdsl.Picture") -> bool:
    with in_a_column():
        low, high = corners(picture.scene())
    return (high - low).real > WIDEST_GRAPH


def formula(model: Model, view: View) -> Result:
    """In the first of the symbols that has one. If none has, the first refusal says why."""
    refusals, options = [], {"whole": view.choice == "whole"}
    for symbol, range in view.settings or [("", "")]:
        try:
            found = mdpdsl.formula(model, symbols=[symbol] if symbol else None, range=range or None)
        except MdpError as error:
            refusals.append(error)
            if not isinstance(model, OpenModel) and len(model.states) > MAX_STATES_TO_RETRY:
                break
        else:
            return Result(found, found.plot, LAST, options, choice=symbol)
    raise refusals[0]


def worked(model: Model, view: View) -> Result:
    """Unless the user has chosen, a model that cannot be worked out whole shows one state."""
    if view.choice == "state":
        return Result(mdpdsl.explain(model, state=dict(view.settings)["state"]), choice="state")
    try:
        method = "lp" if view.choice == "lp" else "pi"
        whole = mdpdsl.explain(model, method=method, brief=view.choice == "brief")
        return Result(whole, choice="full")
    except MdpError:
        if view.choice:
            raise
        return worked(model, view._replace(choice="state"))


def traced(model: Model, method: str) -> Traced:
    is_endless = method == "vi" and not model.criterion.has_horizon
    trace = mdpdsl.trace(model, method, steps=SWEEPS if is_endless else None)
    return trace, frames.pages(trace, Options())


def step(traced: Traced, view: View) -> Result:
    """One step's table and picture. Nothing of a later step is given away."""
    trace, pages = traced
    last = len(trace.rounds) - 1
    k, so_far = min(view.number, last), trace
    if k < last:
        so_far = replace(trace, rounds=trace.rounds[: k + 1], is_settled=False, falls_short=False)
    # A sweep is shown beside the one that it reads, unless that would be a second grid.
    is_alone = not k or trace.method == "pi" or trace.model.source.grid
    options = {"frames": [k] if is_alone else [k - 1, k]}
    if not pages:
        return Result(so_far, so_far.plot if k else None, LAST, options, last)
    # Where every step has a page, they share one scale of colours.
    page = pages[k] if len(pages) > last else frames.pages(so_far, Options(frames=[k]))[0]
    return Result(so_far, page, 0, options, last)


def learning(model: Model, view: View) -> Result:
    progress.report("learning")
    settings: dict[str, Any] = dict(view.settings)
    for unit in settings.keys() & {"episodes", "steps", "pulls"}:
        if not (settings[unit].isdecimal() and len(settings[unit]) < 19):
            raise MdpError(f"the {unit} must be a whole number, in digits alone")
        settings[unit] = int(settings[unit])
    result: Showable
    if model.source.hidden:
        pulls = settings.get("pulls")
        result = mdpdsl.bandit(model, steps=pulls, runs=BANDIT_RUNS, seed=view.number)
        return Result(result, result.plot, LAST)
    if not (learners := view.choice.split()):
        raise MdpError("choose a learner")
    # A discounted task that never ends has no episodes whose returns could be plotted.
    curve = "error" if model.criterion.kind == "discounted" and not model.is_end.any() else "return"
    settings |= {"runs": LEARNING_RUNS, "seed": view.number, "curve": curve}
    if len(learners) == 1:
        result = mdpdsl.learn(model, learners[0], **settings)
    else:
        result = mdpdsl.compare_learners(model, learners, **settings)
    return Result(result, result.plot, picture_after=1)
