"""The transition graph and the backup diagram, before they are laid out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Mask, Number, Symbolic
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.pictures import overlays
from mdpdsl.pictures.diagrams.branches import Branch, branches_of
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.labels import Label, equation
from mdpdsl.pictures.scene.style import COLOURS, GREY, INK
from mdpdsl.report.wording import is_chain
from mdpdsl.solvers.results import Solution

MARKED, UNMARKED, REWARD = COLOURS[0], "#9A9A9A", "#B84E00"
FILLS = {"state": "#EAF3FA", "terminal": "#EEEEEE"}
SHORTEST_LINE = 4
DIVISOR = re.compile(r"(?<=\d) ?/ ?(\d{1,9})")


class Node(NamedTuple):
    name: str
    kind: Literal["state", "terminal", "action", "entry"]
    lines: Sequence[Label] = ()
    colour: str = INK


class Edge(NamedTuple):
    tail: str
    head: str
    lines: Sequence[Label] = ()
    colour: str = INK
    is_arrow: bool = True

    @property
    def weight(self) -> float:
        """Marked edges are also heavier, for those who print in grey."""
        return (1.6 if self.is_arrow else 2.6) if self.colour == MARKED else 1.0


class Graph(NamedTuple):
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    caption: Sequence[str]
    line: Sequence[str] = ()
    """The states in order, if they follow one another as the links of a chain do."""


@dataclass(frozen=True)
class GraphBuilder:
    """Makes a graph. Its model may be the solution's, in fractions or symbols."""

    model: Model
    solution: Solution | None
    fractions: bool
    q: bool = False
    policy: Policy | None = None
    """The one to mark, where there is no solution."""

    def transition_graph(self, chosen: Mask) -> Graph:
        """The chosen states, the arrows that leave them, and the states that those lead to."""
        model = self.model
        leaving = branches_of(model, np.flatnonzero(chosen[model.state_of]).tolist())
        moves = {(int(model.state_of[c]), b.target) for c in leaving for b in leaving[c]}
        states = sorted({*np.flatnonzero(chosen).tolist(), *(target for _, target in moves)})
        nodes, edges = [self.state(f"s{s}", s, self.values) for s in states], []
        for state in (s for s in states if model.start_is_given and model.start[s] != 0):
            lines = [labels.words("start", GREY), *self.probability(model.start[state])]
            nodes.append(Node(f"start{state}", "entry", lines))
            edges.append(Edge(f"start{state}", f"s{state}", colour=GREY))
        for choice, branches in leaving.items():
            tail = f"s{model.state_of[choice]}"
            if not self.is_chain:
                nodes.append(Node(f"a{choice}", "action", colour=self.colour(choice)))
                edge = self.decision(tail, choice, branches)
                q = self.q_label(choice) if self.q else []
                edges.append(edge._replace(lines=[*edge.lines, *q]))
                tail = f"a{choice}"
            edges += self.outcomes(tail, [f"s{b.target}" for b in branches], choice, branches)
        line = [f"s{state}" for state in _in_line(states, moves)]
        return Graph(nodes, edges, self.caption(edges), line)

    def backup_diagram(self, state: int, choices: list[int]) -> Graph:
        """A tree: the state, its actions, and under each of them its own next states."""
        then = self.values
        if self.solution and self.solution.model.criterion.horizon:
            from mdpdsl.symbolic.backups import next_values_of

            then = next_values_of(self.solution)
        nodes, edges = [self.state("root", state, self.values)], []
        for choice, branches in branches_of(self.model, choices).items():
            dot = f"a{choice}"
            nodes.append(Node(dot, "action", self.q_label(choice), self.colour(choice)))
            edges.append(self.decision("root", choice, branches))
            leaves = [self.state(f"{dot}s{i}", b.target, then) for i, b in enumerate(branches)]
            nodes += leaves
            edges += self.outcomes(dot, [leaf.name for leaf in leaves], choice, branches)
        return Graph(nodes, edges, self.caption(edges))

    @cached_property
    def is_chain(self) -> bool:
        return is_chain(self.model) and not self.model.measures

    @cached_property
    def values(self) -> Bounded | None:
        return overlays.values(self.solution) if self.solution else None

    @cached_property
    def marks(self) -> Array | None:
        if self.is_chain:
            return None
        if self.policy is not None:
            return overlays.probabilities(self.policy)
        return overlays.marks(self.solution) if self.solution else None

    def colour(self, choice: int) -> str:
        return INK if self.marks is None else MARKED if self.marks[choice] else UNMARKED

    def number(self, value: Number, bound: float = 0) -> Label:
        return labels.number(value, self.fractions, bound)

    def q_label(self, choice: int) -> list[Label]:
        if not (self.solution and overlays.has_q(self.solution)):
            return []
        backup, ink = self.solution.backup, _ink(self.colour(choice))
        return [_value_label("Q", *backup.q.item(choice), ink)]

    def probability(self, probability: Number) -> list[Label]:
        bound = self.model.probability_bound(probability)
        as_typed = isinstance(probability, Fraction) and probability.denominator in self.divisors
        label = labels.number(probability, self.fractions or as_typed, bound)
        return [] if probability == 1 else [label]

    @cached_property
    def divisors(self) -> set[int]:
        """Those in the model's text. Whoever types 1/16 does not want to read 0.0625."""
        file = self.model.source.file
        return set(map(int, DIVISOR.findall(file.text))) if file else set()

    def state(self, name: str, state: int, values: Bounded | None) -> Node:
        model, lines = self.model, [labels.state_name(self.model, state)]
        ends = model.terminal_values if model.is_terminal[state] else model.values_at_the_end
        last = ends[state]
        if self.solution and values:
            lines.append(_value_label(overlays.letter(self.solution), *values.item(state), MARKED))
        elif model.is_end[state] and last != 0:
            lines.append(equation("V", self.number(last), REWARD))
        elif last != 0:
            lines.append(Label(["final ", *self.number(last).parts], REWARD))
        if self.is_chain and model.timing and not model.is_terminal[state]:
            lines += self.flow_label(self.letter, model.timing.flow, model.choices(state)[0])
        return Node(name, "terminal" if model.is_end[state] else "state", lines)

    def decision(self, tail: str, choice: int, branches: list[Branch]) -> Edge:
        colour = self.colour(choice)
        ink = _ink(colour)
        lines = [labels.name(self.model.action(choice), ink)]
        if self.marks is not None and self.marks[choice] not in (0, 1):
            bound = overlays.probability_bound(self.solution, choice) if self.solution else 0
            lines.append(equation("π", self.number(self.marks[choice], bound), ink))
        lines += self.reward_label(choice, branches[0]) if self.has_one_reward(branches) else []
        for name, (means, errors) in self.model.measures.items():
            if means[choice] != 0:
                mean = self.number(means[choice], errors[choice])
                lines.append(Label([f"{name} = ", *mean.parts], REWARD))
        if timing := self.model.timing:
            for name, flow in {self.letter: timing.flow, **timing.measure_flows}.items():
                lines += self.flow_label(name, flow, choice)
        return Edge(tail, f"a{choice}", lines, colour, is_arrow=False)

    def outcomes(
        self, tail: str, heads: list[str], choice: int, branches: list[Branch]
    ) -> list[Edge]:
        colour, is_said = self.colour(choice), self.has_one_reward(branches)
        if self.model.timing and self.model.timing.never_ends[choice]:
            return []
        edges = []
        for head, branch in zip(heads, branches, strict=True):
            reward = [] if is_said else self.reward_label(choice, branch)
            edges.append(Edge(tail, head, self.chance(choice, branch) + reward, colour))
        return edges

    def chance(self, choice: int, branch: Branch) -> list[Label]:
        """A rate, or else a probability and any duration."""
        timing = self.model.timing
        if timing and timing.is_race[choice]:
            rate = self.number(branch.probability * timing.rate.values[choice])
            return [Label(["rate ", *rate.parts])]
        lines = self.probability(branch.probability)
        if branch.duration is not None:
            word = "mean duration " if branch.is_mean_duration else "duration "
            lines.append(Label([word, *self.number(branch.duration).parts]))
        return lines

    def flow_label(self, name: str, flow: Bounded, choice: int) -> list[Label]:
        if flow.values[choice] == 0:
            return []
        return [Label([f"{name} = ", *self.number(*flow.item(choice)).parts, " / time"], REWARD)]

    @property
    def letter(self) -> str:
        return "c" if self.model.minimise else "r"

    def has_one_reward(self, branches: list[Branch]) -> bool:
        """Whether one reward, written by the action, can stand for those of several arrows."""
        rewards = {(branch.reward, branch.is_mean) for branch in branches}
        return len(branches) > len(rewards) == 1 and not self.is_chain

    def reward_label(self, choice: int, branch: Branch) -> list[Label]:
        if branch.reward == 0 and not branch.is_mean:
            return []
        amount = self.number(branch.reward, self.model.reward.error[choice])
        return [equation(f"E[{self.letter}]" if branch.is_mean else self.letter, amount, REWARD)]

    def caption(self, edges: Sequence[Edge]) -> list[str]:
        model, solution = self.model, self.solution
        is_paid = any(line.colour == REWARD for edge in edges for line in edge.lines)
        has_aim = bool(is_paid or model.terminal_values.any() or model.values_at_the_end.any())
        has_aim = has_aim or bool(model.timing and model.timing.flow.values.any())
        phrases = overlays.setting(model, solution) if has_aim or solution else []
        phrases += labels.state_key(model) + (["c: cost"] if is_paid and model.minimise else [])
        if solution and solution.bias is not None:
            phrases.append(f"{overlays.letter(solution)}: {overlays.quantity(solution)}")
        if solution and (point := _point(model, solution.model)):
            phrases.append(f"solved at {point}")
        if solution and not self.is_chain:
            phrases.append(f"bold: {overlays.marked_actions(solution)}")
        return phrases


