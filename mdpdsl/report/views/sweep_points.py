"""How the views and plots of a sweep write its points, and name its values."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from mdpdsl.analysis.sweep import Sweep
from mdpdsl.model.arithmetic import as_written, rational
from mdpdsl.report.document import Figure


def quantity(sweep: Sweep) -> str:
    if sweep.is_gain:
        unit = "unit of time" if sweep.is_timed else "step"
        return "gain" + f" (cost per {unit})" * sweep.minimise
    return "start cost" if sweep.minimise else "start value"


def is_number(value: Any) -> bool:
    return type(value) in (int, float, Fraction) and abs(value) < 1e300


def written(value: Any) -> str:
    """A parameter's value, as the caller would type it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        pairs = (f"{written(key)}: {written(entry)}" for key, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, bool):
        return str(value).lower()
    return Figure(as_written(rational(value))) if is_number(value) else str(value)


def setting(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={written(value)}" for name, value in parameters.items())


def json_values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(json_values, value))
    if isinstance(value, dict):
        return {str(key): json_values(entry) for key, entry in value.items()}
    if is_number(value):
        return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(value)
    return value if isinstance(value, bool) else str(value)
