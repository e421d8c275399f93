"""A plain interpreter that follows one path at a time, to check the column compiler against."""

import math
import operator
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, product

from mdpdsl.language import syntax


class Fault(Exception):
    pass


def whole(value):
    if value % 1:
        raise Fault
    return int(value)


def entries(table):
    """A table is a dict, and a domain is that or a range."""
    return list(table.values() if isinstance(table, dict) else table)


def flat(table):
    return [x for item in entries(table) for x in (flat(item) if type(item) is dict else [item])]


def index(table, key):
    if key not in table:
        raise Fault
    return table[key]


def with_entry(table, keys, value):
    if not keys:
        return value
    return table | {keys[0]: with_entry(index(table, keys[0]), keys[1:], value)}


def keyed(*parts):
    if len(set(parts[::2])) < len(parts) // 2:
        raise Fault
    return dict(zip(parts[::2], parts[1::2], strict=True))


def extreme(function):
    def of(*given):
        if not (items := flat(given[0]) if len(given) == 1 else given):
            raise Fault
        return function(items)

    return of


def nearest(x):
    return math.floor(x + Fraction(1, 2)) if x > 0 else math.ceil(x - Fraction(1, 2))


def merged(pairs):
    law = defaultdict(Fraction)
    for value, chance in pairs:
        law[value] += chance
    return law


OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: Fraction(a) / b,
    "//": operator.floordiv, "%": operator.mod, "**": lambda a, b: Fraction(a) ** whole(b),
    "negative": operator.neg, "not": operator.not_, "index": index, "keyed": keyed,
    "..": lambda a, b: range(whole(a), whole(b) + 1), "table": lambda *x: dict(enumerate(x)),
    "min": extreme(min), "max": extreme(max), "abs": abs, "floor": math.floor, "ceil": math.ceil,
    "round": nearest, "len": len, "reversed": lambda table: entries(table)[::-1],
    "sum": lambda table: sum(flat(table)), "prod": lambda table: math.prod(flat(table)),
    "any": lambda table: any(flat(table)), "all": lambda table: all(flat(table)),
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": lambda a, b: flat([a]) == flat([b]), "!=": lambda a, b: flat([a]) != flat([b]),
    "in": lambda a, b: a in entries(b),
}  # fmt: skip


