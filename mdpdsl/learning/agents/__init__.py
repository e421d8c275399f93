"""The learning algorithms, one in each file. Start with `q_learning`.

To add one, copy q_learning.py, change its `update`, and name the class here. The command line then
has it too. double_q.py shows how to keep arrays of your own.

- Numba compiles the methods, so they use numbers, arrays, loops and `@jitable` functions, and no
  `super()`. Methods of one name, in any agent or bandit, have the same arguments.
- A very short run is not compiled, so `--steps 100` lets you print and debug.
- A new setting is a field of `Hyperparameters`, read in setup.py, listed in `SETTINGS`, and an
  argument of `learn`.
"""

from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.double_q import DoubleQ
from mdpdsl.learning.agents.dyna_q import DynaQ
from mdpdsl.learning.agents.expected_sarsa import ExpectedSarsa, NStepExpectedSarsa
from mdpdsl.learning.agents.monte_carlo import MonteCarlo
from mdpdsl.learning.agents.monte_carlo_prediction import MonteCarloPrediction
from mdpdsl.learning.agents.off_policy_control import OffPolicyControl
from mdpdsl.learning.agents.off_policy_prediction import OffPolicyPrediction
from mdpdsl.learning.agents.q_lambda import QLambda
from mdpdsl.learning.agents.q_learning import QLearning, TreeBackup
from mdpdsl.learning.agents.reinforce import ActorCritic, Reinforce
from mdpdsl.learning.agents.sarsa import NStepSarsa, Sarsa
from mdpdsl.learning.agents.sarsa_lambda import ExpectedSarsaLambda, SarsaLambda
from mdpdsl.learning.agents.td import TD, NStepTD
from mdpdsl.learning.agents.td_lambda import TDLambda

CONTROL: dict[str, type[BaseAgent]] = {
    "q-learning": QLearning,
    "double-q": DoubleQ,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "monte-carlo": MonteCarlo,
    "dyna-q": DynaQ,
    "reinforce": Reinforce,
    "actor-critic": ActorCritic,
}
"""These learn Q, and a policy of their own."""
PREDICTION: dict[str, type[BaseAgent]] = {"td": TD, "monte-carlo": MonteCarloPrediction}
"""These learn V for a given policy."""
VARIANTS: dict[type[BaseAgent], dict[str, type[BaseAgent]]] = {
    QLearning: {"n": TreeBackup, "lambda": QLambda},
    Sarsa: {"n": NStepSarsa, "lambda": SarsaLambda},
    ExpectedSarsa: {"n": NStepExpectedSarsa, "lambda": ExpectedSarsaLambda},
    TD: {"n": NStepTD, "lambda": TDLambda},
    MonteCarlo: {"behaviour": OffPolicyControl},
    MonteCarloPrediction: {"behaviour": OffPolicyPrediction},
}
"""The class that takes an algorithm's place when one of these settings is given."""
