"""The meaning of the language: from a syntax tree and settings to a `Model`."""

from collections.abc import Callable
from functools import partial

from mdpdsl.compiler.evaluation.layers import REWARD
from mdpdsl.compiler.lowering.criterion import constraints_of, criterion_of
from mdpdsl.compiler.lowering.grid import as_shown
from mdpdsl.compiler.lowering.parameters import (
    Globals,
    UnsetParameter,
    parameter_named,
    require_used,
)
from mdpdsl.compiler.lowering.policies import PolicyCompiler
from mdpdsl.compiler.state_space.arrows import ArrowCompiler
from mdpdsl.compiler.state_space.structure import uniform_over
from mdpdsl.compiler.state_space.variables import VariableCompiler
from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.language.vocabulary import DISCOUNT_NAMES
from mdpdsl.model.arithmetic import Array, zeros
from mdpdsl.model.model import Model, OpenModel, Settings
from mdpdsl.runtime.errors import ModelWarning, located_in

__all__ = ["compile_program", "parameter_named", "require_used"]


def compile_program(program: Program, settings: Settings) -> Model:
    try:
        with located_in(program.source):
            return _compile(program, settings)
    except UnsetParameter as refusal:
        return OpenModel(
            refusal,
            settings=settings,
            build=partial(compile_program, program),
            require_used=partial(require_used, program, settings),
            source=program.source,
            discount_name=program.discount_name,
            parameters=dict.fromkeys(parameter.name.text for parameter in program.parameters),
        )


def _compile(program: Program, settings: Settings) -> Model:
    names = Globals(program, settings)
    criterion = criterion_of(names, settings)
    if program.one(syntax.Arrow):
        parts = ArrowCompiler(names, settings).structure()
    else:
        parts = VariableCompiler(names, settings, criterion.horizon).structure()
    dynamics, count = parts.dynamics, len(parts.states)
    has_actions = parts.first_choice[1:] > parts.first_choice[:-1]
    unused = [
        ModelWarning(f"the parameter {name} is never used", is_urgent=name in DISCOUNT_NAMES)
        for name in program.unused_parameters
    ]
    policies: dict[str, Callable[[], Array]] = {}
    model = Model(
        states=parts.states,
        actions=parts.actions,
        first_choice=parts.first_choice,
        action_of=parts.action_of,
        row_of=dynamics.row_of,
        transitions=dynamics.transitions,
        probability_error=dynamics.probability_error,
        reward=dynamics.payoffs[REWARD],
        minimise=any(reward.word == "cost" for reward in program.rewards[:1]),
        terminal_values=parts.terminal_values,
        final_values=parts.final_values() if criterion.horizon else zeros(count, names.arithmetic),
        start=uniform_over(has_actions, names.arithmetic) if parts.start is None else parts.start,
        start_is_given=parts.start is not None,
        criterion=criterion,
        settings=settings,
        build=partial(compile_program, program),
        require_used=partial(require_used, program, settings),
        measures={name: dynamics.payoffs[name] for name in program.measure_names},
        constraints=constraints_of(names),
        policies=policies,
        parameters=names.parameters,
        discount_name=program.discount_name,
        warnings=(*parts.warnings, *unused),
        symbolic_probabilities=names.symbolic_probabilities,
        grid=as_shown(program.one(syntax.Grid)),
        steps_known=parts.steps_known,
        hidden=program.hidden,
        source=program.source,
        kept_outcomes=dynamics.outcomes,
    )
    compile_policy = PolicyCompiler(model, names, parts.policy_terms).weights
    policies |= {p.name.text: partial(compile_policy, p) for p in program.all(syntax.Policy)}
    return model
