"""Random small models, and their answers by trying every policy. It shares no code with mdpdsl."""

import random
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

NEARLY_ONE = 1 - Fraction(1, 10**40)
HUGE = 10**20


@dataclass
class Toy:
    """`actions[s][a]` is (reward, measure, {next: probability}); `ends[s]` a terminal's value."""

    actions: list
    ends: dict
    word: str

    @property
    def sign(self):
        return -1 if self.word == "cost" else 1

    def text(self, *extra, measures=False):
        lines = [*extra, "states " + ", ".join(f"s{s}" for s in range(len(self.actions)))]
        lines += [f"terminal s{s} value {value}" for s, value in self.ends.items()]
        for s, actions in enumerate(self.actions):
            for a, (reward, measure, law) in enumerate(actions):
                tail = f" measure m = {measure}" if measures else ""
                outcomes = (f"s{t} prob {p} {self.word} {reward}{tail}" for t, p in law.items())
                lines.append(f"s{s} --a{a}--> " + " | ".join(outcomes))
        return "\n".join(lines)

    def policies(self):
        for picks in product(*(range(len(actions) or 1) for actions in self.actions)):
            yield [{a: 1} if self.actions[s] else {} for s, a in enumerate(picks)]

    def values(self, policy, discount, part=0, ends=True):
        """Gauss-Jordan elimination on V = r + γ P V."""
        n = len(self.actions)
        rows = [[Fraction(s == t) for t in range(n)] + [Fraction(0)] for s in range(n)]
        for s, shares in enumerate(policy):
            rows[s][n] += self.ends.get(s, 0) * (ends and part == 0)
            for a, share in shares.items():
                rows[s][n] += share * self.actions[s][a][part]
                for t, p in self.actions[s][a][2].items():
                    rows[s][t] -= discount * share * p
        for k in range(n):
            rows[k] = [x / rows[k][k] for x in rows[k]]
            for s in range(n):
                if s != k and rows[s][k]:
                    rows[s] = [x - rows[s][k] * y for x, y in zip(rows[s], rows[k], strict=True)]
        return [row[n] for row in rows]

    def totals(self, policy):
        """The limit of the discounted values, as the discount goes to 1."""
        values = self.values(policy, NEARLY_ONE)
        return [v if abs(v) < HUGE else float("inf") * (1 if v > 0 else -1) for v in values]

    def gains(self, policy, part=0):
        return [(1 - NEARLY_ONE) * v for v in self.values(policy, NEARLY_ONE, part, ends=False)]

    def best(self, values_of):
        pick = min if self.word == "cost" else max
        return [pick(each) for each in zip(*map(values_of, self.policies()), strict=True)]

    def after(self, steps, discount):
        """The optimal values with this many steps left."""
        pick = min if self.word == "cost" else max
        values = [self.ends.get(s, 0) for s in range(len(self.actions))]
        for _ in range(steps):
            values = [
                pick(
                    (
                        r + discount * sum(p * values[t] for t, p in law.items())
                        for r, _, law in acts
                    ),
                    default=values[s],
                )
                for s, acts in enumerate(self.actions)
            ]
        return values

    def has_level_loop(self):
        """Whether some policy has a closed class with gain 0 in which a reward is not 0."""
        for policy in self.policies():
            steps = {s: self.actions[s][a] for s, shares in enumerate(policy) for a in shares}
            reach = {s: set(steps[s][2]) if s in steps else set() for s in range(len(policy))}
            for _ in policy:
                reach = {s: seen.union(*(reach[t] for t in seen)) for s, seen in reach.items()}
            gains = self.gains(policy)
            for s, (reward, _, _) in steps.items():
                if reward and abs(gains[s]) < 1e-20 and all(s in reach[t] for t in reach[s]):
                    return True
        return False


def toy(seed, rewards=(-3, -1, -1, 0, 0, 0, 1, 2)):
    """Few distinct rewards and short rows make ties, free loops and separate classes common."""
    draw = random.Random(seed)
    count, word = draw.randint(2, 5), draw.choice(["reward", "cost"])
    sign = -1 if word == "cost" else 1
    ends = {s: draw.choice([0, 0, 5, -2]) for s in range(1, count) if draw.random() < 0.3}

    def action():
        targets = draw.sample(range(count), draw.choice([1, 1, 2]))
        weights = [draw.randint(1, 4) for _ in targets]
        law = {t: Fraction(w, sum(weights)) for t, w in zip(targets, weights, strict=True)}
        return (
            sign * Fraction(draw.choice(rewards), draw.choice([1, 1, 10])),
            draw.randint(0, 3),
            law,
        )

    actions = [
        [] if s in ends else [action() for _ in range(draw.randint(1, 3))] for s in range(count)
    ]
    return Toy(actions, ends, word)


def shares_of(policy, count):
    """A policy of mdpdsl, in the form used here."""
    return [{int(a[1:]): Fraction(p) for a, p in policy[f"s{s}"].items()} for s in range(count)]
