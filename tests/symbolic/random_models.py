"""Small random models in a parameter x, with ties, free loops and several classes on purpose."""

import random

CRITERIA = {
    "discounted": "discount γ = 0.8",
    "horizon": "discount γ = 0.8\nhorizon 3",
    "total": "discount 1",
    "average": "average",
}
SPLITS = [
    ("1",),
    ("1",),
    ("1/2", "1/2"),
    ("1/3", "2/3"),
    ("x", "1 - x"),
    ("x/2", "1/4", "3/4 - x/2"),
]
REWARDS = ["0", "0", "-1", "-1", "-2", "1", "3", "x", "-x", "2*x - 1", "x*x - 1/2", "y"]


def random_model(seed, criterion, most_states=5):
    chance = random.Random(seed)
    states = [f"s{index}" for index in range(chance.randint(2, most_states))]
    word = chance.choice(["reward", "cost"])
    sign = "-" * (word == "cost")
    exits = ["out"] * chance.randint(0, 2 if criterion == "total" else 1)
    lines = ["param x = 2/5", "param y = -1/2", "param θ = 1/4", CRITERIA[criterion]]
    lines += [f"terminal out value {chance.choice(['0', '2', 'x'])}"] * bool(exits)
    lines += [f"final s0 value {chance.choice(['1', 'x'])}"] * (criterion == "horizon")
    policy = ["policy mixed:"]
    for state in states:
        actions = "abc"[: chance.randint(1 + (state == "s0"), 3)]
        for action in actions:
            outcomes = [f"{chance.choice(states + exits)} prob {p}" for p in chance.choice(SPLITS)]
            # At discount 1, a loop that gains leaves nothing to compare.
            amount = chance.choice(REWARDS + ["-1", "-x", "0"] * 3 * (criterion == "total"))
            lines.append(f"{state} --{action}--> {' | '.join(outcomes)}")
            lines.append(f"{word} {state} {action} = {sign}({amount})")
        share = chance.choice(["1", "x", "θ"])
        policy += [f"    {state}: a prob {share} | b prob 1 - {share}"] * (len(actions) > 1)
    return "\n".join(lines + policy)
