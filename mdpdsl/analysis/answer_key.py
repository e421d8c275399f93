"""The right answers to a model's questions, and what is lost by other actions."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice
from math import inf, nan

import numpy as np

from mdpdsl.analysis.trace import trace
from mdpdsl.model.arithmetic import EPSILON, Mask, Number
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.model.reductions import with_choices
from mdpdsl.model.states import MINUS, label_of
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.problem import Problem, choices_of
from mdpdsl.solvers.results import Solution
from mdpdsl.symbolic.answers import spellings
from mdpdsl.symbolic.backups import as_for_a_backup
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.formulas import formula, tied_values
from mdpdsl.symbolic.pieces import Piece
from mdpdsl.symbolic.ratios import Exact, Point, symbols_named, value_at
from mdpdsl.symbolic.symbols import declared_point

MAX_TIED_POLICIES = 256
ARROWS = {"↑": "up", "→": "right", "↓": "down", "←": "left"}
COMPASS = {"north": "up", "east": "right", "south": "down", "west": "left"}
BETWEEN_ACTIONS = re.compile(r"(?:[,;|/&]|\bor\b|\band\b)(?![^()]*\))|(?<=[↑→↓←])")


@dataclass(frozen=True)
class AnswerKey:
    """Each part is worked out only if some answer needs it."""

    model: Model
    policy: PolicyLike
    symbols: str | Iterable[object] | None
    _right: dict[int, list[int]] = field(default_factory=dict)
    _sweeps: dict[int, Bounded] = field(default_factory=dict)

    @cached_property
    def optimum(self) -> "AnswerKey":
        return self if self.policy is None else AnswerKey(self.model, None, self.symbols)

    @cached_property
    def solution(self) -> Solution:
        """In fractions if the model is small, so that a tie is sure."""
        model = as_for_a_backup(self.model)
        if self.policy is None:
            return solve(model)
        return evaluate(model, self.policy, exact=model.is_exact)

    @cached_property
    def formula(self) -> Formula:
        return formula(self.model, self.policy, symbols=self.symbols)

    @cached_property
    def pieces(self) -> list[Piece]:
        """Those that hold at the declared value of the symbol. At a breakpoint there are two."""
        pieces = list(self.formula.pieces)
        if len(pieces) == 1:
            return pieces
        (value,) = self._point.values()
        return [piece for piece in pieces if piece.low <= value <= piece.high]

    @cached_property
    def _point(self) -> Point:
        return declared_point(self.model, list(self.formula.symbols))

    def at_declared_values(self, form: Exact) -> Number:
        """At a pole it is nan, which equals no number."""
        try:
            return value_at(form, self._point)
        except ZeroDivisionError:
            return nan

    @cached_property
    def _tied(self) -> list[Sequence[Exact]]:
        return list(islice(tied_values(self.formula), MAX_TIED_POLICIES + 1))

    def is_of_a_tied_policy(self, state: int, answer: Exact) -> bool:
        """In several symbols, policies that tie at the declared values have different formulas."""
        point, stage = self.formula.point, self.formula.pieces[0].stages[0]
        if point is None or not stage.is_best or state in stage.missing:
            return False
        try:
            if value_at(answer, point) != value_at(stage.values[state], point):
                return False
        except ZeroDivisionError:
            return False
        is_found = any(values[state] == answer for values in self._tied)
        if not is_found and len(self._tied) > MAX_TIED_POLICIES:
            raise MdpError(f"its value is right, but over {MAX_TIED_POLICIES} policies tie for it")
        return is_found

    @cached_property
    def names(self) -> dict[str, Exact]:
        """A parameter that is no symbol stands for its value."""
        model, symbols = self.formula.model, self.formula.symbols
        numbers = dict(model.parameters)
        # Under `average` there is no discount, and g is the gain.
        if not model.criterion.is_average:
            numbers = {model.source.discount_name: model.criterion.discount} | numbers
        values: dict[str, Exact] = {
            name: Fraction(x) for name, x in numbers.items() if type(x) in (int, Fraction)
        }
        values |= dict(zip(symbols, symbols_named(symbols) if symbols else [], strict=True))
        return spellings(values, symbols)

    @cached_property
    def _actions(self) -> dict[str, set[str]]:
        """The actions that each plain spelling may mean: go(up) is also `go up` and `up`."""
        meant: dict[str, set[str]] = {}
        for action in self.solution.model.actions:
            arguments = ",".join(map(label_of, action.arguments))
            for spelling in {action, action.name + arguments, arguments} - {""}:
                meant.setdefault(_plain(spelling), set()).add(action)
        for point, direction in COMPASS.items():
            if found := meant.get(point) or meant.get(direction):
                meant |= {point: found, direction: meant.get(direction, found)}
        return meant

    def actions(self, text: str) -> list[str]:
        """One action, or a list of those that are said to tie."""
        if text in self.solution.model.actions:
            return [text]
        is_one = _plain(text) in self._actions
        found: list[str] = []
        for part in [text] if is_one else filter(str.strip, BETWEEN_ACTIONS.split(text)):
            meant = self._actions.get(_plain(ARROWS.get(part.strip(), part)), set())
            if len(meant) != 1:
                fault = "could be several actions" if meant else "is no action of the model"
                raise MdpError(f"{part.strip()[:40]} {fault}")
            found += meant
        if not found:
            raise MdpError("it names no action")
        return found

    def choice(self, state: int, text: str) -> int:
        model, (action, *others) = self.solution.model, self.actions(text)
        if others or action not in [model.action(each) for each in model.choices(state)]:
            raise MdpError(f"{text[:40]} cannot be taken in {model.states[state]}")
        return model.choice(state, action)

    def after(self, sweeps: int) -> Bounded:
        """The values after so many sweeps from 0."""
        if sweeps not in self._sweeps:
            found = trace(self.model, policy=self.policy, steps=max(sweeps, 1))
            self._sweeps[sweeps] = found.rounds[sweeps].bounded
        return self._sweeps[sweeps]

    def right_choices(self, state: int) -> list[int]:
        """Those with which some policy attains the optimum. With no discount, the best are only
        a guide: one may go round for ever, and under `average` another may lose no gain."""
        if state not in self._right:
            model, is_right = self.solution.model, self.solution.backup.is_best
            choices = model.choices(state)
            if self._may_loop and np.count_nonzero(self._loses_nothing[choices]) > 1:
                # To come back to this state is to take the same choice again.
                is_right = self._regaining(model.state_of != state) | self._is_right_alone
            self._right[state] = [choice for choice in choices if is_right[choice]]
        return self._right[state]

    def closing_a_worse_loop(self, right: Sequence[int]) -> list[int]:
        """Those of these right choices that, taken together, go round for less than the optimum."""
        if not right or not self._may_loop or self._is_safe[list(right)].all():
            return []
        is_kept = self._taking(right)
        is_trapped = is_kept & self._loses_nothing & ~self._regaining(is_kept)
        in_loop = graphs.end_components(self._problem, is_trapped)[1]
        return [choice for choice in right if in_loop[choice] and not self._is_safe[choice]]

    @property
    def _may_loop(self) -> bool:
        return self.solution.model.criterion.kind in ("average", "total")

    @cached_property
    def _is_safe(self) -> Mask:
        """Choices of which any policy is optimal."""
        if self.solution.model.criterion.is_average:
            return self.solution.backup.is_best
        return np.asarray(self.solution.policy.weights != 0)

    @cached_property
    def _is_right_alone(self) -> Mask:
        return np.asarray(self._is_safe | self._in_best_loops(self._loses_nothing))

    def _in_best_loops(self, allowed: Mask) -> Mask:
        """The allowed choices that may be repeated for ever, at no loss."""
        solution = self.solution
        may_stay = allowed & solution.backup.is_best
        if solution.model.criterion.is_total:
            # Such a loop earns nothing, so the optimum there must be no more.
            is_worthless = solution.model.sign * solution.values <= solution.bounds
            may_stay &= is_worthless[solution.model.state_of]
        return graphs.end_components(self._problem, may_stay)[1]

    def _regaining(self, allowed: Mask) -> Mask:
        """The choices after which the allowed ones can still attain the optimum.

        A policy attains it if no choice loses, and it finds its way to an end or to a best loop.
        """
        problem, is_terminal = self._problem, self.solution.model.is_terminal
        goal = graphs.states_with(problem, self._in_best_loops(allowed)) | is_terminal
        graph = graphs.ChoiceGraph(problem, allowed & self._loses_nothing)
        return np.asarray(self._loses_nothing & (graph.distance_to(goal)[graph.row_node] >= 0))

    @cached_property
    def _problem(self) -> Problem:
        return choices_of(self.solution.model, self.solution.model.reward).listed()

    @cached_property
    def _loses_nothing(self) -> Mask:
        """Under `average`, Q is infinite for a choice that changes the gain."""
        backup = self.solution.backup
        if not self.solution.model.criterion.is_average:
            return backup.is_best
        return np.asarray(backup.is_best | (abs(backup.q.values) != inf))

    def _taking(self, choices: Sequence[int]) -> Mask:
        """Marks these choices, and all those of the other states."""
        state_of = self.solution.model.state_of
        is_kept = ~np.isin(state_of, state_of[list(choices)])
        is_kept[list(choices)] = True
        return is_kept

    @cached_property
    def _is_reached(self) -> Mask:
        return graphs.reached_from(self.solution.model.start, self.solution.policy.transitions())

    def loss(self, taken: Sequence[int]) -> tuple[float, float]:
        """How far the best policy that takes these choices falls short, and a bound on that.

        It is measured from the start. Under a horizon they are the first decision.
        """
        best, model = self.solution, self.solution.model
        choices = np.array(taken, int)
        if model.criterion.has_horizon:
            gaps = Bounded.exactly(np.zeros(len(model.states), best.values.dtype))
            wrong = choices[~best.backup.is_best[choices]]
            gaps.values[model.state_of[wrong]] = abs(best.backup.advantage.values[wrong])
            gaps.bounds[model.state_of[wrong]] = best.backup.advantage.bounds[wrong]
            return _rounded(*gaps.mean(model.start))
        if best.policy.weights[choices[self._is_reached[model.state_of[choices]]]].all():
            return 0.0, 0.0
        is_kept = self._taking(taken)
        if model.criterion.is_average and self._regaining(is_kept)[choices].all():
            return 0.0, 0.0
        loss, bound = nan, 0.0
        # Doubles are faster, but only fractions can show that nothing is lost.
        for each in dict.fromkeys([self.model, model]):
            with suppress(MdpError):
                theirs = solve(each.reduced(partial(with_choices, is_kept)))
                if theirs.start_value == best.start_value and abs(best.start_value) == inf:
                    return 0.0, 0.0
                loss = model.sign * (best.start_value - theirs.start_value)
                bound = best.start_bound + theirs.start_bound
                bound += 0 if each.is_exact else EPSILON * abs(float(best.start_value))
                if loss > 1e6 * bound:
                    break
        return _rounded(loss, bound)


def state_named(model: Model, text: str) -> int:
    """Also by its letter on a grid, or whatever its punctuation."""
    states, text = model.states, text.translate(MINUS)
    for spelling in (text, f"({text})"):
        if (state := states.find(spelling)) is not None:
            return state
    if (grid := model.source.grid) and text.isalpha():
        places = (place for v in states.variables if v.name == "pos" for place in v.values)
        cells = {place: place.in_picture(len(grid)) for place in places}
        marked = [place for place, (row, col) in cells.items() if grid[row][col] == text]
        if len(marked) == 1 and (state := states.find(f"pos={label_of(marked[0])}")) is not None:
            return state
    bare = _bare(text)
    alike = [s for s, name in enumerate(states[:10_000]) if _bare(name) == bare]
    return alike[0] if len(alike) == 1 else states.index(text[:100])


def _plain(text: str) -> str:
    return "".join(text.casefold().replace("−", "-").split())


def _bare(name: str) -> str:
    """s_0, s₀ and S0 are one name."""
    return re.sub(r"(?<=\D)_(?=\d)", "", _plain(unicodedata.normalize("NFKC", name)))


def _rounded(number: Number, bound: float) -> tuple[float, float]:
    double = float(number)
    return double, bound + EPSILON * abs(double) if abs(double) < inf else 0.0
