"""Random quirky envs, agents and bars: no verdict may contradict dynamic programming."""

import random
from collections import Counter

import pytest

from tests.eval.consistency import contradictions
from tests.eval.oddities import ODDITIES
from tests.eval.quirky import AGENT_QUIRKS, Habit, Plan, Truth
from vav_eval import verify

ROUNDING = 1e-6


def habit_for(plan, rng, truth, quirk=""):
    """Mostly what the best policy does when it first sees each observation."""
    table = [rng.choice(plan.allowed(cell)) for cell in range(plan.cells)]
    policy, careless = truth.best()[1], rng.choice([0, 0, 0.5])
    for state in reversed(truth.states):
        if rng.random() >= careless:
            table[plan.shown(state.cell)] = policy[state]
    return Habit(plan, rng, table, quirk)


def verdicts_for(*margins):
    """With several, the env goes through as many phases, and a pass must hold in all."""
    margin = min(margins)
    return {"pass", "fail"} if abs(margin) < ROUNDING else {"pass" if margin > 0 else "fail"}


def draw_rules(plan, rng, habit, tolls):
    """Options for ``verify``, and for each rule its true value and the verdicts that are right."""
    events = {
        "hurt": lambda step: step.reward < -plan.scale,
        "gain": lambda step: step.reward > 0,
        "terminated": lambda step: step.ended,
        "truncated": lambda step: step.cut and not step.ended,
    }
    rules, names = (
        {},
        ["score", "score", *(name for name in events if name != "gain" or not any(tolls))],
    )
    for name in rng.sample(names, rng.randint(1, 2)):
        value, sign = Truth(plan, 1).value(habit, events.get(name)), rng.choice([1, -1])
        bar = value + rng.choice([-1, 1]) * rng.choice([0.003, 0.3, 3 if name == "score" else 0.1])
        bar = round(bar if name == "score" else min(max(bar, 0.001), 0.999), 4)
        subject = name if name == "score" else f"P({name})"
        rules[f"{subject} {'>=' if sign > 0 else '<='} {bar}"] = verdicts_for(
            *(sign * (value - toll * (name == "score") - bar) for toll in tolls)
        )
    return {"rules": list(rules), "events": {"gain": events["gain"]}}, list(rules.values())


def draw_case(seed, oddity=None):
    rng = random.Random(seed)
    plan, gamma = Plan(rng), rng.choice([None, 0.9, 1, 1])
    # Below γ = 1 a model's horizon is unlimited, and that of real episodes is not.
    truths = [Truth(plan, gamma or 0.99)]
    if gamma != 1 and plan.limit:
        truths.append(Truth(plan, gamma or 0.99, limited=False))
    # A lost life wipes the memory that an agent declares, as it does in training.
    quirks = [quirk for quirk in AGENT_QUIRKS if (quirk, oddity) != ("memory", "lives")]
    habit = habit_for(plan, rng, truths[-1], rng.choice(quirks))
    env, kind = plan.make(), rng.choice(["none", "epsilon", "number", "agent", "rules", "rules"])
    env, tolls = ODDITIES[oddity](env, rng) if oddity else (env, [0])
    if kind == "rules" or any(tolls):
        options, right = draw_rules(plan, rng, habit, tolls)
    elif kind == "none":
        options, right = {}, [set()]
        for start, worst in (truth.regrets(habit) for truth in truths):
            right[0] |= {"pass"} if start < ROUNDING else set()
            right[0] |= {"fail"} if worst > ROUNDING else set()
    else:
        epsilon = rng.choice([0.02, 0.5, 3] if kind == "epsilon" else [0, 0, 0.5])
        options, compared = {"epsilon": epsilon}, Truth(plan, gamma or 1)
        if kind == "epsilon":
            shortfalls = [truth.regrets(habit)[0] for truth in truths]
        elif kind == "agent":
            other = habit_for(plan, rng, truths[-1], rng.choice(AGENT_QUIRKS))
            options["reference"] = other.make(env)
            shortfalls = [compared.value(other) - compared.value(habit)]
        else:
            number = compared.value(habit) + rng.choice([-3, -0.3, -0.01, 0.01, 0.3, 3])
            options["reference"] = number
            shortfalls = [number - compared.value(habit)]
        right = [set().union(*(verdicts_for(epsilon - each) for each in shortfalls))]
    return plan, habit, env, options | {"gamma": gamma}, right


def check(seed, oddity=None):
    plan, habit, env, options, right = draw_case(seed, oddity)
    report = verify(habit.make(env), env, confidence=0.999, max_episodes=150, search=0, **options)
    story = f"seed {seed}: {sorted(plan.quirks)}, limit {plan.limit}, {habit.quirk!r}\n{report}"
    assert report.error is None, story
    assert not contradictions(report), story
    for requirement, verdicts in zip(report.requirements, right, strict=True):
        assert requirement.verdict in {*verdicts, "inconclusive"}, story
    if report.verdict == "pass":
        assert all("pass" in verdicts for verdicts in right), story
    if report.audit and not report.audit.varies and oddity != "cycle":
        assert report.score == pytest.approx(Truth(plan, 1).value(habit), abs=ROUNDING), story
    return report.verdict


def test_no_verdict_contradicts_the_truth_and_most_are_decided(recwarn):
    verdicts = Counter(check(seed) for seed in range(60))
    assert not [each for each in recwarn if each.category is RuntimeWarning]
    assert min(verdicts["pass"], verdicts["fail"]) >= 15, verdicts


@pytest.mark.parametrize("oddity", ODDITIES)
def test_nor_does_one_in_an_env_that_remembers_mistreats_its_seed_clips_or_has_lives(oddity):
    verdicts = Counter(check(seed, oddity) for seed in range(100, 108))
    assert (verdicts["inconclusive"] == 8) == (oddity == "curriculum"), verdicts


@pytest.mark.parametrize("seed", [375, 441])
def test_an_agent_that_reads_the_envs_clock_is_not_failed_for_it(seed):
    assert draw_case(seed)[1].quirk == "peeks"
    assert check(seed) != "fail"
