"""Make some of a model's parameters symbols."""

from collections.abc import Iterable
from fractions import Fraction

from mdpdsl.compiler import parameter_named
from mdpdsl.model.arithmetic import Arithmetic, rational
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.runtime.errors import MdpError, NotExact
from mdpdsl.runtime.options import Option, command
from mdpdsl.symbolic.ratios import symbols_named

MAX_STATES = 5_000
MAX_CHOICES = 100_000
"""Under a horizon, those of all steps together."""
LONGEST_HORIZON = 200


def symbol_names(model: Model, symbols: str | Iterable[object] | None) -> list[str]:
    """The parameters meant. By default it is the discount, of which `average` has none."""
    if symbols is None:
        return [] if model.criterion.is_average else [*filter(None, model.named_discount[:1])]
    if not isinstance(symbols, Iterable):
        symbols = [symbols]
    names = symbols.split(",") if isinstance(symbols, str) else map(str, symbols)
    known = [*model.parameters, model.source.discount_name]
    return list(dict.fromkeys(parameter_named(name, known) for name in names if name.strip()))


def with_symbols(model: Model, names: list[str]) -> Model:
    is_open = isinstance(model, OpenModel)
    if not is_open:
        _check_size(model)
    known = [*model.parameters, model.source.discount_name]
    params = {parameter_named(name, known): value for name, value in model.settings.params.items()}
    for name in names:
        if isinstance(model.parameters.get(name), tuple | range | str):
            raise model.error(
                f"{name} is not a single number, so it cannot be a symbol",
                hint="give an entry a param of its own, and use that",
            )
    symbols = dict(zip(names, symbols_named(names) if names else [], strict=True))
    discount = model.settings.discount
    if discount is not None or not (is_open or model.criterion.is_average):
        discount = symbols.pop(model.source.discount_name, discount)
    try:
        built = model.rebuilt(
            params=params | symbols, discount=discount, arithmetic=Arithmetic.EXACT
        )
    except NotExact as error:
        error.hint = f"get numbers with {command('sweep')}, or write the numbers as fractions"
        raise
    _check_size(built)
    return built


def declared_point(model: Model, names: list[str]) -> dict[str, Fraction]:
    """The values that the model gives its symbols."""
    try:
        exact = model.exact()
        values = {model.source.discount_name: exact.criterion.discount, **exact.parameters}
    except MdpError as error:
        if isinstance(model, OpenModel):
            error.hint = (
                "with several symbols, the policy is the one that is optimal at their declared "
                f"values: give each a value with {Option.SET}, or name a {Option.POLICY}"
            )
        raise
    return {name: Fraction(values[name]) for name in names}


def declared_value(model: Model, name: str) -> Fraction | None:
    if isinstance(model, OpenModel):
        return None
    is_discount = name == model.source.discount_name and name not in model.parameters
    value = model.criterion.discount if is_discount else model.parameters.get(name)
    return None if value is None else rational(value)


def _check_size(model: Model) -> None:
    horizon = model.criterion.horizon
    for size, most, what in (
        (len(model.states), MAX_STATES, "states"),
        (horizon, LONGEST_HORIZON, "steps"),
        (len(model.action_of) * max(1, horizon), MAX_CHOICES, "choices to weigh"),
    ):
        if size > most:
            raise model.error(
                f"this model has {size:,} {what}; the limit for a formula is {most:,}",
                hint=f"shrink the model with {Option.SET}, or get numbers with {command('sweep')}",
            )
    model.require_no_hidden_values()
