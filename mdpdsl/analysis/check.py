"""`check`: a model's size, its oddities, and whether fewer variables make a Markov state."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdpdsl.analysis.groups import group_numbers
from mdpdsl.model.arithmetic import EPSILON, Indices, Mask
from mdpdsl.model.features import features_of
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import given_policy
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows, owners, runs
from mdpdsl.model.unrolled import present_states
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.solvers import precision
from mdpdsl.solvers.checks import require_model
from mdpdsl.solvers.criteria.stationary import reachable_states
from mdpdsl.solvers.results import Difference, Summary


def check(model: Model, markov: str | Sequence[str] | None = None) -> Summary:
    """Count what a model has, compile its policies too, and say what is odd about it.

    Parameters
    ----------
    model : Model
    markov : str or list of str, optional
        Variables. They are a Markov state if reachable states that agree on them also agree on
        their actions, their mean rewards and measures, and how those variables change.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> summary = mdpdsl.check(model)
    >>> summary.states, summary.choices
    (1, 2)
    """
    require_model(model)
    if isinstance(model, OpenModel):
        raise model.refusal
    for name in model.policies:
        given_policy(model, name)
    if model.source.features:
        features_of(model)
    reachable, is_sure = _reachable(model)
    if (markov is not None or not is_sure) and (longer := precision.with_whole_tails(model)):
        return check(longer, markov)
    variables = [name.strip() for name in markov.split(",")] if isinstance(markov, str) else markov
    differences = iter(()) if variables is None else _at_any_step(model, variables, reachable)
    return Summary(
        model,
        states=len(model.states),
        terminal_states=int(np.count_nonzero(model.is_end)),
        choices=len(model.action_of),
        transitions=model.transitions.entries(model.row_of),
        stored_transitions=model.transitions.stored,
        warnings=list(_warnings(model, reachable if is_sure else None)),
        variables=variables,
        difference=next(differences, None),
    )


def _reachable(model: Model) -> tuple[Mask, bool]:
    """The states that the start leads to, and whether draws beyond a cut tail lead to no others.

    This compiles every step, and so finds any fault in them.
    """
    if not model.depends_on_time:
        reached = reachable_states(model)
        return reached, model.far_draws_keep(reached, reached)
    reached, is_sure = model.start != 0, True
    for time, present in enumerate(present_states(model)):
        reached = reached | present
        is_sure &= not time or model.at_step(time - 1).far_draws_keep(present, present)
    return np.asarray(reached), is_sure or bool(reached.all())


def _at_any_step(model: Model, names: Sequence[str], reachable: Mask) -> Iterator[Difference]:
    if not model.depends_on_time:
        yield from _differences(model, names, reachable)
        return
    for time, present in enumerate(present_states(model)):
        for found in _differences(model.at_step(time), names, present):
            yield found._replace(reason=f"{found.reason} at time {time}")


def _warnings(model: Model, reachable: Mask | None) -> Iterator[str]:
    if reachable is not None and len(lost := np.flatnonzero(~reachable)):
        names = ", ".join(model.states.labels(lost[:5])) + (", ..." if len(lost) > 5 else "")
        yield f"{len(lost):,} of the states cannot be reached from the start: {names}"
    yield from (warning.message for warning in model.source.warnings)


def _look_alike(model: Model, names: Sequence[str]) -> Indices:
    """A number that states share if they agree on these variables."""
    known = {variable.name: variable for variable in model.states.variables}
    variables = []
    for name in names:
        elements = [variable for key, variable in known.items() if key.startswith(f"{name}[")]
        if not (elements or name in known):
            listed = f"the variables are {listing(list(known))}" if known else "it has no variables"
            hint = did_you_mean(name, known, listed)
            raise MdpError(f"the model has no variable {name}", hint=hint)
        variables += elements or [known[name]]
    return group_numbers(model.states, variables)


def _differences(model: Model, names: Sequence[str], reachable: Mask) -> Iterator[Difference]:
    """Compare each reachable state with the first that looks like it."""
    block, states = _look_alike(model, names), np.flatnonzero(reachable)
    _, first, inverse = np.unique(block[states], return_index=True, return_inverse=True)
    twins, counts = states[first][inverse], np.diff(model.first_choice)

    def found(state: int, choice: int | None, reason: str) -> Difference:
        twin = twins[np.searchsorted(states, state)]
        action = None if choice is None else model.action(choice)
        return Difference(model.states[int(twin)], model.states[int(state)], action, reason)

    # Pair off the choices of the two, in the order of their actions.
    ordered, even = np.lexsort((model.action_of, model.state_of)), counts[states] == counts[twins]
    own, other = (
        ordered[runs(model.first_choice[each[even]], counts[each[even]])]
        for each in (states, twins)
    )
    unmatched = np.append(
        states[~even], model.state_of[own[model.action_of[own] != model.action_of[other]]]
    )
    for state in unmatched[:1]:
        pair = (state, twins[np.searchsorted(states, state)])
        offered = [{model.action_of[c]: c for c in model.choices(each)} for each in pair]
        only = min(offered[0].keys() ^ offered[1].keys())
        yield found(state, (offered[0] | offered[1])[only], "only one of them has this action")
    subject = ",".join(names)
    tests = {f"the next {subject} differs": _laws_differ(model, block, own, other)}
    payoffs = {model.reward_word: model.reward} | dict(model.measures)
    if timing := model.timing:
        flows = {model.reward_word: timing.flow, **timing.measure_flows}
        times = {"rate": timing.rate, "duration": timing.duration}
        times |= {f"flow of {name}": flow for name, flow in flows.items()}
        payoffs |= {name: Payoff(*each) for name, each in times.items()}
    for name, (mean, error) in payoffs.items():
        slack = error[own] + error[other] + 2 * EPSILON * abs(mean[own])
        tests[f"the mean {name} differs"] = abs(mean[own] - mean[other]) > slack
    for reason, differs in tests.items():
        for choice in own[differs][:1]:
            yield found(model.state_of[choice], choice, reason)
    ends = model.terminal_values + model.final_values
    for state in states[ends[states] != ends[twins]][:1]:
        yield found(state, None, "their values at the end differ")


def _laws_differ(model: Model, block: Indices, own: Indices, other: Indices) -> Mask:
    rows = model.transitions.listed
    seen = Rows.from_entries(owners(rows.indptr), block[rows.indices], rows.probability, len(rows))
    pairs, pair_of = np.unique(
        model.row_of[own].astype(np.int64) << 32 | model.row_of[other], return_inverse=True
    )
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    differs = seen.lengths[first] != seen.lengths[second]
    even = np.flatnonzero(~differs)
    one, two = seen.take(first[even]), seen.take(second[even])
    slack = 2 * (model.probability_error + EPSILON * rows.terms) * one.probability
    slack += 2 * model.cut_mass
    unequal = (one.indices != two.indices) | (abs(one.probability - two.probability) > slack)
    differs[even[owners(one.indptr)[unequal]]] = True
    return np.asarray(differs[pair_of])
