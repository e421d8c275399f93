"""A model's linear program as a file for other solvers, which HiGHS writes."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.criteria.program_data import ProgramData, program_data
from mdpdsl.solvers.numerics.problem import STOP

MAX_ENTRIES = 50_000_000
SMALLEST, LARGEST = 1e-12, 1e15
"""HiGHS drops a smaller coefficient, and refuses a larger one."""


def program_file(model: Model, ending: str) -> tuple[bytes, list[str]]:
    """The program over occupancies, from the model's start, as `lp` or `mps`. Also gives notes."""
    require_solvable(model)
    model = model.in_doubles()
    data = program_data(model, model.start)
    problem, count = data.problem, len(data.problem.reward)
    if (entries := problem.rows.entries(problem.row_of)) > MAX_ENTRIES:
        raise MdpError(f"the program has {entries:,} entries, and the limit is {MAX_ENTRIES:,}")
    states, choices = _names(model, data)
    leaves = sparse.csc_array((np.ones(count), problem.state_of, np.arange(count + 1)))
    balance = leaves - problem.discount * problem.rows.take(problem.row_of).matrix(len(problem)).T
    blocks, totals, rows, columns = [[balance]], data.weights, "s" + states, "x" + choices
    if model.criterion.is_average:
        # The occupancy x circulates, and a transient flow y carries the start to it.
        blocks = [[balance, None], [leaves, balance]]
        totals = np.append(np.zeros(len(problem)), totals)
        rows, columns = np.append(rows, "t" + states), np.append(columns, "y" + choices)
    lower, upper = [*totals.tolist()], [*totals.tolist()]
    for number, (measure, relation, bound, _) in enumerate(model.constraints):
        blocks.append(
            [sparse.csr_array(data.measures[measure][None]), *[None] * len(blocks[0][1:])]
        )
        lower.append(float(bound) if relation == ">=" else -np.inf)
        upper.append(float(bound) if relation == "<=" else np.inf)
        rows = np.append(rows, f"c{number}_{_plain([measure])[0]}")
    matrix = sparse.block_array(blocks, format="csc")
    sizes = abs(matrix.data)
    if max(sizes.max(initial=0), abs(problem.reward).max()) >= LARGEST:
        raise MdpError(f"HiGHS takes no amount beyond {LARGEST:g}", hint="use larger units")

    program: Any = highspy.HighsLp()
    program.num_row_, program.num_col_ = matrix.shape
    program.sense_ = highspy.ObjSense.kMinimize if model.minimise else highspy.ObjSense.kMaximize
    program.col_cost_ = np.pad(model.sign * problem.reward, (0, len(columns) - count))
    program.col_lower_, program.col_upper_ = np.zeros(len(columns)), np.full(len(columns), np.inf)
    program.row_lower_, program.row_upper_ = lower, upper
    program.row_names_, program.col_names_ = rows.tolist(), columns.tolist()
    program.a_matrix_.start_ = matrix.indptr.tolist()
    program.a_matrix_.index_ = matrix.indices.tolist()
    program.a_matrix_.value_ = matrix.data.tolist()
    dropped = np.count_nonzero((sizes > 0) & (sizes <= SMALLEST))
    notes = [f"HiGHS leaves out the coefficients below {SMALLEST:g}: {dropped:,} here"]
    return _written(program, ending), notes * bool(dropped)


def _names(model: Model, data: ProgramData) -> tuple[Array, Array]:
    """Of the states and the choices. Each starts with its number, so that no two are alike."""
    problem, labels = data.problem, _plain(list(model.states))
    if model.criterion.has_horizon:
        steps = range(model.criterion.horizon + 1)
        labels = np.concatenate([f"time_{time}_" + labels for time in steps])
    actions = np.full(len(problem.reward), "stop", object)
    taken = [_plain(list(step.actions))[step.action_of] for step in model.steps()]
    actions[data.origin != STOP] = np.concatenate(taken)
    pairs = map("{}_{}_{}".format, range(len(actions)), labels[problem.state_of], actions)
    return objects(map("{}_{}".format, range(len(labels)), labels)), objects(pairs)


def _plain(names: list[str]) -> Array:
    """Both formats take ASCII letters, digits and underscores, up to a length."""
    text = re.sub(r"-(?=\d)", "m", "\0".join(name.replace("\0", "")[:80] for name in names))
    return objects(name.strip("_") for name in re.sub(r"[^0-9A-Za-z\0]+", "_", text).split("\0"))


def _written(program: Any, ending: str) -> bytes:
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", SMALLEST)
    with TemporaryDirectory() as folder:
        draft = Path(folder, f"program.{ending}")
        if highspy.HighsStatus.kError in (highs.passModel(program), highs.writeModel(str(draft))):
            raise MdpError("HiGHS could not write the program")
        content = draft.read_bytes()
    # HiGHS does not notice a full disk.
    if not content.rstrip().endswith((b"\nend", b"\nENDATA")):
        raise MdpError(f"HiGHS could not write the whole program in {Path(folder).parent}")
    return content
