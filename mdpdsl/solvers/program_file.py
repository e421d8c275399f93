"""A model's linear program as an `.lp` or `.mps` file, in the forms that all solvers read alike."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mdpdsl.model.arithmetic import Array, Doubles, Objects, objects
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.transitions import owners, reduce_segments
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import solve
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.criteria.program_data import ProgramData, program_data
from mdpdsl.solvers.numerics.problem import STOP, Problem
from mdpdsl.solvers.numerics.tuning import SIX_DIGITS
from mdpdsl.solvers.results import Solution

MAX_ENTRIES = 50_000_000
SMALLEST, LARGEST = 1e-9, 1e15
"""As it reads a file, HiGHS drops a coefficient this small, and refuses one this large."""
SMALL = 1e-6
"""Once units have to change, so do those of all that is smaller than this."""
LONGEST_NAME, TERMS_IN_A_LINE = 100, 4
"""CBC takes no longer name, and some readers take no line beyond 510 characters."""


class Program(NamedTuple):
    """Over x ≥ 0. Row 0 is the objective, which is minimised. `kinds` has MPS's N, E, L or G."""

    matrix: Any
    kinds: Objects
    totals: Doubles
    units: Doubles
    """The occupancy that 1 of each variable stands for."""


def program_file(model: Model, ending: str) -> tuple[bytes, list[str]]:
    """The program over occupancies, from the model's start, as `lp` or `mps`. Also gives notes."""
    require_solvable(model)
    model = untimed(model.in_doubles())
    data = program_data(model, model.start)
    if (entries := data.problem.rows.entries(data.problem.row_of)) > MAX_ENTRIES:
        raise MdpError(f"the program has {entries:,} entries, and the limit is {MAX_ENTRIES:,}")
    program, notes = _program(model, data), list[str]()
    if (abs(program.matrix.data) <= SMALLEST).any():
        program, notes = _without_small_coefficients(model, data, program)
    if abs(program.matrix.data).max(initial=0) >= LARGEST:
        raise MdpError(f"solvers take no amount beyond {LARGEST:g}", hint="use larger units")
    if ending == "mps" and not model.minimise:
        notes.append("MPS files are minimised, so the rewards and the optimum are negated")
    (rows, columns), units = _names(model, data), program.units
    comments = notes + [
        f"{columns[k]} is in units of 2^{np.log2(units[k]):.0f}" for k in np.flatnonzero(units != 1)
    ]
    if ending == "lp":
        return _lp(program, rows, columns, comments, model.minimise).encode(), notes
    return _mps(program, rows, columns, comments).encode(), notes


def _program(model: Model, data: ProgramData, least: float = 0) -> Program:
    problem = data.problem
    leaves = sparse.eye_array(len(problem), format="csc")[:, problem.state_of]
    inflow, outflow = _flows(problem, least)
    balance = leaves @ sparse.diags_array(outflow) - inflow
    # A reward within its rounding error of 0 is what is left of terms that cancel.
    costs = np.where(abs(problem.reward) > problem.reward_error, -problem.reward, 0)
    blocks, totals = [[sparse.csr_array(costs[None])], [balance]], [np.zeros(1), data.weights]
    blocks += [[sparse.csr_array(data.measures[each.measure][None])] for each in model.constraints]
    if model.criterion.is_average:
        # The occupancy x circulates, and a transient flow y carries the start to it.
        blocks = [[block, None] for (block,) in blocks]
        blocks.insert(2, [leaves, balance])
        totals.insert(1, np.zeros(len(problem)))
    limits = ["L" if each.relation == "<=" else "G" for each in model.constraints]
    kinds = objects(["N", *["E"] * sum(map(len, totals[1:])), *limits])
    totals.append(np.array([float(each.bound) for each in model.constraints]))
    matrix = _above(sparse.block_array(blocks, format="csr"), 0)
    return Program(matrix, kinds, np.hstack(totals), np.ones(matrix.shape[1]))


def _flows(problem: Problem, least: float) -> tuple[Any, Doubles]:
    """Of each choice, into each other state and out of its own. One up to `least` stays put."""
    flows = problem.discount * problem.rows.take(problem.row_of).listed.matrix(len(problem)).T
    flows.data[flows.indices == problem.state_of[owners(flows.indptr)]] = 0
    inflow = _above(flows, least)
    # A sum keeps the digits that 1 − γ P(s | s, a) would lose.
    return inflow, np.where(problem.stops, 1, problem.one_minus_discount + inflow.sum(axis=0))


def _above(matrix: Any, least: float) -> Any:
    """Only the entries of more than this size."""
    kept = matrix.copy()
    kept.data[abs(kept.data) <= least] = 0
    kept.eliminate_zeros()
    return kept


