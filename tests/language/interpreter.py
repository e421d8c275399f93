"""A plain interpreter that follows one path at a time, to check the column compiler against."""

import math
import operator
from collections import defaultdict
from fractions import Fraction
from itertools import product

from mdpdsl.language import syntax


class Fault(Exception):
    pass


def whole(value):
    if value % 1:
        raise Fault
    return int(value)


def index(table, position):
    if not 0 <= whole(position) < len(table):
        raise Fault
    return table[int(position)]


OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: Fraction(a) / b,
    "//": operator.floordiv, "%": operator.mod, "**": lambda a, b: Fraction(a) ** whole(b),
    "negative": operator.neg, "not": operator.not_, "index": index,
    "..": lambda a, b: range(whole(a), whole(b) + 1), "table": lambda *items: items,
    "min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil,
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne, "in": lambda a, b: a in b,
}  # fmt: skip


class Interpreter:
    def __init__(self, program):
        self.program = program
        self.functions = {f.name.text: f for f in program.all(syntax.Function)}
        self.domains = {v.name.text: self.value(v.domain, {}) for v in program.all(syntax.Variable)}

    def value(self, node, names):
        match node:
            case syntax.Literal(value):
                return value
            case syntax.Name(text):
                if text not in names:
                    raise Fault
                return names[text]
            case syntax.Operation("if", (condition, yes, no)):
                return self.value(yes if self.value(condition, names) else no, names)
            case syntax.Call(syntax.Name(name), given) if name in self.functions:
                _, arguments, body, _ = self.functions[name]
                values = [self.value(each, names) for each in given]
                return self.value(body, {a.text: v for a, v in zip(arguments, values, strict=True)})
            case syntax.Operation(name, operands) | syntax.Call(syntax.Name(name), operands):
                return OPERATORS[name](*(self.value(each, names) for each in operands))
            case syntax.Summation(term, loop):
                return sum(self.value(term, inner) for inner in self.turns(loop, names))
        return self.chain(node, names)

    def chain(self, node, names):
        left = self.value(node.operands[0], names)
        for name, operand in zip(node.operators, node.operands[1:], strict=True):
            if name in ("and", "or"):
                if bool(left) == (name == "or"):
                    return left
                left = self.value(operand, names)
            elif name in COMPARISONS:
                if not COMPARISONS[name](left, left := self.value(operand, names)):
                    return False
            else:
                left = OPERATORS[name](left, self.value(operand, names))
        return True if node.operators[0] in COMPARISONS else left

    def turns(self, loop, names):
        for item in self.value(loop.binding.domain, names):
            inner = names | {loop.binding.name.text: item}
            if loop.condition is None or self.value(loop.condition, inner):
                yield inner

    def law(self, node, names):
        """Pairs of value and probability; an expression has one."""
        if isinstance(node, syntax.ListedDistribution):
            scopes = list(self.turns(node.loop, names)) if node.loop else [names]
            pairs = [(v, self.value(p, inner), inner) for inner in scopes for v, p in node.pairs]
            if any(p < 0 for _, p, _ in pairs) or sum(p for _, p, _ in pairs) != 1:
                raise Fault
            return [(self.value(v, inner), p) for v, p, inner in pairs if p]
        if not isinstance(node, syntax.NamedDistribution):
            return [(self.value(node, names), 1)]
        given = [self.value(each, names) for each in node.arguments]
        if node.name.text == "uniform":
            if not given[0]:
                raise Fault
            return [(item, Fraction(1, len(given[0]))) for item in given[0]]
        n, p = [1, *given][-2:]
        if whole(n) < 0 or not 0 <= p <= 1:
            raise Fault
        chances = [math.comb(int(n), k) * p**k * (1 - p) ** (int(n) - k) for k in range(int(n) + 1)]
        return [(k, chance) for k, chance in enumerate(chances) if chance]

    def paths(self, statements, names, chance=Fraction(1), reward=0, measure=0):
        if not statements:
            following = {name: names[f"{name}'"] for name in self.domains}
            if any(value not in self.domains[name] for name, value in following.items()):
                raise Fault
            yield label(following), chance, reward, measure
            return
        first, *rest = statements
        match first:
            case syntax.End():
                yield "end", chance, reward, measure
            case syntax.Conditional(branches, otherwise):
                taken = next((b for c, b in branches if self.value(c, names)), otherwise)
                yield from self.paths([*taken, *rest], names, chance, reward, measure)
            case syntax.Assignment(target, value):
                for drawn, p in self.law(value, names):
                    yield from self.paths(
                        rest, names | {target.text: drawn}, chance * p, reward, measure
                    )
            case syntax.Reward(_, amount):
                for drawn, p in self.law(amount, names):
                    yield from self.paths(rest, names, chance * p, reward + drawn, measure)
            case syntax.Measure(_, amount):
                yield from self.paths(
                    rest, names, chance, reward, measure + self.value(amount, names)
                )

    def choices(self):
        """For each choice, the law of (next state, reward), and the mean measure."""
        found = {}
        for values in product(*self.domains.values()):
            state = dict(zip(self.domains, values, strict=True))
            for action in self.program.all(syntax.Action):
                ((name, domain),) = action.bindings
                for argument in self.value(domain, state):
                    names = state | {name.text: argument}
                    if action.guard and not self.value(action.guard, names):
                        continue
                    law, mean = defaultdict(Fraction), 0
                    names |= {f"{variable}'": value for variable, value in state.items()}
                    for following, chance, reward, measure in self.paths(action.body, names):
                        law[following, reward] += chance
                        mean += chance * measure
                    found[label(state), f"{action.name.text}({argument})"] = dict(law), mean
        return found


def label(state):
    return ",".join(f"{name}={int(value)}" for name, value in state.items())
