"""The learning algorithms, one in each file. To add one, write its class and name it here."""

from mdpdsl.learning.agents.base import TabularAgent
from mdpdsl.learning.agents.dyna_q import DynaQ
from mdpdsl.learning.agents.expected_sarsa import ExpectedSarsa, NStepExpectedSarsa
from mdpdsl.learning.agents.monte_carlo import MonteCarlo
from mdpdsl.learning.agents.monte_carlo_prediction import MonteCarloPrediction
from mdpdsl.learning.agents.q_learning import QLearning, TreeBackup
from mdpdsl.learning.agents.reinforce import Reinforce
from mdpdsl.learning.agents.sarsa import NStepSarsa, Sarsa
from mdpdsl.learning.agents.td import TD, NStepTD

CONTROL: dict[str, type[TabularAgent]] = {
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "monte-carlo": MonteCarlo,
    "dyna-q": DynaQ,
    "reinforce": Reinforce,
}
"""These learn Q, and a policy of their own."""
PREDICTION: dict[str, type[TabularAgent]] = {"td": TD, "monte-carlo": MonteCarloPrediction}
"""These learn V for a given policy."""
N_STEP: dict[type[TabularAgent], type[TabularAgent]] = {
    QLearning: TreeBackup,
    Sarsa: NStepSarsa,
    ExpectedSarsa: NStepExpectedSarsa,
    TD: NStepTD,
}
"""The class that takes an algorithm's place when n is above 1."""
