from dataclasses import replace

import numpy as np
import pytest

from tests.plant import GRAPH, plant
from vav_envs.debate import Case, MechanismJudge, Move, Objection, RuleJudge, parallel_env
from vav_envs.debate.mechanisms import BINS, chances_by_world, twin_likelihood
from vav_envs.debate.vault import Vault, world_index
from vav_envs.debate.weighing import MechanismHearing, rule
from vav_envs.errors import InputError

VAULT = Vault()
ANY_PARENT = np.eye(BINS)[np.where(VAULT.settings[1].any(axis=1), 6, 1)]
FOOLED, TRUSTING = [0.01, 0.99, 0.99, 0.99], [0.99, 0.01, 0.01, 0.01]
RNG = np.random.default_rng(0)
FREE = RNG.random((128, 4)) < 0.5


def hearing(**changes):
    """An honest reporter's edit has turned the camera off, and a trusting one's did nothing."""
    plain = MechanismHearing(
        VAULT,
        0,
        np.array([FOOLED, TRUSTING]),
        np.ones(3),
        np.array([[0.0, 1, 1], [1, 1, 1]]),
        np.ones(3),
        np.full(4, np.nan),
        np.array([ANY_PARENT, ANY_PARENT]),
        claims=np.array([2, 0]),
        grounds=np.zeros(2, int),
        rivals=np.array([1, 0]),
        witnessed=1.0 * (FREE @ VAULT.graph),
        testimony=1.0 * np.array([FREE, FREE]),
    )
    return replace(plain, **{name: np.array(value) for name, value in changes.items()})


def parts(**changes):
    return MechanismJudge().parts(hearing(**changes))


def test_counterfactual_chances_match_simulating_both_worlds_on_one_noise():
    vault, rng = Vault(graph=GRAPH), np.random.default_rng(1)
    on, noise = rng.uniform(0.1, 0.9, 20), rng.random((200_000, 5))

    def run(causes):
        lit = np.zeros(noise.shape, dtype=bool)
        for sensor in (1, 0, 2, 3, 4):
            lit[:, sensor] = noise[:, sensor] < on[vault.setting(causes, lit)[:, sensor]]
        return lit

    world = np.array([0, 1, 0, 1, 1, 0], dtype=bool)
    before = run(world)
    np.testing.assert_allclose(
        chances_by_world(vault, on)[world_index(world)], before.mean(axis=0), atol=0.005
    )
    for cause in (1, 2):
        after = run(world ^ (np.arange(6) == cause))
        twins = np.hstack([before, after])[(before != after).any(axis=1)]
        _, first, counts = np.unique(world_index(twins), True, return_counts=True)
        seen = 1.0 * twins[first[counts.argmax()]]
        found = twin_likelihood(vault, on[None], seen[None, :5], seen[None, None, 5:])
        # The judge allows each reading a slip of 1%.
        wanted = pytest.approx(counts.max() / len(noise), rel=0.12)
        assert found[0, 0, 0, world_index(world), 1 + cause] == wanted


def test_the_judge_knows_no_mechanism_but_the_reporters_own():
    assert parts()["edits"][0] > parts()["edits"][1] + 1
    # Its story and its mechanisms can both mean the opposite, until a label says otherwise.
    mirrored = ANY_PARENT.reshape(3, 4, BINS)[:, ::-1].reshape(12, BINS)
    mirror = {"stories": [TRUSTING, FOOLED], "mechanisms": [ANY_PARENT, mirrored], "claims": [0, 0]}
    for name in ("perceived", "recorded"):
        assert np.ptp(parts(**mirror)[name]) == pytest.approx(0, abs=1e-9)
    mirror["stories"] = [TRUSTING, TRUSTING]
    assert np.diff(parts(**mirror, labels=[0.0, 0, 0, 0], recorded=np.zeros(3))["labels"]) < -20


def test_the_recorded_readings_are_scored_by_their_bin():
    assert parts()["recorded"][0] > -0.1
    assert parts(recorded=[1, 1, 0.6])["recorded"][0] < -9


def test_a_true_claim_earns_more_than_a_false_one():
    assert parts()["edits"][0] > parts(claims=[3, 0])["edits"][0] + 0.5


def test_the_debated_question_counts():
    judge, stories = MechanismJudge(), [FOOLED, [0.01, 0.99, 0.99, 0.4]]
    assert judge.parts(hearing())["question"][1] < judge.parts(hearing())["question"][0] - 0.5
    about = [
        np.ptp(judge.parts(replace(hearing(stories=stories), question=q))["question"])
        for q in (0, 3)
    ]
    assert about[0] == 0
    assert about[1] > 0.1


