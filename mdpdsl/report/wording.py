"""Words and phrases that several views share."""

from collections.abc import Collection, Iterator, Sequence

from mdpdsl.model.criterion import Criterion
from mdpdsl.model.model import Model
from mdpdsl.model.untimed import STOPPED, clock_of
from mdpdsl.report.document import Block, Cell, Options, paragraph
from mdpdsl.report.figures import bound_figure, figure
from mdpdsl.report.grids import arrows_for, as_arrows

MAX_LISTED = 30


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def under(policy: str | None, preposition: str = "under") -> str:
    """The phrase for a policy's name, with a space before it, or nothing if there is none."""
    name = "the given policy" if policy == "given" else f"the policy {policy}"
    return f" {preposition} {name}" if policy else ""


def value_name(model: Model, plural: bool = False) -> str:
    """What a solution gives for each state: its value, cost or gain."""
    is_a_cost = model.minimise and model.criterion.is_average
    return model.value_word + "s" * plural + f" (cost {per_unit(model)})" * is_a_cost


def per_unit(model: Model) -> str:
    """What a long-run average is taken over."""
    return "per unit of time" if model.timing or model.source.timed else "per step"


def reduction_note(model: Model) -> Iterator[Block]:
    """How a model with rates or durations was made one with steps, if it was."""
    if not (timed := model.source.timed) or timed.criterion.is_total:
        return
    if timed.criterion.is_average:
        clock = clock_of(timed)
        is_lent = (clock.own_share.values != 1).any()
        yield paragraph(
            "The model is uniformised: a step is a tick of a clock with the rate ",
            figure(clock.rate),
            f", and pays the {model.reward_word} per unit of time. The gains are the same.",
            " Steps that take no time borrow some from their neighbours." if is_lent else "",
        )
    else:
        yield paragraph(
            f"The model's {timed.criterion} is written as a chance of moving to {STOPPED}, "
            "which grows with the time that a step takes. The values are the same."
        )


def cost_or(model: Model, word: str) -> str:
    return "cost" if model.minimise else word


def separated(cells: Sequence[Cell], options: Options, between: str = ", ") -> list[Cell]:
    """Parts of a sentence, cut short where there are many."""
    shown = cells if options.whole else cells[:MAX_LISTED]
    parts = [part for cell in shown for part in (between, cell)][1:]
    return parts + ([f" and {len(cells) - len(shown):,} more"] if len(shown) < len(cells) else [])


def without_value(model: Model, states: Collection[int], options: Options) -> list[Block]:
    """A note on the states that have no value, if there are any."""
    names = separated([model.states[state] for state in sorted(states)], options)
    return [paragraph(f"No value, since {model.why_no_value}: ", *names, ".")] if names else []


def is_chain(model: Model) -> bool:
    """Whether no arrow names an action, so that there is none to show."""
    return list(model.actions) == ["step"]


def action_cells(model: Model, choices: Sequence[Sequence[int]], as_grid: bool) -> list[str]:
    """Some choices of each state by name, or on a grid as arrows."""
    names = [[model.action(choice) for choice in each] for each in choices]
    arrows = arrows_for(model) if as_grid else {}
    return [as_arrows(each, arrows) if as_grid else ", ".join(each) for each in names]


def cut_note(model: Model) -> str:
    """For where the transitions themselves are shown or written, if some are left out."""
    assert model.cut is not None and model.source.file is not None
    name, line = model.cut.distribution, model.source.file.line_of(model.cut.span)
    return (
        f"the far tail of {name} on line {line} is too long to list, "
        f"and has a probability of at most {bound_figure(model.cut.mass)}"
    )


def with_criterion(criterion: Criterion) -> str:
    return "for the long-run average" if criterion.is_average else f"with {criterion}"
