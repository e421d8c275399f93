"""Libraries that only some features need."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import Any

from mdpdsl.runtime.errors import MdpError


def require(module: str, extra: str) -> Any:
    """Import a module, or say in one line how to install the extra that brings it."""
    try:
        return import_module(module)
    except ImportError:
        checkout = Path(__file__).parents[2]
        is_checkout = (checkout / "pyproject.toml").exists()
        target = shlex.quote(f"{checkout if is_checkout else '.'}[{extra}]")
        where = (
            f"pip install -e {target}" if is_checkout else f"pip install {target} in the checkout"
        )
        raise MdpError(f"this needs {module.partition('.')[0]}: run {where}") from None
