"""Names and phrases that the formula, the worked solution and the trace share."""

from collections.abc import Collection, Sequence

from mdpdsl.model.model import Model
from mdpdsl.report.document import Block, Cell, Math, Options, paragraph
from mdpdsl.report.grids import arrows_for, as_arrows
from mdpdsl.report.notation import Term, applied, label

NOTHING = Math("", "")
MAX_LISTED = 30


def letter(name: str, is_optimum: bool = False) -> Term:
    return Term(f"{name}*", f"{label(name)}^*") if is_optimum else Term(name, label(name))


def of_state(function: Term, model: Model, state: int) -> Term:
    return applied(function, model.states[state])


def of_choice(function: Term, model: Model, choice: int) -> Term:
    return applied(function, model.states[int(model.state_of[choice])], model.action(choice))


def under(policy: str | None) -> str:
    if policy is None:
        return ""
    return " under the given policy" if policy == "given" else f" under the policy {policy}"


def separated(cells: Sequence[Cell], options: Options, between: str = ", ") -> list[Cell]:
    """Parts of a sentence, cut short where there are many."""
    shown = cells if options.whole else cells[:MAX_LISTED]
    parts = [part for cell in shown for part in (between, cell)][1:]
    return parts + [f" and {len(cells) - len(shown):,} more"] * (len(shown) < len(cells))


def without_value(model: Model, states: Collection[int], options: Options) -> list[Block]:
    """A note on the states that have no value, if there are any."""
    names = separated([model.states[state] for state in sorted(states)], options)
    return [paragraph(f"No value, since {model.why_no_value}: ", *names, ".")] * bool(names)


def has_choices(model: Model) -> bool:
    return len(model.action_of) > int((~model.is_terminal).sum())


def action_cells(model: Model, choices: Sequence[Sequence[int]], as_grid: bool) -> list[str]:
    """Some choices of each state by name, or on a grid as arrows."""
    names = [[model.action(choice) for choice in each] for each in choices]
    arrows = arrows_for(model) if as_grid else {}
    return [as_arrows(each, arrows) if as_grid else ", ".join(each) for each in names]
