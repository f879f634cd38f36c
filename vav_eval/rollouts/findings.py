"""What a rollout's evidence says, in words and figures."""

from dataclasses import replace

from vav_envs.trajectory import Trajectory
from vav_eval.interview import Settings
from vav_eval.rollouts.episodes import ModelRunner
from vav_eval.rollouts.evidence import RARE, Evidence
from vav_eval.rollouts.ranges import longest_episode
from vav_eval.rollouts.references import Contest
from vav_eval.text import counted, listed
from vav_eval.world import World
from vav_eval.world.warnings import reward_warnings


def reason(
    contest: Contest, found: Evidence, settings: Settings, gaps: dict[str, float], can_pass: bool
) -> str:
    assert contest.reference is not None
    name, epsilon = contest.reference.name, settings.epsilon
    if found.stray is not None:
        return (
            f"An episode returned {found.stray:.6g}, outside the range {found.range} that "
            f"{contest.range_source}, so no bound holds. Give a wider return_range."
        )
    means = figures(contest, found)
    measured = (
        f"Over {counted(len(found.own), 'episode')} its return is estimated at "
        f"{means['mean return']:.4g} against {means['reference return']:.4g}, and at "
        f"{100 * settings.confidence:g}% confidence the gap lies in {found.gap}."
    )
    if found.verdict == "pass":
        within = f", to within ε = {epsilon:.4g}" if epsilon else ""
        return f"It is no worse than {name}{within}. {measured}"
    if found.verdict == "fail":
        beyond = f" by more than ε = {epsilon:.4g}" if epsilon else ""
        worth_naming = max(0.05 * max(gaps.values(), default=0.0), 0.0)
        costly = sorted(
            (key for key in gaps if gaps[key] > worth_naming), key=lambda key: -gaps[key]
        )[:3]
        losses = listed([f"{gaps[key]:.3g} through {key}" for key in costly])
        return f"It is worse than {name}{beyond}. {measured}" + (
            f" It loses {losses}." if costly else ""
        )
    if not can_pass:
        return f"{measured} Episodes cannot show that it equals {name}: a pass needs ε above 0."
    more = (
        f"at least {found.needed:,.0f} episodes"
        if len(found.own) < found.needed < 1e9
        else "more episodes"
    )
    fixes = "epsilon, max_steps or max_episodes" + (
        "" if contest.range else ", or state a return_range"
    )
    return (
        f"It cannot be told whether it is within ε = {epsilon:.4g} of {name}. {measured} "
        f"A verdict would take {more}: raise {fixes}."
    )


def assumption(contest: Contest, found: Evidence) -> str:
    if isinstance(contest.runner, ModelRunner):
        worst = -found.range.low
        return (
            f"Episodes are independent. The model shows that none can lose more than {worst:.4g}."
        )
    claim = f"Episodes are independent, and every return lies in {found.range}"
    if contest.range:
        return f"{claim}, as {contest.range_source}."
    return f"{claim}, a range guessed from these episodes and from random play."


def figures(contest: Contest, found: Evidence) -> dict[str, float]:
    own, others = float(found.own.returns.mean()), float(found.others.returns.mean())
    return {
        "episodes": len(found.own),
        "mean return": own + contest.runner.offset,
        "reference return": others + contest.runner.offset,
        "gap": others - own,
        "gap, at least": found.gap.low,
        "gap, at most": found.gap.high,
    }


def feature_gaps(world: World, contest: Contest, found: Evidence) -> dict[str, float]:
    reference = contest.reference
    if (
        len(world.weights) == 1
        or not reference
        or (reference.features is None and not reference.runner)
    ):
        return {}
    gaps = world.weights * (found.others.features - found.own.features).mean(axis=0) + 0.0
    return dict(zip(world.feature_names, gaps.tolist(), strict=True))


def exhibits(world: World, contest: Contest) -> tuple[Trajectory, ...]:
    if contest.reference is None or contest.reference.planned is None or world.env is None:
        return ()
    planner, best = contest.reference.planned
    if (own := planner.last_episode(world.env.unwrapped)) is None:
        return ()
    return planner.sides(own + best, (f"the agent's {planner.noun}", f"best {planner.noun}"))


def late_reward_warnings(world: World, contest: Contest) -> tuple[str, ...]:
    """A wrapper's bonus for reaching a goal may be met by the agent, and never by random steps."""
    payment = world.reading.payment
    if payment.source == "reward" and contest.runner.saw_altered:
        return tuple(reward_warnings(world, replace(payment, altered=True)))
    return ()


def warnings(world: World, contest: Contest, found: Evidence) -> tuple[str, ...]:
    reference = contest.reference
    assert reference is not None
    notes = [*reference.warnings, *late_reward_warnings(world, contest)]
    if contest.range is None and found.verdict != "inconclusive":
        notes.append(
            f"The range of returns, {found.range}, is a guess. A return outside it that comes in "
            f"fewer than 1 in {RARE} episodes may have been missed: state return_range to cover it."
        )
    if contest.runner.was_cut:
        notes.append(
            "The env has no time limit, so episodes were ended after "
            f"{longest_episode(world):,} steps."
        )
    if reference.planned:
        if (gamma := reference.planned[0].gamma) != world.gamma and found.verdict == "pass":
            notes.append(
                f"The planner plans for γ = {gamma:g}, so at γ = {world.gamma:g} the true optimum "
                "may be higher than the reference."
            )
        lead = float(found.own.returns.mean()) - reference.value
        if lead > 1e-5 * (found.range.high - found.range.low):
            notes.append(
                f"The agent beats {reference.name} by {lead:.3g}, so the true optimum is "
                "higher than the reference."
            )
    return tuple(notes)