def _in_line(states: list[int], moves: set[tuple[int, int]]) -> list[int]:
    """The states in order, if each leads only to its neighbours, or on by one and back by any."""
    if len(states) < SHORTEST_LINE:
        return []
    if {(s, t) for s, t in moves if t > s} == set(pairwise(states)):
        return states
    neighbours: dict[int, set[int]] = {state: set() for state in states}
    for state, target in moves - {(state, state) for state in states}:
        neighbours[state].add(target)
        neighbours[target].add(state)
    # The walk stops at the first fork, so it cannot go round a loop.
    line = [state for state in states if len(neighbours[state]) == 1][:1]
    while line and len(onward := neighbours[line[-1]] - set(line[-2:])) == 1:
        line += onward
    return line if len(line) == len(states) else []


def _ink(colour: str) -> str:
    """A line may be paler than text."""
    return GREY if colour == UNMARKED else colour


def _point(shown: Model, solved: Model) -> str:
    """The numbers for which the symbols stand in a solution."""
    symbols = dict([shown.named_discount]) | dict(shown.settings.params)
    numbers = {solved.source.discount_name: solved.criterion.discount, **solved.parameters}
    names = [name for name, value in symbols.items() if isinstance(value, Symbolic)]
    return ", ".join(f"{name} = {labels.number(numbers[name]).text}" for name in names)


def _value_label(letter: str, value: Number, bound: float, colour: str) -> Label:
    if value != value:
        return labels.words("no value", GREY)
    return equation(letter, overlays.amount(value, bound), colour)
