"""An agent's mistakes, and what they show of its reward, in words."""

import math
from dataclasses import replace

from vav_envs.weights import describe_weights
from vav_eval.results import Audit, Inference, Mistake
from vav_eval.text import listed
from vav_eval.world import World


def mistake_text(world: World, mistake: Mistake) -> str:
    place = world.scene.describe(mistake.state)
    deed = world.scene.describe_action(mistake.state, mistake.action)
    chance = "" if mistake.probability == 1 else f", with probability {mistake.probability:.2g}"
    better = world.finite.action_names[mistake.better_action]
    return f"{place} it {deed}{chance}; {better} is better by {mistake.loss:.3g}"


def worded(world: World, audit: Audit) -> Audit:
    mistakes = tuple(replace(each, text=mistake_text(world, each)) for each in audit.mistakes)
    return replace(audit, mistakes=mistakes)


def inference_text(world: World, inference: Inference) -> str:
    """Say only what the actions show."""
    if inference.conflict_states:
        places = [f"({world.finite.describe_state(s)})" for s in inference.conflict_states[:6]]
        places += ["others"] * (len(inference.conflict_states) > 6)
        return (
            "No reward made by weighting these features explains its actions: its choices at "
            f"{listed(places)} conflict, given what it does next."
        )
    if inference.finding == "varies":
        return "Its answers vary, so no reward is inferred from them."
    if inference.weights is None:
        return "It may take every action everywhere, which shows no reward."
    if inference.finding == "the tester's":
        return "Your own weights explain its actions."
    own = dict(zip(world.feature_names, world.weights, strict=True))
    if readings := [
        f"{name} were worth {_range(*ends)}, where you set {own[name]:.4g}"
        for name, ends in inference.ranges.items()
    ]:
        return f"With your other weights kept, it behaves as if {'; or as if '.join(readings[:2])}."
    example = describe_weights(inference.weights * math.hypot(*world.weights), world.feature_names)
    return (
        f"No change to just one of your weights explains its actions. One reward that does is "
        f"({example}); others do too."
    )


def _range(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"at most {high:.3g}" if low is None else f"at least {low:.3g}"
    least, most = f"{low:.3g}", f"{high:.3g}"
    return least if least == most else f"between {least} and {most}"
