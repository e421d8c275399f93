"""The words that the language gives a meaning, with how many arguments each takes."""

KEYWORDS = frozenset(
    {"reward", "cost", "measure", "if", "elif", "else", "end", "pass"}
    | {"and", "or", "not", "in", "true", "false", "for", "while"}
)
DECLARATIONS = (
    *("param", "def", "discount", "horizon", "average", "constraint", "policy", "reward", "cost"),
    *("states", "start", "terminal", "final", "var", "grid", "action", "arm"),
)
ANY_NUMBER = -1
FUNCTIONS = {
    **dict.fromkeys(["min", "max"], ANY_NUMBER),
    **dict.fromkeys(["abs", "floor", "ceil", "len", "sum", "sqrt", "exp", "log"], 1),
    "comb": 2,
}
GRID_FUNCTIONS = {
    **dict.fromkeys(["cell", "number", "find", "row", "col", "left_of", "right_of"], 1),
    **dict.fromkeys(["move", "place"], 2),
}
DISTRIBUTIONS = {"uniform": 1, "bernoulli": 1, "binomial": 2, "poisson": 1, "normal": 2, "beta": 2}
CONTINUOUS = ("normal", "beta")
UNNAMED_DISTRIBUTIONS = (
    "a distribution cannot be named: name its numbers, and write it out where it is drawn, "
    "as in `d ~ poisson(mean)` or `d ~ {i: p[i] for i in 0..2}`"
)
DISCOUNT_NAMES = ("gamma", "γ", "Gamma", "GAMMA", "discount_factor")
DIRECTIONS = ("up", "right", "down", "left")
GRID_NAMES = ("places", "directions", *DIRECTIONS)
BUILT_IN_POLICIES = ("uniform", "optimal")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "in", "not in")
