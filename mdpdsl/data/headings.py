"""The usual names of the columns in a table of transitions or a log."""

import re

from mdpdsl.data.table import heading_key

USUAL_NAMES = {
    "state": "s st state states from fromstate statefrom currentstate current source origin "
    "obs observation idstatefrom",
    "action": "a at action actions act decision idaction",
    "next": "s' st+1 sp s2 state' state2 next nexts snext nextstate statenext newstate to tostate "
    "stateto sprime stateprime successor destination target nextobs nextobservation idstateto",
    "prob": "p pr prob probs probability probabilities chance transitionprob "
    "transitionprobability percent",
    "rate": "rate rates transitionrate intensity",
    "duration": "duration durations sojourntime holdingtime",
    "count": "count counts freq frequency frequencies",
    "reward": "r rt rt+1 r' reward rewards payoff profit",
    "cost": "cost costs",
    "next_action": "a' at+1 a2 action' nexta anext nextaction aprime",
    "episode": "episode episodes ep episodeid trajectory",
    "step": "t step time timestep",
    "done": "done terminated terminal isterminal",
    "truncated": "truncated",
    "start_probability": "startprobability",
    "terminal_value": "terminalvalue",
    "final_value": "finalvalue",
}
LIKE_COUNTS = ("n", "size")
"""The headings that R and pandas give to counts, and that others give to other things."""
ROLES = {name: role for role, names in USUAL_NAMES.items() for name in names.split()}
REMARK = re.compile(r"(?<=\w) *[(\[].*[)\]]$| *%$")
"""As in `Cost ($)` or `p(s'|s,a)`."""


def role_of(heading: str) -> str | None:
    return ROLES.get(heading_key(heading)) or ROLES.get(heading_key(REMARK.sub("", heading)))
