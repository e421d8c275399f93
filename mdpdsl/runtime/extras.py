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
        if (checkout / "pyproject.toml").exists():
            where = f"pip install -e {shlex.quote(f'{checkout}[{extra}]')}"
        else:
            where = f"pip install {shlex.quote(f'.[{extra}]')} in the checkout"
        raise MdpError(f"this needs {module.partition('.')[0]}: run {where}") from None