def _without_small_coefficients(
    model: Model, data: ProgramData, whole: Program
) -> tuple[Program, list[str]]:
    """Leave them out, after a change of units if the optimum needs it."""
    best = solve(model)
    optimum = -model.sign * best.start_value
    tolerance = SIX_DIGITS * Bounded.exactly(best.scale).mean(model.start).value
    pruned = whole._replace(matrix=_above(_program(model, data, SMALLEST).matrix, SMALLEST))
    left_out = (
        f"coefficients under {SMALLEST:g} are left out "
        f"({whole.matrix.nnz - pruned.matrix.nnz:,} here), "
        "and the optimum is the same to six digits"
    )
    if (
        _largest_effect(best, whole.matrix - pruned.matrix) <= tolerance
        or abs(_optimum(pruned) - optimum) <= tolerance
    ):
        return pruned, [left_out]
    scaled = _scaled(whole, _rarity(model, data))
    if abs(_optimum(scaled) - optimum) <= tolerance:
        return scaled, [
            f"rows and variables are scaled by powers of 2, to keep coefficients over {SMALLEST:g}"
        ]
    # The miss may be due to the solver's tolerance, and not to what is left out.
    if abs(_optimum(pruned, 1e-10) - optimum) <= tolerance:
        return pruned, [left_out]
    raise model.error(
        f"the optimum rests on coefficients under {SMALLEST:g}, which other solvers take for 0",
        hint="use `solve`, or units in which the model's probabilities and amounts are larger",
    )


