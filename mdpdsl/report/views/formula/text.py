"""Closed forms for people: the formulas, where they break, and the policy of each piece."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise

from mdpdsl.model.arithmetic import Mask
from mdpdsl.model.model import Model
from mdpdsl.report.algebra import written
from mdpdsl.report.document import (
    LINE_WIDTH,
    Block,
    Cases,
    Cell,
    Equations,
    Heading,
    Line,
    Math,
    Options,
    Paragraph,
    TextTable,
    paragraph,
    rows_to_show,
    text_of,
)
from mdpdsl.report.grids import as_policy_grid, fits_grid
from mdpdsl.report.intervals import Axis, inequality, validity
from mdpdsl.report.notation import chained, equation, flowing, letter, of_choice, of_state, symbol
from mdpdsl.report.selection import chosen_states, is_chosen, where_note
from mdpdsl.report.views.formula.data import as_shown, has_bias
from mdpdsl.report.wording import action_cells, counted, separated, under, value_name, without_value
from mdpdsl.runtime.options import Option
from mdpdsl.symbolic.closed_form import Formula, joined
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.pieces import Piece
from mdpdsl.symbolic.process import Rule
from mdpdsl.symbolic.ratios import Exact

LONGEST_UNCUT = 600
SCREEN = 50
"""Lines."""
Quantity = tuple[Math, Callable[[Stage], Exact]]


def document(whole: Formula, options: Options) -> list[Block]:
    """In one symbol, it is how far the best policy holds that comes first."""
    result = as_shown(whole, options, "document")
    axis = Axis(result, options.whole) if len(result.symbols) == 1 else None
    if not (axis and result.is_optimum):
        return [*_closed_forms(whole, result, axis, options), *where_note(options)]
    is_cut = len(result.pieces) > 1 and not (options.whole or options.q)
    blocks = [*_holding(result, axis, options), *_breakpoints(result, axis, options)]
    details, lines = [], 0
    for block in _closed_forms(whole, result, axis, options):
        details.append(block)
        if (lines := lines + _lines(block)) > SCREEN and is_cut:
            cut = f"The formulas and each piece's policy are long: add {Option.ALL}."
            details = [paragraph(cut), *axis.exclusions()]
            break
    return [*blocks, *details, *where_note(options)]


def _lines(block: Block) -> int:
    """About how many it takes in a terminal."""
    match block:
        case Cases(_, rows) | Equations(rows):
            texts = [left.text + right.text for left, right in rows]
        case TextTable():
            return len(block.columns[0])
        case Paragraph(parts):
            texts = ["".join(map(text_of, parts))]
        case _:
            texts = [""]
    return sum(1 + len(text) // 100 for text in texts)


def _holding(result: Formula, axis: Axis, options: Options) -> Iterator[Block]:
    """The stretch over which the policy of the declared value stays the best."""
    if (value := result.declared) is None:
        return
    chosen = chosen_states(result.model, options).tolist()
    policies = result.merged(lambda piece: ([rule[s] for s in chosen] for rule in piece.rules))
    around = [piece for piece in policies.pieces if piece.holds_at(value)]
    now = chained(axis.symbol, "=", written(value))
    if len(around) == 1:
        stretch = axis.interval(around[0], in_decimals=True)
        yield paragraph("The best policy at ", now, " stays the best for ", stretch, ".")
    elif around:
        left, right = (axis.interval(piece, in_decimals=True) for piece in around[:2])
        yield paragraph(
            "Two policies meet at ", now, ". One is best for ", left, ", and one for ", right, "."
        )


def _closed_forms(
    whole: Formula, result: Formula, axis: Axis | None, options: Options
) -> Iterator[Block]:
    model = result.model
    first, chosen = result.pieces[0].stages[0], is_chosen(model, options.where)
    live = [state for state in first.live if chosen[state]]
    listed = [live[row] for row in rows_to_show(len(live), options)]
    value = letter("g" if model.criterion.is_average else "V", result.is_optimum)
    value = letter("π") if result.is_stationary else value
    values = [(of_state(value, model, state), partial(_value, state)) for state in listed]
    gains = ({piece.stages[0].values[state] for state in live} for piece in result.pieces)
    if has_bias(result) and len(live) > 2 and all(len(each) == 1 for each in gains):
        values, live = [(value, values[0][1])], listed
    yield _title(result, axis, options)
    yield from _formulas(result, axis, values, options)
    if len(listed) < len(live):
        yield paragraph(f"{len(live) - len(listed):,} more states are left out: add {Option.ALL}.")
    ended = [
        chained(of_state(value, model, state), "=", written(first.values[state]))
        for state in map(int, model.is_terminal.nonzero()[0])
        if state not in first.missing and chosen[state]
    ]
    if ended:
        yield paragraph("Terminal: ", *separated(ended, options), ".")
    yield from without_value(model, first.missing, options)
    yield from _remarks(whole, axis, chosen)
    if axis and not result.is_optimum:
        yield from _breakpoints(result, axis, options)
    if result.is_optimum or result.evaluated == "optimal":
        yield from [Heading("Policy"), *_policies(result, axis, options)]
    yield from _conditions(result, options)
    if options.q:
        narrowed = result.for_backups()
        for title, quantities in _backups(result, listed).items():
            yield from [Heading(title), *_formulas(narrowed, axis, quantities, options)]
        odd = {point for piece in result.pieces for point in piece.odd_backups}
        for point in sorted(odd):
            if axis and not any(piece.holds_at(point) for piece in narrowed.pieces):
                yield paragraph("At ", *axis.defined(point), " only the values hold.")


def _value(state: int, stage: Stage) -> Exact:
    return stage.values[state]


def subject(result: Formula) -> str:
    model, criterion = result.model, result.model.criterion
    noun = value_name(model, plural=True)
    noun = "expected costs" if noun == "costs" else noun
    words = f"Optimal {noun}" if result.is_optimum else noun.capitalize()
    if result.is_stationary:
        words = "The stationary distribution" + " of the optimum" * result.is_optimum
    words += under(result.evaluated)
    if criterion.has_horizon:
        words += f" with {counted(criterion.horizon, 'step')} left"
    return words


def _title(result: Formula, axis: Axis | None, options: Options) -> Block:
    bounds = [axis.interval(each) for each in joined(result.pieces)] if axis else validity(result)
    parts: list[Cell] = [subject(result)]
    if len(result.symbols) > 1:
        parts += [", in ", *separated([symbol(name) for name in result.symbols], options)]
    if bounds:
        parts += [", for ", *separated(bounds, options, " or " if axis else ", ")]
    return paragraph(*parts, ":")


def _formulas(
    result: Formula, axis: Axis | None, quantities: Sequence[Quantity], options: Options
) -> Iterator[Block]:
    """Short formulas are aligned together. A long one stands alone, so that pages can break."""
    short: list[Line] = []
    for name, of in quantities:
        cases = result.cases(of)
        if len({formula for formula, _ in cases}) == 1:
            cases = cases[:1]
        terms = [_cut(written(formula), options) for formula, _ in cases]
        if len(terms) == 1 and len(terms[0].text) <= LINE_WIDTH:
            short.append(equation(name, terms[0]))
            continue
        if short:
            yield Equations(short)
        short = []
        if axis and len(terms) > 1:
            pairs = zip(terms, cases, strict=True)
            yield Cases(name, [(t, axis.interval(piece)) for t, (_, piece) in pairs])
        else:
            yield Equations([equation(name, terms[0])])
    if short:
        yield Equations(short)


def _cut(term: Math, options: Options) -> Math:
    if options.whole or len(term.text) <= LONGEST_UNCUT:
        return term
    words = f"a formula of {len(term.text):,} characters"
    return Math(f"({words}: add {Option.ALL})", rf"\text{{({words})}}")


def _remarks(result: Formula, axis: Axis | None, chosen: Mask) -> Iterator[Block]:
    if axis:
        yield from axis.exclusions()
    model = result.model
    if model.constraints:
        yield paragraph("These formulas do not say whether the policy meets the constraints.")
    if not result.symbols and model.criterion.is_average:
        yield paragraph(f"The average has no discount: name parameters with {Option.SYMBOLS}.")
    runs = [piece.stages[0].long_run for piece in result.pieces]
    endless = [{s for each in run.classes for s in each if chosen[s]} for run in runs if run]
    if any(endless) and model.criterion.is_total:
        state = min(set.union(*endless))
        where = "" if all(state in each for each in endless) else " in some pieces"
        yield paragraph(f"From {model.states[state]}, the policy never ends{where}.")


def _breakpoints(result: Formula, axis: Axis, options: Options) -> Iterator[Block]:
    breakpoints = {a.high: (a, b) for a, b in pairwise(result.pieces) if a.high == b.low}
    excluded = [gap.low for gap in result.gaps if gap.low == gap.high]
    for point in axis.names:
        if point not in breakpoints and point not in excluded:
            yield paragraph("Here ", *axis.defined(point), ".")
    if breakpoints:
        yield Heading("Breakpoints")
    chosen = is_chosen(result.model, options.where)
    for point, (left, right) in breakpoints.items():
        changes = list(_changes(result.model, chosen, left, right)) or ["the formula changes"]
        yield paragraph("At ", *axis.defined(point), ", ", *separated(changes, options, "; "), ".")


def _changes(model: Model, chosen: Mask, left: Piece, right: Piece) -> Iterator[str]:
    for step, (before, after) in enumerate(zip(left.rules, right.rules, strict=True), 1):
        when = f" at step {step}" if model.criterion.has_horizon else ""
        for state, (old, new) in enumerate(zip(before, after, strict=True)):
            if old != new and chosen[state]:
                at = model.at_step(step - 1)
                first, second = (", ".join(map(at.action, taken)) for taken in (old, new))
                yield f"state {model.states[state]} switches from {first} to {second}{when}"


def _policies(result: Formula, axis: Axis | None, options: Options) -> Iterator[Block]:
    for piece in result.pieces:
        where: list[Cell] = ["For ", axis.interval(piece)] if axis else []
        if result.point:
            values = [chained(symbol(name), "=", written(x)) for name, x in result.point.items()]
            where = ["At ", *separated(values, options)]
        if result.evaluated or not where:
            where = ["At the declared values"]
        rules = enumerate(zip(result.model.steps(), piece.rules, strict=True), 1)
        for (model, rule), run in groupby(rules, lambda numbered: numbered[1]):
            first, *later = (step for step, _ in run)
            steps = f", steps {first} to {later[-1]}" if later else f", step {first}"
            when = steps if result.model.criterion.has_horizon else ""
            yield from policy_blocks(model, rule, [*where, f"{when}:"], options)


def policy_blocks(model: Model, rule: Rule, lead: list[Cell], options: Options) -> list[Block]:
    is_grid, chosen = fits_grid(model, options), is_chosen(model, options.where)
    cells = action_cells(model, [list(taken) for taken in rule], is_grid)
    if is_grid:
        return [paragraph(*lead), *as_policy_grid(model, cells)]
    deciding = [s for s in range(len(rule)) if chosen[s] and rule[s] and len(model.choices(s)) > 1]
    choices = [f"{cells[state]} in state {model.states[state]}" for state in deciding]
    return [paragraph(*lead, " ", *separated(choices or ["no choice to make"], options, "; "), ".")]


def _conditions(result: Formula, options: Options) -> Iterator[Block]:
    conditions, model = result.pieces[0].conditions, result.model
    claim = "It stays optimal" if result.is_optimum else "The formulas hold"
    if result.point and not conditions and result.is_optimum:
        yield paragraph(f"{claim} wherever the model is valid.")
    if conditions:
        yield paragraph(f"{claim} as long as:")
    rows = rows_to_show(len(conditions), options)
    for condition in (conditions[row] for row in rows):
        rival = condition.choice
        against = "so that no loop gains"
        if rival is not None:
            step = model.at_step(condition.time)
            state = step.states[int(step.state_of[rival])]
            against = f"against {step.action(rival)} in state {state}"
            if model.depends_on_time:
                against += f" at step {condition.time + 1}"
        yield paragraph("  ", flowing(inequality(condition)), f"   ({against})")
    if len(rows) < len(conditions):
        yield paragraph(f"{len(conditions) - len(rows):,} more are left out: add {Option.ALL}.")


def _backups(result: Formula, states: Sequence[int]) -> dict[str, list[Quantity]]:
    model = result.model
    first = result.pieces[0].stages[0]
    pairs = [(state, choice) for state in states for choice in first.valued_choices(state)]
    parts: dict[str, list[Quantity]] = {}
    if model.criterion.is_average:
        bias = letter("h")
        parts["Bias"] = [(of_state(bias, model, s), partial(_next_value, s)) for s in states]
    for title, name, of in (("Action values", "Q", Stage.q), ("Advantages", "A", Stage.advantage)):
        function = letter(name, result.is_optimum)
        parts[title] = [
            (of_choice(function, model, c), partial(of, state=s, choice=c)) for s, c in pairs
        ]
    return parts


def _next_value(state: int, stage: Stage) -> Exact:
    return stage.next_values[state]
