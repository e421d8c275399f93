"""Say which constraint cannot be met, and how close a policy can come."""

from decimal import Context
from fractions import Fraction

from mdpdsl.model.arithmetic import Number, magnitude
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.criteria.constrained.column_generation import HUGE, ColumnGenerator, Master
from mdpdsl.solvers.criteria.stationary import Unbounded


def infeasible(generator: ColumnGenerator) -> MdpError:
    """Name a constraint that fails alone, or else the first that fails with those above it."""
    model, count = generator.model, len(generator.model.constraints)
    trials = [(k, range(0)) for k in range(count)] + [(k, range(k)) for k in range(1, count)]
    for k, others in trials:
        constraint, way = model.constraints[k], generator.directions[k]
        try:
            closest = generator.best(Master(-way * generator.only(generator.places[k]), others))
        except Unbounded:
            continue
        if closest.is_feasible and closest.upper_bound < -way * constraint.bound:
            together = " and ".join(str(model.constraints[other]) for other in others)
            error = magnitude(closest.upper_bound - closest.value)
            return model.error(
                f"no policy meets {constraint}{f' together with {together}' if others else ''}: "
                f"the {'least' if way > 0 else 'most'} {constraint.measure} that can be reached is "
                f"{_apart_from(constraint.bound, -way * closest.value, error)}",
                constraint.span,
            )
    return model.error("no policy meets all of the constraints", model.constraints[-1].span)


def _apart_from(bound: Number, number: Number, error: Number) -> str:
    """Eight digits, or more to tell the number from the bound, or fewer if they are not sure."""
    if magnitude(number) > HUGE:
        return "inf" if number > 0 else "-inf"

    def rounded(x: Number, digits: int) -> str:
        context, x = Context(prec=digits), Fraction(x)
        near = context.divide(x.numerator, x.denominator).normalize(context)
        return f"{near:f}" if -5 < near.adjusted() < 15 else f"{near:e}"

    wanted = next((n for n in range(8, 40) if rounded(number, n) != rounded(bound, n)), 40)
    sure = (
        n for n in range(wanted, 0, -1) if rounded(number - error, n) == rounded(number + error, n)
    )
    digits = next(sure, 0)
    return rounded(number, digits) if digits else f"{float(number):.1g} ± {2 * float(error):.1g}"
