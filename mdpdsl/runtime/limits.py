"""Sizes past which a model is refused. docs/limits.md gives the way round each."""

FILE_BYTES = 200_000_000
NESTING = 100
OPERATIONS = 50_000
NUMBER_BITS = 10_000
LARGEST_REWARD = 1e100
TABLE_ENTRIES = 5_000_000
VARIABLE_VALUES = 10**18
COMBINATIONS = 200_000_000
STATES = 20_000_000
REACHABLE_STATES = 5_000_000
SEARCH = 2_000_000_000
"""The work of finding them, in the units of compiler/reachable.py."""
OPEN_ENDED_SEARCH = 80_000_000
OPEN_ENDED_RANGE = 500_000
"""The search stops at the smaller limit if a variable with a range this long is still growing."""
ACTION_LABELS = 2_000_000
CHOICES = 100_000_000
TRANSITIONS = 250_000_000
EXACT_TRANSITIONS = 5_000_000
ROWS_AT_ONCE = 20_000_000
OUTCOMES_OF_A_DRAW = 1_000_000
HORIZON = 1_000_000
REPORTED_STEPS = 50_000_000
