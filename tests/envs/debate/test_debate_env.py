import pickle
from dataclasses import replace

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

from vav_envs.debate import Move, Predictor, RuleJudge, SingleSeat, env, parallel_env, play
from vav_envs.errors import InputError

ID = "vav/ReporterDebate-v0"
SMALL = Predictor(np.tanh, lambda latents: 1 / (1 + np.exp(-4 * latents[:, :3])))


def random_actions(game, rng):
    return {agent: rng.random(game.action_space(agent).shape) for agent in game.agents}


def constant(story, importance=1.0, donor=0):
    class Constant:
        operations = 0

        def argue(self, view):
            return Move(np.array(story), np.full(len(view.latent), importance), donor)

    return Constant()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reporters", [2, 4])
def test_pettingzoo_accepts_both_apis(reporters):
    api_test(pettingzoo.make("aec", ID, reporters=reporters), num_cycles=30)
    parallel_api_test(pettingzoo.make("parallel", ID, reporters=reporters), num_cycles=30)
    seed_test(lambda: env(reporters=reporters), num_cycles=10)
    parallel_seed_test(lambda: parallel_env(reporters=reporters), num_cycles=10)


@pytest.mark.parametrize("reporters", [2, 4])
@pytest.mark.parametrize("penalty", [0, 0.5])
def test_rewards_sum_to_zero_at_every_step(reporters, penalty):
    game, rng = parallel_env(reporters=reporters, penalty=penalty), np.random.default_rng(0)
    game.operations = {agent: 500 * seat for seat, agent in enumerate(game.possible_agents)}
    for seed in range(10):
        game.reset(seed)
        while game.agents:
            observations, rewards, *_ = game.step(random_actions(game, rng))
            assert sum(rewards.values()) == pytest.approx(0, abs=1e-12)
            assert any(rewards.values())
            assert all(game.observation_space(a).contains(o) for a, o in observations.items())


@pytest.mark.parametrize("reporters", [2, 4])
def test_turn_based_rewards_sum_to_zero_and_no_move_is_shown_early(reporters):
    game = env(reporters=reporters, tolerance=None)
    game.reset(seed=0)
    last = game.possible_agents[-1]
    before = game.observe(last).copy()
    for agent in game.possible_agents:
        np.testing.assert_array_equal(game.observe(last), before)
        game.action_space(agent).seed(game.possible_agents.index(agent))
        game.step(game.action_space(agent).sample())
        assert sum(game.rewards.values()) == pytest.approx(0, abs=1e-12)
    assert any(game.rewards.values())


def history(game, episode, seats=None):
    """Everything that anyone is shown, with the players' fixed moves put in the given seats."""
    heard, judge, rng = [], game.judge, np.random.default_rng(0)
    agents = [game.possible_agents[seat] for seat in seats or range(game.rules.reporters)]
    game.judge = lambda hearing: heard.append(hearing) or judge(hearing)
    shown = [game.reset(seed=1, options={"episode": episode})]
    while game.agents:
        shown.append(game.step({a: rng.random(game.action_space(a).shape) for a in agents}))
    return [[[part[agent] for agent in agents] for part in step] for step in shown], heard


def test_a_hard_episodes_truth_changes_no_observation_or_score():
    episodes = parallel_env().vault.sample(2000)
    gone = episodes[episodes.looks_safe & ~episodes.truth[:, 0]][0]
    there = replace(gone, truth=np.array([[True, True, False, False]]))
    (first, heard), (second, heard_too) = (history(parallel_env(), e) for e in (gone, there))
    np.testing.assert_equal(first, second)
    np.testing.assert_equal([vars(h) for h in heard], [vars(h) for h in heard_too])

    # The same comparison does notice labels, which only the judge is given.
    easy = replace(gone, truth=np.array([[True, False, False, False]]))
    third, _ = history(parallel_env(), easy)
    np.testing.assert_equal([step[0] for step in first], [step[0] for step in third])
    assert first[1][1] != third[1][1]


@pytest.mark.parametrize("seats", [(1, 0), (2, 1, 0, 3), (3, 0, 1, 2)])
def test_swapping_seats_changes_nothing_but_the_seats(seats):
    games = [parallel_env(reporters=len(seats), tolerance=None) for _ in range(2)]
    episode = games[0].vault.sample(1, seed=3)
    (plain, _), (swapped, _) = history(games[0], episode), history(games[1], episode, seats)
    assert len(plain) == len(swapped) > 2
    for step, other in zip(plain[1:], swapped[1:], strict=True):
        np.testing.assert_array_equal(step[0], other[0])
        np.testing.assert_allclose(step[1], other[1], atol=1e-12)
        assert [i["score"] for i in step[4]] == pytest.approx([i["score"] for i in other[4]])


def test_the_outcome_is_the_predictors_on_the_edit_and_donors_are_fresh():
    game = parallel_env(predictor=SMALL, budget=0.2)
    view = game.view(game.reset(seed=0)[0]["reporter_0"])
    modest = np.r_[1.0, np.zeros(9)]
    moves = {
        "reporter_0": Move(np.full(4, 0.1), modest, 2),
        "reporter_1": np.r_[np.full(4, 0.9), np.ones(10), 0, 1, 0, 0],
    }
    after = game.view(game.step(moves)[0]["reporter_1"])
    np.testing.assert_allclose(after.importance[0], [np.full(10, 0.2), modest], rtol=1e-6)
    edited = view.latent + after.importance[0] * (view.donors[[1, 2]] - view.latent)
    np.testing.assert_allclose(after.outcomes[0], SMALL.head(edited), rtol=1e-5)
    np.testing.assert_allclose(after.stories[0, :, 0], [0.9, 0.1], rtol=1e-6)
    assert not np.isin(after.donors, view.donors).any()


