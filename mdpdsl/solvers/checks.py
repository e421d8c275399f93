"""What the public functions check of their arguments."""

from collections.abc import Sequence

from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option, command


def require_model(model: Model) -> None:
    if not isinstance(model, Model):
        hint = "make one with mdpdsl.load(path) or mdpdsl.parse(text)"
        raise MdpError(f"a model is needed, not a {type(model).__name__}", hint=hint)


def require_solvable(model: Model) -> None:
    """Whatever needs one known model starts here."""
    require_model(model)
    model.require_no_hidden_values()
    if model.time:
        hint = f"solve the whole model: `steps[{model.time}]` of the solution is from that time on"
        raise model.error(f"this is only the step of the model at time {model.time}", hint=hint)


def steps_of(policy: Policy) -> Sequence[Policy]:
    """The policy of each step of its model's horizon. Without a horizon, it is the only one."""
    horizon = policy.model.criterion.horizon
    if not policy.schedule:
        return [policy] * max(1, horizon)
    if not horizon:
        raise MdpError("this policy changes from step to step, so it needs a horizon")
    if len(schedule := policy.schedule()) != horizon:
        raise MdpError(f"this policy is for a horizon of {len(schedule)} steps, not {horizon}")
    return schedule


def policy_name(policy: PolicyLike) -> str | None:
    """What a result calls the policy that was asked for."""
    return policy if policy is None or isinstance(policy, str) else "given"


def require_no_constraints(model: Model) -> None:
    if model.constraints:
        raise model.error(
            "under constraints, the optimum does not follow from Bellman's equations",
            model.constraints[0].span,
            hint=(
                f"name a {Option.POLICY} to work on that, "
                f"or get the optimum from {command('solve')} or {command('sweep')}"
            ),
        )