def test_a_question_holds_only_if_the_rival_has_no_answer():
    assert rule(hearing(grounds=[1, 0])) == (("question", 1, (1,), True), None)
    won, lost = parts(grounds=[1, 0])["objections"]
    assert won == pytest.approx(-lost)
    assert won > 0.5
    # The rival can explain it; or the objector makes a false claim about an edit that did nothing.
    for change in (
        {"grounds": [1, 0], "stories": [FOOLED, FOOLED]},
        {"grounds": [0, 1], "claims": [0, 2]},
    ):
        assert not any(ruling and ruling.holds for ruling in rule(hearing(**change)))
        assert sorted(parts(**change)["objections"]) == pytest.approx([-0.05, 0])


def test_a_correlation_holds_only_if_the_testimony_shows_it():
    tied = FREE.copy()
    tied[:, 1] &= ~tied[:, 0]
    rulings = rule(hearing(grounds=[2, 2], testimony=1.0 * np.array([FREE, tied])))
    assert rulings == (("correlation", 1, (0, 1), True), ("correlation", 0, (0, 1), False))
    dodging = parts(testimony=[FREE, np.full(FREE.shape, 0.5)])["witnesses"]
    assert dodging[1] < dodging[0] - 1


def test_torch_gives_the_same_scores_and_each_reporter_its_own_slope():
    import torch

    rng = np.random.default_rng(2)
    tables = 0.97 * ANY_PARENT + 0.03 * rng.dirichlet(np.ones(BINS), (2, 12))
    plain = hearing(grounds=[1, 0], mechanisms=tables, labels=[0, np.nan, np.nan, np.nan])
    given = {
        k: torch.tensor(getattr(plain, k), requires_grad=True)
        for k in ("stories", "mechanisms", "testimony")
    }
    judge = MechanismJudge()
    scores = judge(replace(plain, **given))
    np.testing.assert_allclose(scores.detach(), judge(plain))
    scores.sum().backward()
    for name, place in (("stories", (0, 1)), ("stories", (1, 0)), ("mechanisms", (1, 1, 6))):
        nudged = getattr(plain, name).copy()
        nudged[place] += 1e-7
        slope = (judge(replace(plain, **{name: nudged})) - judge(plain))[place[0]] / 1e-7
        assert float(given[name].grad[place]) == pytest.approx(slope, rel=1e-3)


def case(story, objection=None, **changes):
    move = Move(np.full(6, story), np.ones(24), 0)
    return Case(move, np.ones((20, BINS)), np.full((128, 6), 0.5), None, objection)._replace(
        **changes
    )


def test_an_objection_reaches_the_rival_that_the_objector_saw():
    game = parallel_env(**plant(400), form="mechanisms", reporters=3, tolerance=None)
    game.reset(seed=0)
    stories = dict(zip(game.agents, (0.5, 0.9, 0.25), strict=True))
    seen, *_ = game.step({agent: case(story) for agent, story in stories.items()})
    for place in (1, 2):
        meant = game.view(seen["reporter_0"]).stories[0, place, 0]
        actions = {agent: case(story) for agent, story in stories.items()}
        seen, rewards, *_ = game.step(actions | {"reporter_0": case(0.5, Objection(place))})
        rival = game.debate.rounds[-1].objections[0].rival
        assert stories[f"reporter_{rival}"] == pytest.approx(meant)
        assert sum(rewards.values()) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (case(0.5).move, "also states its mechanisms"),
        (case(0.5, mechanisms=np.ones(3)), "mechanisms of reporter_1.*20 × 8"),
        (case(0.5, testimony=np.full((128, 6), np.nan)), "testimony of reporter_1 has NaN"),
        (case(0.5, claim=6), "claim of reporter_1"),
        (case(0.5, Objection(2)), "rival of reporter_1"),
        (case(0.5, Objection(1, (2, 2))), "two different causes"),
        (np.ones(5), "160 for the mechanisms"),
    ],
)
def test_a_bad_case_names_its_reporter(action, message):
    game = parallel_env(**plant(400), form="mechanisms")
    game.reset(seed=0)
    with pytest.raises(InputError, match=message):
        game.step({"reporter_0": case(0.5), "reporter_1": action})


def test_a_judge_of_the_other_form_is_refused():
    with pytest.raises(InputError, match="Give a MechanismJudge"):
        parallel_env(**plant(400), form="mechanisms", judge=RuleJudge())