class Interpreter:
    def __init__(self, program, time=0):
        self.program, self.state = program, {"time": time}
        self.functions = {f.name.text: f for f in program.all(syntax.Function)}
        self.domains = {v.name.text: self.value(v.domain, {}) for v in program.all(syntax.Variable)}
        self.indices = {
            v.name.text: [self.value(each, {}) for each in v.indices]
            for v in program.all(syntax.Variable)
        }

    def value(self, node, names):
        match node:
            case syntax.Literal(value):
                return value
            case syntax.Name(text):
                if text in self.functions:
                    return self.value(self.functions[text].body, {})
                return index(self.state | names, text)
            case syntax.Operation("if", (condition, yes, no)):
                return self.value(yes if self.value(condition, names) else no, names)
            case syntax.Call(syntax.Name(name), given) if name in self.functions:
                return self.value(*self.called(name, given, names))
            case syntax.Operation(name, operands) | syntax.Call(syntax.Name(name), operands):
                return OPERATORS[name](*(self.value(each, names) for each in operands))
            case syntax.Comprehension(kind, terms, loops):
                found = (self.value(t, inner) for inner in self.turns(loops, names) for t in terms)
                if kind in ("any", "all"):
                    return any(found) if kind == "any" else all(found)
                return OPERATORS[kind](*(found if kind in ("table", "keyed") else [list(found)]))
        return self.chain(node, names)

    def called(self, name, given, names):
        function = self.functions[name]
        values = [self.value(each, names) for each in given]
        return function.body, {a.text: v for a, v in zip(function.arguments, values, strict=True)}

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

    def turns(self, loops, names):
        if not loops:
            yield names
            return
        (name, domain), condition = loops[0]
        for item in entries(self.value(domain, names)):
            inner = names | {name.text: item}
            if condition is None or self.value(condition, inner):
                yield from self.turns(loops[1:], inner)

    def outcomes(self, node, names):
        """Pairs of value and probability; an expression has one."""
        if isinstance(node, syntax.Distribution):
            return [(value, p) for value, p in self.law(node.law, names) if p]
        return [(self.value(node, names), 1)]

    def table_law(self, node, names, scales=False, lazy=True):
        if isinstance(node, syntax.Comprehension) and node.kind == "keyed":
            written = [(*node.terms, inner) for inner in self.turns(node.loops, names)]
        elif isinstance(node, syntax.Operation) and node.operator == "keyed":
            written = [(*node.operands[k : k + 2], names) for k in range(0, len(node.operands), 2)]
        else:
            table = self.value(node, names).items()
            written = [(syntax.Literal(k, None), syntax.Literal(p, None), {}) for k, p in table]
        pairs = [(key, self.value(p, inner), inner) for key, p, inner in written]
        total = sum(p for _, p, _ in pairs)
        if any(p < 0 for _, p, _ in pairs) or not (total if scales else total == 1):
            raise Fault
        return [(self.value(k, at), Fraction(p) / total) for k, p, at in pairs if p or not lazy]

    def law(self, node, names, lazy=True):
        match node:
            case syntax.Operation("if", (condition, yes, no)):
                return self.law(yes if self.value(condition, names) else no, names)
            case syntax.Call(syntax.Name(name), given) if name in self.functions:
                return self.law(*self.called(name, given, names))
            case syntax.Call(syntax.Name("weights"), (table,)):
                return self.table_law(table, names, True, lazy)
            case syntax.Call(syntax.Name("rounded"), (inner, limit)):
                low, *_, high = self.value(limit, names)
                return [(min(max(nearest(v), low), high), p) for v, p in self.law(inner, names)]
            case syntax.Call(syntax.Name("multinomial"), (trials, inner)):
                law, n = dict(self.law(inner, names, lazy=False)), self.value(trials, names)
                runs = product(law, repeat=n)
                counts = merged(
                    (tuple(map(r.count, law)), math.prod(map(law.get, r))) for r in runs
                )
                return [(dict(zip(law, each, strict=True)), p) for each, p in counts.items()]
            case syntax.Call(syntax.Name(name), arguments):
                return self.named_law(name, [self.value(each, names) for each in arguments])
        return self.table_law(node, names, lazy=lazy)

    def named_law(self, name, given):
        if name == "uniform":
            if not given[0]:
                raise Fault
            return [(item, Fraction(1, len(given[0]))) for item in entries(given[0])]
        if name == "hypergeometric":
            good, bad, n = given
            if not (hands := list(combinations([1] * good + [0] * bad, n))):
                raise Fault
            return merged((sum(hand), Fraction(1, len(hands))) for hand in hands).items()
        n, p = [1, *given][-2:]
        if whole(n) < 0 or not 0 <= p <= 1:
            raise Fault
        chances = [math.comb(int(n), k) * p**k * (1 - p) ** (int(n) - k) for k in range(int(n) + 1)]
        return [(k, chance) for k, chance in enumerate(chances) if chance]

    def paths(self, statements, names, chance=Fraction(1), reward=0, measure=0):
        if not statements:
            following = {name: names[f"{name}'"] for name in self.domains}
            if any(x not in self.domains[n] for n, v in following.items() for x in flat([v])):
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
            case syntax.For((name, domain), body):
                turns = [
                    (syntax.Assignment(name, syntax.Literal(item, None), None), *body)
                    for item in entries(self.value(domain, names))
                ]
                yield from self.paths([*sum(turns, ()), *rest], names, chance, reward, measure)
            case syntax.Assignment((name, _), value, _, indices):
                keys = [self.value(each, names) for each in indices]
                for drawn, p in self.outcomes(value, names):
                    new = with_entry(index(names, name) if keys else None, keys, drawn)
                    if name.endswith("'") and type(new) is dict and not keys:
                        if len(new) != len(names[name]):
                            raise Fault
                        new = dict(zip(names[name], new.values(), strict=True))
                    yield from self.paths(rest, names | {name: new}, chance * p, reward, measure)
            case syntax.Reward(_, amount):
                for drawn, p in self.outcomes(amount, names):
                    yield from self.paths(rest, names, chance * p, reward + drawn, measure)
            case syntax.Measure(_, amount):
                yield from self.paths(
                    rest, names, chance, reward, measure + self.value(amount, names)
                )

    def choices(self):
        """For each choice, the law of (next state, reward), and the mean measure."""
        found = {}
        for values in product(*(filled(self.indices[v], self.domains[v]) for v in self.domains)):
            state = dict(zip(self.domains, values, strict=True))
            self.state |= state
            for action in self.program.all(syntax.Action):
                ((name, domain),) = action.bindings
                for argument in entries(self.value(domain, state)):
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


def filled(indices, domain):
    """Every value of a variable with these indices."""
    if not indices:
        return domain
    rows = product(filled(indices[1:], domain), repeat=len(indices[0]))
    return [dict(zip(indices[0], row, strict=True)) for row in rows]


def label(state):
    def written(value):
        return (
            f"[{','.join(map(written, value.values()))}]"
            if type(value) is dict
            else str(int(value))
        )

    return ",".join(f"{name}={written(value)}" for name, value in state.items())
