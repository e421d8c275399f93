"""The words that the language gives a meaning, with how many arguments each takes."""

KEYWORDS = frozenset(
    {"reward", "cost", "measure", "if", "elif", "else", "end", "pass"}
    | {"and", "or", "not", "in", "true", "false", "for", "while"}
)
DECLARATIONS = (
    *("param", "def", "discount", "horizon", "average", "constraint", "policy", "reward", "cost"),
    *("states", "start", "terminal", "final", "var", "grid", "action", "arm", "features"),
)
ANY_NUMBER = -1
FUNCTIONS = {
    **dict.fromkeys(["min", "max", "column"], ANY_NUMBER),
    **dict.fromkeys(["abs", "floor", "ceil", "len", "sum", "sqrt", "exp", "log"], 1),
    **dict.fromkeys(["round", "erf", "prod", "any", "all", "reversed", "matrix"], 1),
    "comb": 2,
    "linspace": 3,
}
REDUCTIONS = ("sum", "min", "max", "prod", "any", "all")
GRID_FUNCTIONS = {
    **dict.fromkeys(["cell", "number", "find", "row", "col", "left_of", "right_of"], 1),
    **dict.fromkeys(["move", "place"], 2),
}
BASIC_DISTRIBUTIONS = {
    **dict.fromkeys(["uniform", "bernoulli", "poisson"], 1),
    **dict.fromkeys(["binomial", "normal", "beta"], 2),
}
"""Right after a ~, these are the built-in ones even where a `def` has the same name."""
DISTRIBUTIONS = BASIC_DISTRIBUTIONS | {
    **dict.fromkeys(["weights", "geometric", "exponential", "dirichlet"], 1),
    **dict.fromkeys(["negative_binomial", "multinomial", "rounded", "gamma", "lognormal"], 2),
    "interpolated": 2,
    "hypergeometric": 3,
}
INNER_DISTRIBUTION = {"rounded": 0, "multinomial": 1}
"""Which of its arguments is itself a distribution."""
NAMING_A_DISTRIBUTION = (
    "name a distribution with `def demand = poisson(3)`, and draw from it with `d ~ demand`"
)
TIME = "time"
DISCOUNT_NAMES = ("gamma", "γ", "Gamma", "GAMMA", "discount_factor")
DIRECTIONS = ("up", "right", "down", "left")
GRID_NAMES = ("places", "directions", *DIRECTIONS)
BUILT_IN_POLICIES = ("uniform", "optimal")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "in", "not in")
