"""The meaning of the language: from a syntax tree and settings to a `Model`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from mdpdsl.compiler.evaluation import unbounded
from mdpdsl.compiler.evaluation.layers import DURATION, IS_RACE, RATE, REWARD, flow_of
from mdpdsl.compiler.lowering.criterion import constraints_of, criterion_of
from mdpdsl.compiler.lowering.features import compile_features
from mdpdsl.compiler.lowering.grid import as_shown
from mdpdsl.compiler.lowering.parameters import (
    Globals,
    Listing,
    UnsetParameter,
    parameter_named,
    require_used,
)
from mdpdsl.compiler.lowering.policies import compile_policy
from mdpdsl.compiler.state_space.arrows import ArrowCompiler
from mdpdsl.compiler.state_space.structure import Structure, uniform_over
from mdpdsl.compiler.state_space.variables import VariableCompiler
from mdpdsl.compiler.timeline import CompiledSteps
from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.language.timing import unread_duration
from mdpdsl.language.vocabulary import DISCOUNT_NAMES
from mdpdsl.model.arithmetic import Arithmetic, zeros
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.process import Process, Timing
from mdpdsl.model.source import Settings, Source
from mdpdsl.model.untimed import instants_ahead
from mdpdsl.runtime.errors import MdpError, ModelWarning, located_in

__all__ = ["compile_program", "parameter_named", "require_used"]

Compiler = ArrowCompiler | VariableCompiler
SIZE_OF_A_BLOCK = 400_000
"""The choices and transitions of the steps that are compiled together."""


def compile_program(program: Program, settings: Settings) -> Model:
    try:
        with located_in(program.source):
            return _with_room(program, settings, partial(_compile, program, settings))
    except UnsetParameter as refusal:
        parameters = dict.fromkeys(parameter.name.text for parameter in program.parameters)
        return OpenModel(_source(program, settings, parameters), refusal)


def _source(program: Program, settings: Settings, parameters: Mapping[str, Any]) -> Source:
    return Source(
        partial(compile_program, program),
        settings,
        program.source,
        program,
        parameters,
        program.discount_name,
        program.rate_name,
        require_used=partial(require_used, program, settings),
        policies={policy.name.text: policy for policy in program.all(syntax.Policy)},
        data_files=program.tables,
        grid=as_shown(program.one(syntax.Grid)),
        hidden=program.hidden,
    )


def _with_room(program: Program, settings: Settings, compiled: Callable[[Listing], Model]) -> Model:
    """A fault that only the far tail of a draw can reach does not make a model wrong.

    What such a draw takes out of its range stays at the end of the range. After any other such
    fault, or if the lists grow too long, the tails are cut, and the error bounds say so.
    """
    try:
        return compiled(Listing.LONG)
    except MdpError:
        if not any(name in program.source.text for name in unbounded.NAMES):
            raise
    if settings.arithmetic is Arithmetic.PRECISE:
        # The same model has been checked in doubles, and fractions can carry no cut.
        return compiled(Listing.CLIPPED)
    usual = compiled(Listing.USUAL)
    try:
        return compiled(Listing.CLIPPED)
    except MdpError:
        # A search must find every state that may matter.
        if program.one(syntax.StatesReachable):
            raise
    return usual


def _compile(program: Program, settings: Settings, listing: Listing) -> Model:
    names = Globals(program, settings, listing)
    criterion = criterion_of(names, settings)
    compiler: Compiler
    if program.one(syntax.Arrow):
        compiler = ArrowCompiler(names, settings)
    else:
        compiler = VariableCompiler(names, settings, criterion)
    with names.telling_the_time():
        parts = compiler.structure()
    count = len(parts.terminal_values)
    start = compiler.start()
    has_actions = parts.first_choice[1:] > parts.first_choice[:-1]
    if not has_actions.any():
        raise MdpError("every action is infinitely bad, so there is nothing to decide")
    has_final_values = criterion.horizon and not program.reads_time
    process = Process(
        states=compiler.states(),
        minimise=program.has_costs,
        final_values=parts.final_values() if has_final_values else zeros(count, names.arithmetic),
        start=uniform_over(has_actions, names.arithmetic) if start is None else start,
        start_is_given=start is not None,
        criterion=criterion,
        constraints=constraints_of(names),
        **_fields(parts, names),
    )
    if process.timing:
        instants_ahead(process, process.timing)
    source = replace(
        _source(program, settings, names.parameters),
        warnings=(*parts.warnings, *_warnings(program, listing)),
        symbolic_probabilities=names.symbolic_probabilities,
        **_later(names, parts),
    )
    model = Model(process, source)
    return CompiledSteps(model, _Steps(compiler, model))(0) if program.reads_time else model


def _warnings(program: Program, listing: Listing) -> Iterator[ModelWarning]:
    for name in program.unused_parameters:
        yield ModelWarning(f"the parameter {name} is never used", is_urgent=name in DISCOUNT_NAMES)
    for text in program.absent_cells:
        message = f'no cell of the grid is "{text}", so nothing matches it'
        yield ModelWarning(message, is_urgent=True)
    if span := unread_duration(program):
        slip = "nothing uses this `duration`; a step's time is written `duration 3`, with no = or ~"
        yield ModelWarning(f"line {program.source.line_of(span)}: {slip}", is_urgent=True)
    if listing is Listing.CLIPPED:
        far = "a draw with a probability under 1e-16 can leave a range, and then stays at its end"
        yield ModelWarning(far)


class _Steps:
    """Compiles the later steps: small ones many at once, with the time as a column."""

    def __init__(self, first: Compiler, model: Model) -> None:
        self.first, self.model, settings = first, model, model.settings
        self.is_searched = bool(first.program.one(syntax.StatesReachable))
        is_plain = not (model.is_exact or settings.keep_outcomes or settings.whole_tails)
        is_plain &= not (self.is_searched or model.transitions.is_factored)
        self.at_once = SIZE_OF_A_BLOCK // model.size if is_plain else 0
        self.block = lru_cache(1)(self._block)

    def __call__(self, time: int) -> Model:
        first, model = self.first, self.model
        if isinstance(first, VariableCompiler) and self.at_once >= 4:
            place, horizon = (time - 1) % self.at_once, model.criterion.horizon
            times = range(time - place, min(time - place + self.at_once, horizon))
            if time in times and (block := self.block(times)):
                states = range(place * len(first.keys), (place + 1) * len(first.keys))
                parts, alone = block.among(states, first.has_end), first.at_step(time)
                return self._model(alone.names, parts._replace(policy_terms=alone.policy_terms()))
        # A search for states has been through every step, which must be listed as it was then.
        if self.is_searched:
            return self._alone(time, first.names.listing)
        return _with_room(first.program, model.settings, partial(self._alone, time))

    def _block(self, times: range) -> Structure | None:
        """None where a step is better compiled alone: to name its fault, or list its own tails."""
        assert isinstance(self.first, VariableCompiler)
        compiler = self.first.over_steps(times)
        compiler.names.listing = Listing.LONG
        with suppress(MdpError):
            block = compiler.structure()
            is_newly_cut = block.cut and block.cut.mass and not self.model.cut_mass
            if not (block.dynamics.transitions.is_factored or is_newly_cut):
                return block
        return None

    def _alone(self, time: int, listing: Listing) -> Model:
        compiler = self.first.at_step(time)
        compiler.names.listing = listing
        with located_in(self.model.source.file), compiler.names.telling_the_time():
            parts = compiler.structure(is_over=time == self.model.criterion.horizon)
        return self._model(compiler.names, parts)

    def _model(self, names: Globals, parts: Structure) -> Model:
        process = replace(self.model.process, **_fields(parts, names))
        return Model(process, replace(self.model.source, **_later(names, parts)))


def _later(names: Globals, parts: Structure) -> dict[str, Any]:
    """The parts of a source that are compiled only when they are needed."""
    features = partial(compile_features, names, parts.policy_terms)
    return {
        "policy_weights": partial(compile_policy, names, parts.policy_terms),
        "features": features if names.program.has_features else None,
    }


def _fields(parts: Structure, names: Globals) -> dict[str, Any]:
    """Those of a process that may differ from step to step."""
    dynamics, program = parts.dynamics, names.program
    return {
        "actions": parts.actions,
        "first_choice": parts.first_choice,
        "action_of": parts.action_of,
        "row_of": dynamics.row_of,
        "transitions": dynamics.transitions,
        "probability_error": dynamics.probability_error,
        "reward": dynamics.payoffs[REWARD],
        "measures": {name: dynamics.payoffs[name] for name in program.measure_names},
        "terminal_values": parts.terminal_values,
        "steps_known": parts.steps_known,
        "cut": parts.cut,
        "kept_outcomes": dynamics.outcomes,
        "timing": _timing(parts, program) if program.is_timed else None,
    }


def _timing(parts: Structure, program: Program) -> Timing:
    dynamics = parts.dynamics
    found = {key: Bounded(*payoff) for key, payoff in dynamics.payoffs.items()}
    return Timing(
        found[IS_RACE].values != 0,
        found[RATE],
        found.get(DURATION) or Bounded.exactly(0 * found[RATE].values),
        found[flow_of(REWARD)],
        {name: found[flow_of(name)] for name in program.measure_names},
        dynamics.durations,
        parts.has_steep_durations,
    )