def _largest_effect(best: Solution, change: Any) -> float:
    """How far a change can move the optimum: its effect on one backup, over all the steps."""
    model, criterion = best.model, best.model.criterion
    if model.constraints or criterion.is_total:
        return np.inf
    if best.bias is not None:
        if np.ptp(best.values) > 2 * best.error_bound:
            return np.inf
        values, steps = best.bias, 1.0
    elif best.backwards:
        later = [model.values_at_the_end, *(step.values for step in best.backwards())]
        values, steps = np.concatenate(later[::-1]), len(later)
    else:
        values, steps = best.values, float(1 / (1 - criterion.discount))
    effects = change[: 1 + len(values)].T @ np.append(1, model.sign * values)
    return float(steps * abs(effects[: len(effects) // (1 + criterion.is_average)]).max())


def _scaled(program: Program, rarity: Doubles) -> Program:
    """Count the steps of a long stay in large units, and those of a rare state in small ones."""
    units = _factors(program.matrix[1:].T)
    units[: len(rarity)] *= rarity
    matrix = program.matrix @ sparse.diags_array(units)
    factors = np.append(1, _factors(matrix[1:]))
    matrix = _above(sparse.diags_array(factors) @ matrix, SMALLEST)
    return Program(matrix, program.kinds, factors * program.totals, units)


def _rarity(model: Model, data: ProgramData) -> Doubles:
    """For each choice, the product of the small flows on the likeliest way to its state."""
    from scipy.sparse import csgraph

    problem = data.problem
    inflow, outflow = _flows(problem, 0)
    (target, choice), flow = inflow.tocoo().coords, inflow.tocoo().data
    # A long stay makes up for a small flow: in the long run the stay after it, or else before it.
    after = reduce_segments(np.minimum, outflow, problem.first)[target]
    share = flow / np.maximum(after if model.criterion.is_average else outflow[choice], flow)
    # With a node for each state and each choice, the likeliest way is a shortest path.
    halvings = np.where(share < SMALL, -np.round(np.log2(share)), 0)
    choices = len(problem) + np.arange(len(outflow))
    edges = np.append(problem.state_of, choices[choice]), np.append(choices, target)
    graph = sparse.csr_matrix((np.pad(halvings, (len(choices), 0)), edges), [choices[-1] + 1] * 2)
    lengths = csgraph.dijkstra(graph, indices=np.flatnonzero(data.weights), min_only=True)[choices]
    return np.asarray(2 ** -np.nan_to_num(lengths, posinf=0).clip(max=500))


def _factors(matrix: Any) -> Doubles:
    """For each row, the power of 2 that takes its largest entry near to 1, if all are small."""
    largest = abs(matrix).max(axis=1).toarray().ravel()
    return 2 ** -np.round(np.log2(np.where((largest > 0) & (largest < SMALL), largest, 1)))


def _optimum(program: Program, tolerance: float = 1e-7) -> float:
    """What HiGHS finds, or NaN. The default tolerance is its own."""
    from scipy.optimize import linprog

    progress.report("checking the program with HiGHS")
    matrix, kinds, totals, _ = program
    signs = np.where(kinds == "G", -1.0, 1.0)
    matrix, totals = sparse.diags_array(signs) @ matrix, signs * totals
    at_most, equal = (kinds == "L") | (kinds == "G"), kinds == "E"
    rows = matrix[at_most], totals[at_most], matrix[equal], totals[equal]
    options = {f"{side}_feasibility_tolerance": tolerance for side in ("primal", "dual")}
    found = linprog(matrix[:1].toarray()[0], *rows, options=options)
    return float(found.fun) if found.success else np.nan


def _names(model: Model, data: ProgramData) -> tuple[Objects, Objects]:
    """Of the rows and the columns. Each starts with its number, so that no two are alike."""
    problem, labels = data.problem, _plain(list(model.states))
    if model.criterion.has_horizon:
        steps = range(model.criterion.horizon + 1)
        labels = np.concatenate([f"time_{time}_" + labels for time in steps])
    actions = np.full(len(problem.reward), "stop", object)
    taken = [_plain(list(step.actions))[step.action_of] for step in model.steps()]
    actions[data.origin != STOP] = np.concatenate(taken)
    pairs = labels[problem.state_of] + "_" + actions
    rows, columns = ["obj", *_numbered("s", labels)], _numbered("x", pairs)
    if model.criterion.is_average:
        rows, columns = rows + _numbered("t", labels), columns + _numbered("y", pairs)
    if model.constraints:
        rows += _numbered("c", _plain([each.measure for each in model.constraints]))
    return objects(rows), objects(columns)


def _numbered(letter: str, names: Objects) -> list[str]:
    return [f"{letter}{number}_{name}"[:LONGEST_NAME] for number, name in enumerate(names.tolist())]


def _plain(names: list[str]) -> Objects:
    """Both formats take ASCII letters, digits and underscores, up to a length."""
    text = re.sub(r"-(?=\d)", "m", "\0".join(name.replace("\0", "")[:80] for name in names))
    return objects(name.strip("_") for name in re.sub(r"[^0-9A-Za-z\0]+", "_", text).split("\0"))


def _lp(
    program: Program, rows: Objects, columns: Objects, comments: list[str], minimise: bool
) -> str:
    matrix = _filled(program.matrix).tocsr()
    if not minimise:
        matrix.data[: matrix.indptr[1]] *= -1
    places = np.arange(matrix.nnz) - matrix.indptr[:-1].repeat(np.diff(matrix.indptr))
    before = objects([" ", "\n   "])[(places % TERMS_IN_A_LINE == 0).astype(int)]
    before[matrix.indptr[:-1]] = " " + rows + ": "
    relations = {"N": "", "E": " = ", "L": " <= ", "G": " >= "}
    after = np.full(matrix.nnz, "", object)
    ends = objects(map(relations.get, program.kinds)) + _numbers(program.totals, "{}\n")
    after[matrix.indptr[1:] - 1] = ends
    after[matrix.indptr[1] - 1] = "\nsubject to\n"
    terms = _joined(before, _numbers(matrix.data, "{:+} "), columns[matrix.indices], after)
    head = "".join(f"\\ {each}\n" for each in comments)
    return f"{head}{'minimize' if minimise else 'maximize'}\n{terms}end\n"


def _mps(program: Program, rows: Objects, columns: Objects, comments: list[str]) -> str:
    """The word FREE tells CBC that the fields have no fixed widths."""
    matrix, given = _filled(program.matrix).tocsc().tocoo(), np.flatnonzero(program.totals)
    entries = (" " + columns + " ")[matrix.col], rows[matrix.row], _numbers(matrix.data, " {}\n")
    head = "".join(f"* {each}\n" for each in comments)
    kinds = _joined(" " + program.kinds + " ", rows + "\n")
    totals = _joined(" rhs " + rows[given], _numbers(program.totals[given], " {}\n"))
    return f"{head}NAME mdp FREE\nROWS\n{kinds}COLUMNS\n{_joined(*entries)}RHS\n{totals}ENDATA\n"


def _filled(matrix: Any) -> Any:
    """With a 0 in each empty row and column, since GLPK refuses a row that has no term."""
    entries = matrix.tocoo()
    rows = np.flatnonzero(np.bincount(entries.row, minlength=matrix.shape[0]) == 0)
    columns = np.flatnonzero(np.bincount(entries.col, minlength=matrix.shape[1]) == 0)
    places = np.hstack([entries.coords, [rows, 0 * rows], [0 * columns, columns]])
    data = np.pad(entries.data, (0, len(rows) + len(columns)))
    return sparse.coo_array((data, tuple(places)), matrix.shape)


def _numbers(numbers: Doubles, form: str) -> Objects:
    """Each distinct number is written once, with all its digits."""
    distinct = np.unique(numbers)
    plain = (int(each) if each.is_integer() else each for each in distinct.tolist())
    return objects(map(form.format, plain))[np.searchsorted(distinct, numbers)]


def _joined(*columns: Array) -> str:
    return "".join(np.column_stack(columns).ravel().tolist())
