"""`draw_path`: a learned or simulated policy on the grid or the graph, with an episode's path."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpdsl.learning.exact import greedy_weights
from mdpdsl.learning.results import Learning
from mdpdsl.learning.simulation import simulate
from mdpdsl.learning.simulation_results import Episode, Simulation
from mdpdsl.model.arithmetic import Array, Doubles
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.pictures import overlays
from mdpdsl.pictures.api import draw
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.diagrams.graphs import Graph, GraphBuilder, Node
from mdpdsl.pictures.picture import FORMATS, Picture
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.shapes import Scene
from mdpdsl.report import files
from mdpdsl.report.grids import arrows_for
from mdpdsl.report.wording import cost_or, counted, has_choices, under
from mdpdsl.runtime.errors import MdpError

MAX_STEPS, MAX_TIMES = 1000, 3
"""A path is followed for so many steps, and a state of a graph lists so many of its visits."""


def draw_path(result: Learning | Simulation, output: files.PathLike | None = None) -> Picture:
    """Draw the policy that was learned or simulated, and the path of one episode under it.

    Parameters
    ----------
    result : Learning or Simulation
        A single simulated episode is drawn as it went. Otherwise one is run with the result's
        seed, and for a learner it follows the learned policy: the greedy one, or a softmax.
    output : path, optional
        The file to write, as for `draw`.

    Returns
    -------
    Picture

    Examples
    --------
    >>> result = mdpdsl.simulate(mdpdsl.example("four_by_three"), "optimal", seed=1)
    >>> mdpdsl.draw_path(result).kind
    'grid'
    """
    if not isinstance(result, Learning | Simulation) or result.policy is None:
        raise MdpError("a path is drawn for the result of simulate, or of one learner's runs")
    model, policy = result.model, result.policy
    bare = bare_picture(model, output)
    episode = result.episode if isinstance(result, Simulation) else None
    if episode is None:
        limit = result.max_steps if isinstance(result, Simulation) else result.budget.max_steps
        limit = min(limit, MAX_STEPS)
        episode = simulate(model, policy, seed=result.seed, max_steps=limit, compare=False).episode
    assert episode
    phrases = _caption(result, episode)
    if bare.graph:
        graph = _PathGraph(bare.model, None, False, policy=policy, episode=episode)
        picture = replace(bare, graph=graph.captioned(phrases))
    else:
        marks, is_softmax = (
            _marks(policy),
            isinstance(result, Learning) and result.learner.is_softmax,
        )
        # An arrow's size shows its probability, but a name cannot.
        if is_softmax and len(arrows_for(model)) < len(model.actions):
            marks = greedy_weights(model.first_choice, marks)
            phrases[0] = f"the likeliest actions of {phrases[0]}"
        overlay = _values(result)._replace(marks=marks, path=episode.states.tolist())
        shapes = grids.HeatMap(grids.board_of(model), [overlay]).scene(phrases)
        picture = _PathPicture("grid", model, None, shapes=shapes)
    if output is not None:
        picture.save(output)
    return picture


def bare_picture(model: Model, output: files.PathLike | None) -> Picture:
    """The model alone. It refuses what cannot be drawn, so call it before any long run."""
    format = None if output is None else files.format_of(output, FORMATS)
    if output is not None:
        files.check_destination(output, model)
    picture = draw(model, format=format)
    if picture.kind == "grid":
        grids.check_grid(model, np.ones(len(model.states), bool), is_solved=True, q=False)
    return picture


def _values(result: Learning | Simulation) -> overlays.Overlay:
    word = cost_or(result.model, "value")
    if isinstance(result, Learning):
        return overlays.Overlay(Bounded.exactly(result.values), title=f"learned {word}s")
    if result.solution is None:
        return overlays.Overlay()
    values = overlays.values(result.solution)
    return overlays.Overlay(values, title=f"exact {overlays.quantity(result.solution)}")


def _marks(policy: Policy) -> Doubles:
    undefined = policy.undefined
    return (
        policy.weights if undefined is None else policy.weights * ~undefined[policy.model.state_of]
    )


def _caption(result: Learning | Simulation, episode: Episode) -> list[str]:
    model, phrases = result.model, []
    if isinstance(result, Learning) and not result.learner.predicts:
        phrases.append(f"the {result.learner.policy_word} policy of {result.learner.algorithm}")
    elif has_choices(model):
        phrases.append(under(result.policy_name, "").strip())
    if phrases and model.criterion.horizon:
        phrases.append("first decision")
    steps = len(episode.choices)
    has_ended = (
        model.at_step(steps).is_terminal[episode.states[-1]] or steps == model.criterion.horizon
    )
    return [
        *phrases,
        f"the path of one episode: {counted(steps, 'step')}{'' if has_ended else ', cut short'}",
    ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _PathPicture(Picture):
    shapes: Scene

    def scene(self) -> Scene:
        return self.shapes


@dataclass(frozen=True, kw_only=True)
class _PathGraph(GraphBuilder):
    """The policy's actions are bold, and each state says when the episode was there."""

    policy: Policy
    episode: Episode

    @cached_property
    def marks(self) -> Doubles | None:
        return None if self.is_chain else _marks(self.policy)

    def state(self, name: str, state: int, values: tuple[Array, Array] | None) -> Node:
        node, times = (
            super().state(name, state, values),
            np.flatnonzero(self.episode.states == state),
        )
        if not len(times):
            return node
        visits = ", ".join(map(str, times[:MAX_TIMES])) + (", …" if len(times) > MAX_TIMES else "")
        return node._replace(lines=[*node.lines, labels.words(f"t = {visits}", grids.PATH)])

    def captioned(self, phrases: list[str]) -> Graph:
        graph = self.transition_graph(np.ones(len(self.model.states), bool))
        first, *rest = phrases
        bold = "bold: " if rest and not self.is_chain else ""
        return graph._replace(caption=[*graph.caption, bold + first, *rest])
