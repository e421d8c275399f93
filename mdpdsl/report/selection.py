"""The states to show: those that meet `--where`."""

import numpy as np

from mdpdsl.model.arithmetic import Indices, Mask
from mdpdsl.model.model import Model
from mdpdsl.report.document import Block, Options, paragraph
from mdpdsl.runtime.errors import MdpError


def is_chosen(model: Model, where: str | None) -> Mask:
    """Marks the states that meet the condition, or all states if there is none."""
    if where is None:
        return np.ones(len(model.states), bool)
    from mdpdsl.compiler.additions import states_where

    chosen = states_where(model, where)
    if not chosen.any():
        raise MdpError(f"no state meets `{where[:200]}`")
    return chosen


def chosen_states(model: Model, options: Options) -> Indices:
    return np.flatnonzero(is_chosen(model, options.where))


def where_note(options: Options) -> list[Block]:
    return [paragraph(f"Only the states where {options.where} are shown.")] if options.where else []
