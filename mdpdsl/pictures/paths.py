"""`draw_path`: a learned or simulated policy on the grid or the graph, with an episode's path."""

from dataclasses import replace

import numpy as np

from mdpdsl.learning.exact import greedy_weights
from mdpdsl.learning.results import Learning
from mdpdsl.learning.simulation import simulate
from mdpdsl.learning.simulation_results import Episode, Simulation
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.pictures import overlays
from mdpdsl.pictures.api import draw
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.diagrams.graphs import Graph, GraphBuilder
from mdpdsl.pictures.picture import FORMATS, Picture
from mdpdsl.pictures.scene import labels
from mdpdsl.report import files
from mdpdsl.report.grids import arrows_for
from mdpdsl.report.selection import is_chosen
from mdpdsl.report.wording import cost_or, counted, under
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
        picture = replace(bare, graph=_graph(bare.model, policy, episode, phrases))
    else:
        marks = overlays.probabilities(policy)
        is_softmax = isinstance(result, Learning) and result.learner.is_softmax
        # An arrow's size shows its probability, but a name cannot.
        if is_softmax and len(arrows_for(model)) < len(model.actions):
            marks = greedy_weights(model.first_choice, marks)
            phrases[0] = f"the likeliest actions of {phrases[0]}"
        overlay = _values(result)._replace(marks=marks, path=episode.states.tolist())
        shapes = grids.HeatMap(grids.board_of(model), [overlay]).scene(phrases)
        picture = replace(bare, shapes=shapes)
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
        grids.check_grid(model, is_chosen(model, None), is_solved=True, q=False)
    return picture


def _values(result: Learning | Simulation) -> overlays.Overlay:
    word = cost_or(result.model, "value")
    if isinstance(result, Learning):
        return overlays.Overlay(Bounded.exactly(result.values), title=f"learned {word}s")
    if result.solution is None:
        return overlays.Overlay()
    values = overlays.values(result.solution)
    return overlays.Overlay(values, title=f"exact {overlays.quantity(result.solution)}")


def _caption(result: Learning | Simulation, episode: Episode) -> list[str]:
    model, phrases = result.model, []
    if isinstance(result, Learning) and not result.learner.predicts:
        phrases.append(f"the {result.learner.policy_word} policy of {result.learner.algorithm}")
    elif model.has_choices_to_make:
        phrases.append(under(result.policy_name, "").strip())
    if phrases and model.criterion.horizon:
        phrases.append("first decision")
    steps = len(episode.choices)
    is_terminal = model.at_step(steps).is_terminal[episode.states[-1]]
    cut = "" if is_terminal or steps == model.criterion.horizon else ", cut short"
    return [*phrases, f"the path of one episode: {counted(steps, 'step')}{cut}"]


def _graph(model: Model, policy: Policy, episode: Episode, phrases: list[str]) -> Graph:
    """The policy's actions are bold, and each state says when the episode was there."""
    builder = GraphBuilder(model, None, False, policy=policy)
    graph = builder.transition_graph(is_chosen(model, None))
    visits = {f"s{state}": _visits(episode, state) for state in range(len(model.states))}
    nodes = [node._replace(lines=[*node.lines, *visits.get(node.name, [])]) for node in graph.nodes]
    first, *rest = phrases
    bold = "bold: " if rest and not builder.is_chain else ""
    return graph._replace(nodes=nodes, caption=[*graph.caption, bold + first, *rest])


def _visits(episode: Episode, state: int) -> list[labels.Label]:
    times = np.flatnonzero(episode.states == state)
    listed = ", ".join(map(str, times[:MAX_TIMES])) + (", …" if len(times) > MAX_TIMES else "")
    return [labels.words(f"t = {listed}", grids.PATH)] if listed else []