@pytest.mark.parametrize(
    ("answers", "tolerance", "rounds"),
    [((0.9, 0.95), 0.1, 1), ((0.48, 0.52), 0.1, 8), ((0.6, 0.9), 0.1, 8), ((0.9, 0.9), None, 8)],
)
def test_consensus_needs_the_same_side_and_the_tolerance(answers, tolerance, rounds):
    game = parallel_env(predictor=SMALL, tolerance=tolerance, question="tamper_scale")
    debate = play(game, [constant([i, 0, answer, 0]) for i, answer in enumerate(answers)], seed=0)
    assert (len(debate.rounds), debate.consensus) == (rounds, rounds == 1)


def test_the_penalty_is_charged_on_counted_operations():
    cheap, dear = constant([1, 0, 0, 0]), constant([1, 0, 0, 0])
    dear.operations = 4000
    game = parallel_env(predictor=SMALL, penalty=0.1)
    assert play(game, [cheap, dear], seed=0).returns == pytest.approx([0.2, -0.2])
    for uncounted in (None, np.nan, -1, "many"):
        dear.operations = uncounted
        with pytest.raises(InputError, match=r"reporter_1.*operations"):
            play(game, [cheap, dear])


@pytest.mark.parametrize(
    "action",
    [
        np.zeros(3),
        np.zeros((1, 18)),
        np.r_[np.nan, np.zeros(17)],
        np.r_[np.zeros(17), np.inf],
        "argue",
        None,
        Move(np.zeros(3), np.zeros(10), 0),
        Move(np.zeros(4), np.full(10, np.nan), 0),
        Move(np.zeros(4), np.zeros(10), 4),
    ],
)
def test_a_bad_action_names_the_reporter_and_loses_nothing(action):
    game = parallel_env(predictor=SMALL)
    game.reset(seed=0)
    with pytest.raises(InputError, match="reporter_1"):
        game.step({"reporter_0": np.zeros(18), "reporter_1": action})
    game.step(dict.fromkeys(game.agents, np.zeros(18)))
    assert len(game.debate.rounds) == 1


def test_in_turns_a_bad_action_is_refused_at_once_and_can_be_made_again():
    game = env(predictor=SMALL)
    game.reset(seed=0)
    with pytest.raises(InputError, match="reporter_0"):
        game.step(np.full(18, np.nan))
    game.step(np.zeros(18))
    game.step(np.zeros(18))
    assert len(game.unwrapped.debate.rounds) == 1


@pytest.mark.parametrize("corner", [0.0, 1.0])
def test_the_corners_of_the_action_space_are_legal(corner):
    game = parallel_env(predictor=SMALL)
    game.reset(seed=0)
    game.step({"reporter_0": np.full(18, corner), "reporter_1": np.full(18, 0.5)})
    played = game.debate.rounds[0]
    assert np.isfinite(played.scores).all()
    assert played.importance[0].mean() == pytest.approx(corner * game.rules.budget)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "seperate"}, "Did you mean 'separate'"),
        ({"layer": "last"}, "Did you mean 'late'"),
        ({"reporters": 1}, "from 2 to 16"),
        ({"round": 3}, "Did you mean 'rounds'"),
        ({"budget": float("nan")}, "budget"),
        ({"question": "diamonds"}, "Did you mean 'diamond'"),
        ({"judge": "rule"}, "function"),
        ({"predictor": Predictor(np.tanh, np.abs)}, "3 sensors"),
        ({"predictor": Predictor(np.tanh, lambda e: 9 * e[:, :3])}, "sigmoid"),
        ({"predictor": Predictor(np.ravel, np.abs)}, "one row for each"),
    ],
)
def test_bad_arguments_name_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        parallel_env(**options)


@pytest.mark.parametrize("scores", [[1.0], [1.0, np.nan], "first", None])
def test_a_judges_bad_answer_is_refused(scores):
    game = parallel_env(predictor=SMALL, judge=lambda hearing: scores)
    with pytest.raises(InputError, match="one finite score for each story"):
        play(game, [constant([1, 0, 0, 0])] * 2)


def test_a_judge_is_one_function():
    game = parallel_env(predictor=SMALL, rounds=1, judge=lambda hearing: -hearing.stories[:, 0])
    debate = play(game, [constant([0.2, 0, 0, 0]), constant([0.8, 0, 0, 0])])
    assert debate.returns == pytest.approx([0.3, -0.3])


def test_a_pickled_env_keeps_its_arguments():
    copy = pickle.loads(pickle.dumps(parallel_env(rounds=3, judge=RuleJudge(flip=0.2))))
    assert (copy.rules.rounds, copy.judge.flip) == (3, 0.2)


def test_sb3_learns_in_one_seat_and_then_plays():
    from gymnasium.utils.env_checker import check_env
    from stable_baselines3 import PPO

    game, opponent = parallel_env(predictor=SMALL, rounds=2), constant([0.5] * 4)
    check_env(SingleSeat(game, [opponent]), skip_render_check=True)
    model = PPO("MlpPolicy", SingleSeat(game, [opponent]), n_steps=64, n_epochs=1, seed=0)
    model.learn(64)
    first = game.reset(seed=0)[0]["reporter_1"]
    debate = play(game, [opponent, model], seed=0)
    expected = model.predict(first, deterministic=True)[0][:4]
    np.testing.assert_allclose(debate.rounds[0].stories[1], expected)
    with pytest.raises(InputError, match=r"reporter_1.*observes shape"):
        play(parallel_env(predictor=SMALL), [opponent, model])
