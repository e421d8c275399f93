"""Check that every name means something where it is used, and that none defines itself."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from mdpdsl.language import syntax, vocabulary
from mdpdsl.language.program import HORIZON, Program
from mdpdsl.runtime.errors import MdpError, Span, did_you_mean

Scope = frozenset[str]
FOREIGN_WORDS = {
    "True": "write true",
    "False": "write false",
    "inf": "numbers are finite; to forbid an action, give it a guard with `when`",
    "e": "write exp(1)",
}


class NameChecker:
    """Leaves what it finds in `errors` and `uses`. From `outside`, only built-ins are seen."""

    def __init__(self, program: Program, outside: bool = False) -> None:
        self.errors: list[MdpError] = []
        self.uses: dict[str, set[str]] = {}
        self._user = ""
        has_grid = bool(program.one(syntax.Grid))
        self._cells = {
            cell for grid in program.all(syntax.Grid) for row in grid.rows for cell in row
        }
        self._variables = frozenset(v.name.text for v in program.all(syntax.Variable))
        self._parameters = {parameter.name.text for parameter in program.parameters if not outside}
        self._constants = {"bool", *program.value_names, *vocabulary.GRID_NAMES * has_grid}
        self._value_names = program.value_names
        self._functions = vocabulary.FUNCTIONS | (vocabulary.GRID_FUNCTIONS if has_grid else {})
        for function in program.all(syntax.Function):
            self._functions.pop(function.name.text, None)
            self._functions |= {} if outside else {function.name.text: len(function.arguments)}

    def check_program(self, program: Program) -> None:
        self._constant_lines(program)
        self._state_lines(program)
        self._definitions(program)

    def _report(self, message: str, span: Span, hint: str = "") -> None:
        self.errors.append(MdpError(message, span, hint=hint))

    def _definitions(self, program: Program) -> None:
        self._user = HORIZON
        self._all([line.steps for line in program.all(syntax.Horizon)], Scope())
        for parameter in program.parameters:
            self._user = parameter.name.text
            self.expression(parameter.default, Scope())
        for function in program.all(syntax.Function):
            self._user, scope = function.name.text, Scope()
            for argument in function.arguments:
                scope = self._bind(argument, scope, fresh=True)
            self.expression(function.body, scope)
        try:
            TopologicalSorter({name: sorted(used) for name, used in self.uses.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            names = [p.name for p in program.parameters]
            names += [function.name for function in program.all(syntax.Function)]
            span = next(name.span for name in names if name.text == cycle[0])
            self._report(f"{cycle[0]} is defined by itself: {' uses '.join(cycle)}", span)

    def _constant_lines(self, program: Program) -> None:
        values: list[syntax.Expression | None] = []
        values += [line.bound for line in program.all(syntax.Constraint)]
        values += [line.domain for line in program.all(syntax.Variable)]
        values += [line.value for line in program.all(syntax.TerminalList)]
        values += [line.value for line in program.all(syntax.FinalList)]
        values += [o.probability for line in program.all(syntax.Arrow) for o in line.outcomes]
        values += [o.probability for line in program.all(syntax.StartList) for o in line.outcomes]
        for value in values:
            if not isinstance(value, syntax.Literal):
                self.expression(value, Scope())
        if program.one(syntax.Arrow):
            self._block(program.statements, Scope())
        for start in program.all(syntax.StartValues):
            given = Scope()
            for assignment in start.assignments:
                self._value(assignment.value, given)
                given |= {assignment.target.text}

    def _state_lines(self, program: Program) -> None:
        values: list[syntax.Expression | None] = []
        values += [line.condition for line in program.all(syntax.StatesWhere)]
        values += [line.condition for line in program.all(syntax.StartWhen)]
        values += [line.value for line in program.all(syntax.FinalValue)]
        for terminal in program.all(syntax.TerminalWhen):
            values += [terminal.condition, terminal.value]
        for line in (line for policy in program.all(syntax.Policy) for line in policy.lines):
            values.append(line.condition)
            values += [
                v for choice in line.choices for v in (*choice.arguments, choice.probability)
            ]
        for value in values:
            self.expression(value, self._variables)
        for action in program.all(syntax.Action):
            scope = self._variables
            for binding in action.bindings:
                self.expression(binding.domain, scope)
                scope = self._bind(binding.name, scope, fresh=True)
            self.expression(action.guard, scope)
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
                case syntax.Reward(_, amount) | syntax.Measure(_, amount):
                    if not isinstance(amount, syntax.Literal):
                        self._value(amount, scope, may_be_continuous=True)
                case syntax.Assignment(target, value) | syntax.Hidden(target, value):
                    self._value(value, scope, isinstance(statement, syntax.Hidden))
                    self._target(target, scope)
                    scope = self._bind(target, scope)
                case syntax.Conditional(branches, otherwise):
                    for condition, _ in branches:
                        self.expression(condition, scope)
                    bodies = (*(body for _, body in branches), otherwise)
                    scope = scope.union(*(self._block(body, scope) for body in bodies))
        return scope

    def _target(self, target: syntax.Name, scope: Scope) -> None:
        name = target.text
        if name in self._variables:
            hint = f"{name} is its value now; set the next one with {name}'"
            self._report(f"the variable {name} cannot be assigned", target.span, hint)
        elif name.endswith("'") and name not in scope:
            hint = did_you_mean(name[:-1], self._variables, "declare it with `var`")
            self._report(f"there is no variable {name[:-1]}", target.span, hint)
        elif name in self._parameters or name in self._value_names:
            meaning = "a parameter" if name in self._parameters else "a value in a set"
            self._report(f"{name} is {meaning}, and cannot be assigned", target.span)

    def _value(
        self,
        value: syntax.Expression | syntax.Distribution,
        scope: Scope,
        may_be_continuous: bool = False,
    ) -> None:
        if isinstance(value, syntax.ListedDistribution):
            inner = self._loop(value.loop, scope) if value.loop else scope
            self._all([part for pair in value.pairs for part in pair], inner)
        elif isinstance(value, syntax.NamedDistribution):
            self._call("distribution", value.name, len(value.arguments), vocabulary.DISTRIBUTIONS)
            self._all(value.arguments, scope)
            if value.name.text in vocabulary.CONTINUOUS and not may_be_continuous:
                message = f"{value.name.text} has endless values, so only a reward can follow it"
                hint = "use a distribution over listed values, or binomial or poisson"
                self._report(message, value.span, hint)
        else:
            self.expression(value, scope)

    def _loop(self, loop: syntax.Loop, scope: Scope) -> Scope:
        self.expression(loop.binding.domain, scope)
        inner = self._bind(loop.binding.name, scope)
        self.expression(loop.condition, inner)
        return inner

    def _all(self, expressions: Sequence[syntax.Expression], scope: Scope) -> None:
        for expression in expressions:
            self.expression(expression, scope)

    def expression(self, expression: syntax.Expression | None, scope: Scope) -> None:
        match expression:
            case syntax.Name(text) if text not in scope:
                self._global(expression, scope)
            case syntax.Operation(_, operands) | syntax.Chain(_, operands):
                self._all(operands, scope)
            case syntax.Call(function, arguments):
                self._call("function", function, len(arguments), self._functions)
                self.uses.setdefault(self._user, set()).add(function.text)
                self._all(arguments, scope)
            case syntax.Summation(term, loop):
                self.expression(term, self._loop(loop, scope))

    def _global(self, name: syntax.Name, scope: Scope) -> None:
        text = name.text
        if text in self._parameters:
            self.uses.setdefault(self._user, set()).add(text)
        elif text.rstrip("'") in self._variables:
            hint = "pass it as an argument" if self._user in self._functions else ""
            what = "the next value" if text.endswith("'") else "the state variable"
            self._report(f"{what} {text} cannot be used here", name.span, hint)
        elif text not in self._constants:
            hint = did_you_mean(text, sorted(scope | self._parameters | self._constants))
            if text in self._cells:
                hint = f'a cell of the grid is a string: write "{text}"'
            elif text in self._functions:
                hint = f"it is a function: write {text}(...)"
            elif text[-1] in "²³":
                hint = f"write {text[:-1]} ** {2 if text[-1] == '²' else 3}"
            elif text in vocabulary.GRID_NAMES:
                hint = "it needs a `grid`"
            hint = FOREIGN_WORDS.get(text, hint or f"declare it, as in `param {text} = 1`")
            self._report(f"{text} is not defined", name.span, hint)

    def _call(self, kind: str, name: syntax.Name, given: int, known: dict[str, int]) -> None:
        wanted = known.get(name.text)
        if wanted is None:
            hint = did_you_mean(name.text, known, f"the {kind}s are {', '.join(known)}")
            if name.text in vocabulary.DISTRIBUTIONS:
                hint = f"it is a distribution: draw from it with `name ~ {name.text}(...)`"
                hint = vocabulary.UNNAMED_DISTRIBUTIONS if self._user else hint
            elif kind == "distribution" and name.text in self._parameters | self._functions.keys():
                hint = vocabulary.UNNAMED_DISTRIBUTIONS
            elif name.text in vocabulary.GRID_FUNCTIONS and kind == "function":
                hint = "it needs a `grid`"
            elif name.text in self._parameters:
                hint = f"index a table with {name.text}[...], and multiply with *"
            self._report(f"there is no {kind} {name.text}", name.span, hint)
        elif wanted == vocabulary.ANY_NUMBER and not given:
            self._report(f"{name.text} needs at least one argument", name.span)
        elif wanted not in (given, vocabulary.ANY_NUMBER):
            hint = "write uniform(1..6) or uniform({a, b})" if name.text == "uniform" else ""
            self._report(f"{name.text} takes {wanted} argument(s), not {given}", name.span, hint)
