"""Check that every name means something where it is used, and that none defines itself."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from mdpdsl.language import syntax, vocabulary
from mdpdsl.language.program import CLOCK, HORIZON, Program
from mdpdsl.runtime.errors import MdpError, Span, did_you_mean

Scope = frozenset[str]
FOREIGN_WORDS = {
    "True": "write true",
    "False": "write false",
    "inf": "numbers are finite; to forbid an action, give it a guard with `when`",
    "e": "write exp(1)",
}
FOREIGN_FUNCTIONS = {
    "ln": "the natural logarithm is log",
    "range": "a range has both its ends: write 0..5 for range(6)",
    **dict.fromkeys(
        ["random", "rand", "randint", "choice"],
        "draw on a line of its own, as in `slips ~ bernoulli(0.3)` or `die ~ uniform(1..6)`",
    ),
}
COMPASS = dict(zip(["north", "east", "south", "west"], vocabulary.DIRECTIONS, strict=True))
USAGE = {
    "linspace": "write linspace(FIRST, LAST, HOW_MANY)",
    "interpolated": "write interpolated(VALUE, DOMAIN)",
    "uniform": "write uniform(1..6), uniform({a, b}) or uniform(linspace(0.1, 0.3, 201))",
    "move": "write move(pos, DIRECTION)",
    "place": "write place(ROW, COLUMN)",
    "binomial": "write binomial(TRIALS, PROBABILITY)",
    "normal": "write normal(MEAN, STANDARD_DEVIATION)",
}
TIMED = "actions, arrows, policies, `terminal` and `final` lines may read it"
MEASURED = (
    "a constraint's bound is a fixed number: for a ≤ b / 10, count `measure gap = A - B / 10` "
    "and write `constraint gap <= 0`; in an action, use a local value"
)


class NameChecker:
    """Leaves what it finds in its public attributes. From `outside`, it sees built-ins."""

    def __init__(self, program: Program, outside: bool = False) -> None:
        self.errors: list[MdpError] = []
        self.uses: dict[str, set[str]] = {}
        self.clock: Span | None = None
        self.absent_cells: set[str] = set()
        self._user = ""
        self._sees_state = self._sees_time = False
        self._program = program
        self._keys: set[syntax.Name] = set()
        self._defs = {f.name.text: f for f in program.all(syntax.Function) if not outside}
        self._variables = frozenset(v.name.text for v in program.all(syntax.Variable))
        self._parameters = {parameter.name.text for parameter in program.parameters if not outside}
        self._constants = {"bool", *program.value_names}
        self._functions = dict(vocabulary.FUNCTIONS)
        self._cells: set[str] = set()
        for grid in program.all(syntax.Grid):
            self._constants.update(vocabulary.GRID_NAMES)
            self._functions.update(vocabulary.GRID_FUNCTIONS)
            self._cells.update(*grid.rows)
        for function in program.all(syntax.Function):
            self._functions.pop(function.name.text, None)
            self._functions |= {} if outside else {function.name.text: len(function.arguments)}

    def check_program(self) -> None:
        self._definitions(self._program)
        self._user = ""
        self._constant_lines(self._program)
        self._state_lines(self._program)

    def _report(self, message: str, span: Span, hint: str = "") -> None:
        is_in_discount = self._user == self._program.discount_name
        if is_in_discount and self._program.source.text[span.start : span.end] == "rate":
            hint = "for a discount rate that starts with - or (, write `discount rate α = ...`"
        self.errors.append(MdpError(message, span, hint=hint))

    def _require_independent(self, program: Program) -> None:
        laws = {each.name.text: each.law for each in program.parameters if each.law}
        for name, law in laws.items():
            for other in sorted(program.needed_by([f"~{name}"], laws) & laws.keys() - {name})[:1]:
                hint = f"draw a factor on its own, and then write `param {name} = FACTOR * {other}`"
                message = f"parameters are drawn independently, so this cannot read {other}"
                self._report(message, law.span, hint)

    def _definitions(self, program: Program) -> None:
        self._sees_state = self._sees_time = True
        for function in program.all(syntax.Function):
            self._user, scope = function.name.text, Scope()
            for argument in function.arguments:
                scope = self._bind(argument, scope, fresh=True)
            self._law(function.body, scope)
        self._sees_state = self._sees_time = False
        self._user = HORIZON
        self._all([line.steps for line in program.all(syntax.Horizon)], Scope())
        self._user = program.discount_name
        self._all([line.value for line in program.all(syntax.DiscountRate)], Scope())
        for parameter in program.parameters:
            self._user = parameter.name.text
            self.expression(parameter.default, Scope())
            if parameter.law:
                self._user = f"~{parameter.name.text}"
                self._law(parameter.law, Scope())
        self._require_independent(replace(program, uses=self.uses))
        try:
            TopologicalSorter({name: sorted(used) for name, used in self.uses.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            names = [p.name for p in program.parameters]
            names += [function.name for function in program.all(syntax.Function)]
            span = next(name.span for name in names if name.text == cycle[0])
            self._report(f"{cycle[0]} is defined by itself: {' uses '.join(cycle)}", span)

    def _constant_lines(self, program: Program) -> None:
        self._all([line.bound for line in program.all(syntax.Constraint)], Scope())
        for variable in program.all(syntax.Variable):
            self._all([*variable.indices, variable.domain], Scope())
        for line in program.all(syntax.StartList):
            self._all([outcome.probability for outcome in line.outcomes], Scope())
        for start in program.all(syntax.StartValues):
            given = Scope()
            for assignment in start.assignments:
                self.expression(assignment.value, given)
                given |= {assignment.target.text}

    def _state_lines(self, program: Program) -> None:
        self._sees_state = True
        self._all([line.condition for line in program.all(syntax.StatesWhere)], self._variables)
        self._all([line.condition for line in program.all(syntax.StartWhen)], self._variables)
        self._sees_time = not program.is_bandit
        if program.one(syntax.Arrow):
            self._block(program.statements, Scope())
        values = [outcome.probability or outcome.rate for outcome in program.outcomes]
        values += [line.value for line in program.all(syntax.TerminalList)]
        values += [line.value for line in program.all(syntax.FinalList)]
        values += [line.value for line in program.all(syntax.FinalValue)]
        values += [line.value for line in program.all(syntax.Features)]
        for terminal in program.all(syntax.TerminalWhen):
            values += [terminal.condition, terminal.value]
        for line in (line for policy in program.all(syntax.Policy) for line in policy.lines):
            values.append(line.condition)
            for choice in line.choices:
                values += [*choice.arguments, choice.probability]
        self._all([v for v in values if not isinstance(v, syntax.Literal)], self._variables)
        for action in program.all(syntax.Action):
            scope = self._variables
            for binding in action.bindings:
                self.expression(binding.domain, scope)
                scope = self._bind(binding.name, scope, fresh=True)
            self.expression(action.guard, scope)
            # Features describe the choice, so they see nothing that the step works out.
            self._all([x.value for x in action.body if isinstance(x, syntax.Features)], scope)
            self._block(action.body, scope | {f"{name}'" for name in self._variables})

    def _bind(self, name: syntax.Name, scope: Scope, fresh: bool = False) -> Scope:
        if name.text in vocabulary.KEYWORDS:
            self._report(f"`{name.text}` is a keyword, so it cannot be a name", name.span)
        elif fresh and name.text in scope:
            self._report(f"{name.text} is already in use here", name.span, "choose another name")
        return scope | {name.text}

    def _block(self, block: Sequence[syntax.Statement], scope: Scope) -> Scope:
        for statement in block:
            match statement:
                case syntax.Reward(_, amount) | syntax.Measure(_, amount) | syntax.Duration(amount):
                    if not isinstance(amount, syntax.Literal):
                        self.expression(amount, scope)
                case syntax.Assignment(target, value) | syntax.Hidden(target, value):
                    self.expression(value, scope)
                    self._target(target, scope)
                    if isinstance(statement, syntax.Assignment) and statement.indices:
                        self._all(statement.indices, scope)
                        if target.text not in scope and not target.text.endswith("'"):
                            hint = f"make it first, as in {target.text} = [0 for i in 1..3]"
                            message = f"there is no local array {target.text}"
                            self._report(message, target.span, hint)
                    scope = self._bind(target, scope)
                case syntax.Event(rate, body):
                    self.expression(rate, scope)
                    self._block(body, scope)
                case syntax.For((name, domain), body):
                    self.expression(domain, scope)
                    inner = self._block(body, self._bind(name, scope, fresh=True))
                    scope |= inner - {name.text}
                case syntax.Conditional(branches, otherwise):
                    for condition, _ in branches:
                        self.expression(condition, scope)
                    bodies = (*(body for _, body in branches), otherwise)
                    scope = scope.union(*(self._block(body, scope) for body in bodies))
        return scope

    def _target(self, target: syntax.Name, scope: Scope) -> None:
        name = target.text
        if name in self._variables:
            arrays = {v.name.text for v in self._program.all(syntax.Variable) if v.indices}
            written = f"{name}[...]" if name in arrays else name
            hint = f"{name} is its value now; set the next one with {written}'"
            self._report(f"the variable {name} cannot be assigned", target.span, hint)
        elif name.endswith("'") and name not in scope:
            hint = did_you_mean(name[:-1], self._variables, "declare it with `var`")
            self._report(f"there is no variable {name[:-1]}", target.span, hint)
        elif name in self._parameters or name in self._program.value_names:
            meaning = "a parameter" if name in self._parameters else "a value in a set"
            self._report(f"{name} is {meaning}, and cannot be assigned", target.span)

    def _law(self, law: syntax.Expression, scope: Scope) -> None:
        """What follows a ~, or the body of a `def`, may be a distribution."""
        match law:
            case syntax.Operation("if", (condition, yes, no)):
                self.expression(condition, scope)
                self._law(yes, scope)
                self._law(no, scope)
            case syntax.Call(name, arguments) if self._is_distribution(name.text):
                self._call("distribution", name, len(arguments), vocabulary.DISTRIBUTIONS)
                inner = vocabulary.INNER_DISTRIBUTION.get(name.text)
                for place, argument in enumerate(arguments):
                    (self._law if place == inner else self.expression)(argument, scope)
            case _:
                self.expression(law, scope)

    def _is_distribution(self, name: str) -> bool:
        if self._user in self._defs:
            return name in vocabulary.DISTRIBUTIONS and name not in self._defs
        return name in vocabulary.BASIC_DISTRIBUTIONS or name not in self._functions

    def _all(self, expressions: Sequence[syntax.Expression | None], scope: Scope) -> None:
        for expression in expressions:
            self.expression(expression, scope)

    def expression(
        self, expression: syntax.Expression | syntax.Distribution | None, scope: Scope
    ) -> None:
        match expression:
            case syntax.Name(text) if text not in scope:
                self._global(expression, scope)
            case syntax.Operation("keyed", operands):
                self._keys |= {key for key in operands[::2] if isinstance(key, syntax.Name)}
                self._all(operands, scope)
            case syntax.Infix(_, operands):
                self._look_for_cells(operands)
                self._all(operands, scope)
            case syntax.Operation(_, operands):
                self._all(operands, scope)
            case syntax.Call(function, arguments):
                self._call("function", function, len(arguments), self._functions)
                if function.text in self._defs:
                    self._use_def(function)
                self._all(arguments, scope)
            case syntax.Comprehension(_, terms, loops):
                for (name, domain), condition in loops:
                    self.expression(domain, scope)
                    scope = self._bind(name, scope)
                    self.expression(condition, scope)
                self._all(terms, scope)
            case syntax.Distribution(law):
                self._law(law, scope)

    def _look_for_cells(self, operands: Sequence[syntax.Expression]) -> None:
        """`cell(pos) == "g"` is legal, but never holds on a grid that has only a G."""
        calls = {each.function.text for each in operands if isinstance(each, syntax.Call)}
        if "cell" not in calls or "cell" in self._defs:
            return
        for operand in operands:
            is_list = isinstance(operand, syntax.Operation) and operand.operator in ("set", "table")
            for each in operand.operands if is_list else [operand]:  # type: ignore[union-attr]
                if isinstance(each, syntax.Literal) and isinstance(each.value, str):
                    self.absent_cells |= {each.value} - self._cells

    def _use(self, name: str) -> None:
        self.uses.setdefault(self._user, set()).add(name)

    def _use_def(self, name: syntax.Name) -> None:
        self._use(name.text)
        if not self._sees_time:
            read = replace(self._program, uses=self.uses).needed_by([name.text], self._parameters)
            if CLOCK in read:
                self._report(f"{name.text} reads time, so it cannot be used here", name.span, TIMED)
            elif not self._sees_state and read & self._variables:
                variable = min(read & self._variables)
                message = f"{name.text} reads the variable {variable}, so it cannot be used here"
                self._report(message, name.span, "there is no state here: pass it as an argument")

    def _global(self, name: syntax.Name, scope: Scope) -> None:
        text = name.text
        if text in self._parameters or (text in self._variables and self._sees_state):
            self._use(text)
        elif text in self._defs and self._defs[text].is_bare:
            self._use_def(name)
        elif text.rstrip("'") in self._variables:
            hint = "pass it as an argument" if self._user in self._functions else ""
            what = "the next value" if text.endswith("'") else "the state variable"
            self._report(f"{what} {text} cannot be used here", name.span, hint)
        elif text in self._constants:
            return
        elif text == vocabulary.TIME:
            self._use(CLOCK)
            self.clock = self.clock or name.span
            if not self._sees_time:
                self._report("time cannot be used here", name.span, TIMED)
        elif text in self._program.measure_names:
            message = f"the measure {text} is a total over the whole run, so it has no value here"
            self._report(message, name.span, MEASURED)
        else:
            known = sorted({*scope, *self._parameters, *self._constants, *self._defs})
            hint = did_you_mean(text, known)
            if text in self._cells:
                hint = f'a cell of the grid is a string: write "{text}"'
            elif text in COMPASS and self._cells:
                hint = f"on a grid, write {COMPASS[text]}"
            elif text == "t" and self._program.all(syntax.Horizon):
                hint = "write time, the number of decisions already made"
            elif text in self._functions:
                hint = f"it is a function: write {text}(...)"
            elif text[-1] in "²³":
                hint = f"write {text[:-1]} ** {2 if text[-1] == '²' else 3}"
            elif text in vocabulary.GRID_NAMES:
                hint = "it needs a `grid`"
            elif name in self._keys and not hint:
                hint = f'a key is a name from the set of a `var`, a number, or a string: "{text}"'
            hint = FOREIGN_WORDS.get(text, hint or f"declare it, as in `param {text} = 1`")
            self._report(f"{text} is not defined", name.span, hint)

    def _call(self, kind: str, name: syntax.Name, given: int, known: dict[str, int]) -> None:
        wanted = known.get(name.text)
        if wanted is None:
            alike = [*known, *self._defs]
            hint = did_you_mean(name.text, alike, f"the {kind}s are {', '.join(known)}")
            if name.text in vocabulary.DISTRIBUTIONS:
                hint = f"it is a distribution: draw from it with `name ~ {name.text}(...)`"
                hint = vocabulary.NAMING_A_DISTRIBUTION if self._user in self._parameters else hint
            elif name.text in vocabulary.GRID_FUNCTIONS and kind == "function":
                hint = "it needs a `grid`"
            elif name.text in self._parameters:
                hint = f"index a table with {name.text}[...], and multiply with *"
            else:
                hint = FOREIGN_FUNCTIONS.get(name.text, hint)
            self._report(f"there is no {kind} {name.text}", name.span, hint)
        elif wanted == vocabulary.ANY_NUMBER and not given:
            self._report(f"{name.text} needs at least one argument", name.span)
        elif wanted not in (given, vocabulary.ANY_NUMBER):
            hint = "" if name.text in self._defs else USAGE.get(name.text, "")
            self._report(f"{name.text} takes {wanted} argument(s), not {given}", name.span, hint)
