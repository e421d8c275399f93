"""The numbers that steer the solvers, each with its reason.

All but the first decide only how long the work takes, and when it gives up: a bound is proven
whatever they are. None is a time, so the same call always gives the same answer. The few that
compiled loops read stand beside those loops, because Numba's cache watches only their own file.
"""

from mdpdsl.model.arithmetic import EPSILON
from mdpdsl.solvers.numerics.budget import SECOND

SPARE = 256 * EPSILON  # Room for the rounding in a vector of bounds, as a share of it.

# Accuracy, as a share of each state's scale.
AIM = 1e-9  # Leaves room to print six digits of differences, such as advantages.
SIX_DIGITS = 1e-7  # Enough for all that is printed. Short of it, fractions are tried.
TWO_DIGITS = 5e-3  # By default, an answer with fewer digits is refused.
NARROW, WIDE = 1e-9, 1e-3  # A shadow price this sure needs no search; one this unsure is a range.

# Fractions that nobody asked for: where doubles fail, and where they only blur some digits.
MAX_TRANSITIONS, CHEAP_TRANSITIONS = 400_000, 30_000  # Larger models take seconds to build.
PATIENCE, WHEN_OPTIONAL = 4 * SECOND, 2 * SECOND  # As long as one cares to wait.
MAX_FILL = 16  # Past so many new entries for one state, FLINT's dense solver is faster.
LARGEST_CORE = 4000  # FLINT's time grows with the cube of the equations, or faster.
MAX_EXACT_WORK = 1e10  # Steps squared times entries, as fractions grow with each step.

# Linear systems. A dense solve needs no compiled code, which takes long to load.
FEW_STATES = 120  # Up to here, it is the fastest way of all.
DENSE_STATES, DENSE_ENTRIES = 500, 300_000  # Up to here, it takes milliseconds.
CELLS_BEFORE_FRACTIONS = 5_000_000  # So large a table is solved for an exact solve's first policy.
DENSE_CHOICES = 20_000  # With more, the backups alone repay compiling.
QUICK_ITERATIONS, PATIENT_ITERATIONS = 60, 500  # Krylov steps before factoring is weighed.
MAX_ITERATIONS = 20_000  # A chain that needs more Krylov steps will hardly converge.
RESTART, BASIS_ENTRIES = 40, 60_000_000  # GMRES keeps a vector for each step, so it starts anew.
SLOW_CYCLE = 0.01  # GMRES crawls if more of the residual is left when it starts anew.
LISTED_FOR_A_STATE = 500  # Then so many transitions are listed, to have a preconditioner.
CHEAP_LIST = 2_000_000  # So many are listed at once for `chain` and discount 1, for closer bounds.
ACCURACY = 4e-15  # Rounding hides a smaller residual.
MAX_REFINEMENTS = 40  # Each reaches some 14 digits further down, and doubles span 600.
WORTH_ELIMINATING = 20_000  # With fewer states, loading the compiled elimination costs more.
WORTH_ORDERING = 50_000  # So many states repay being sorted by their strong components.
MAX_UPDATES, MAX_ENTRIES = 4_000_000_000, 20_000_000  # Elimination's time and memory.
RARE = 1e4  # Over a cycle this long, totals cancel, so its reference state is moved.
LAZY_STEPS, MORE_LAZY_STEPS = 10, 300  # To guess a likely reference state; then once more.
SLOW = 1e9  # Past so many steps to a reference state, subtraction has lost too many digits.

# Sweeps. Past a limit, policy iteration finishes the work.
STEPS_TO_STOP = 1000  # At discount 1, a first guess at the error for each unit of residual.
MAX_SWEEPS, MAX_SWEEP_WORK = 300_000, 3e11  # Enough for a discount of 0.9999.
MAX_RELATIVE_SWEEPS, MAX_SOFT_SWEEPS = 100_000, 20_000  # These sweeps cost more.
PATIENT_ROUNDS = 30  # If modified policy iteration needs more, Krylov steps are faster.
SCALE_SWEEPS = 6  # A scale may be too low, so a few will do.
FITS_IN_CACHE, STREAMS_WELL = 200_000, 64  # Fewer entries, or longer rows, need no packing.
WORTH_SKIPPING = 100_000, 400  # With less work in all, or in a state, reading it all is faster.
WORTH_COMPILING = 300_000  # So large a problem will need Numba, so nothing is interpreted first.
SAMPLE = 200  # So many states show whether the numbering follows the model's shape.

# Policy iteration. In doubles it can wander among ties, so its rounds are limited.
MAX_ROUNDS, MAX_INEXACT_ROUNDS, MAX_NEWTON_STEPS = 60, 200, 200
WORTH_A_ROUGH_BOUND = 50_000  # With fewer states, a closer bound costs little more.
ROUGH_ROUNDS = 4  # If so many give no bound, an accurate solve is the quicker way.
STEPS_TO_SETTLE = (16, 256)  # After the first, or else the second, the likeliest state recurs.
SPARE_ROUNDS = 100  # Under `average`, beyond one round for each state.
NOISE = 256 * EPSILON  # Numbers that differ by less than this share of their terms are tied.
REDUCTION, TOO_LITTLE = 0.01, 0.3  # The residual that a rough evaluation aims at, and may leave.
REFINEMENTS, GAIN_REFINEMENTS = 2, 4  # Each tells apart choices that the last one left tied.

# Linear programs.
LARGEST_UNROLLED = 5_000_000  # Entries over all steps of a horizon, for the sake of memory.
MAX_COLUMNS = 1000  # The master program is solved in fractions, so it must stay small.
MAX_EXTRA_ACTIONS = 6  # Each doubles the policies that a basic solution mixes.
