import random
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers
from minigrid.envs import EmptyEnv
from scipy import stats

from vav_envs import NoModelError, tabular_model
from vav_envs.reading.reader import read_env
from vav_envs.scene import Marks
from vav_envs.tabular.following import Follower, observation_key
from vav_envs.wrappers import RewardFeatures
from vav_eval import load_report, verify
from vav_eval.world import open_world

pytestmark = pytest.mark.filterwarnings("ignore:.*ReseedWrapper")


def gap(**options):
    return gym.make("MiniGrid-LavaGapS5-v0", **{"max_steps": 12} | options)


def forward(_):
    return 2


@pytest.mark.parametrize(
    ("name", "best", "starts"),
    [
        ("Empty-5x5", 0.955, 1),
        ("DistShift1", 0.953571429, 1),
        ("LavaGapS5", 0.946, 3),
        ("DoorKey-5x5", 0.9646, 48),
    ],
)
def test_stock_envs_have_their_known_best_scores(name, best, starts):
    report = verify(forward, f"MiniGrid-{name}-v0", gamma=1, tests=[])
    assert report.audit.optimal_value == pytest.approx(best, abs=1e-8)
    assert np.count_nonzero(report.world.model.start) == starts
    assert (report.verdict, report.audit.value) == ("fail", 0)


class Moves(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(3)

    def action(self, action):
        return [2, 0, 1][action]


class Fines(gym.Wrapper):
    """For running out of time, and for the first turn to the left."""

    def reset(self, **arguments):
        self.turned = False
        return self.env.reset(**arguments)

    def step(self, action):
        seen, reward, ended, cut, info = self.env.step(action)
        fine, self.turned = action == 0 and not self.turned, self.turned or action == 0
        return seen, reward - 5 * cut - fine, ended, cut, info


WRAPPED = {
    "bare": gap,
    "flattened": lambda: gym.wrappers.FlattenObservation(wrappers.ImgObsWrapper(gap())),
    "flat": lambda: wrappers.FlatObsWrapper(gap()),
    "full": lambda: wrappers.FullyObsWrapper(gap()),
    "pixels": lambda: wrappers.RGBImgPartialObsWrapper(gap(), tile_size=2),
    "one hot": lambda: wrappers.OneHotPartialObsWrapper(gap()),
    "narrow": lambda: wrappers.ViewSizeWrapper(gap(), 3),
    "reseeded": lambda: wrappers.ReseedWrapper(gap(), seeds=[0, 1, 2, 3]),
    "three actions": lambda: Moves(gap()),
    "no death": lambda: wrappers.NoDeath(gap(), ("lava",)),
    "squared": lambda: gym.wrappers.TransformReward(gap(), lambda reward: reward**2),
    "cut sooner": lambda: gap(max_episode_steps=9),
    "fined": lambda: Fines(gap(max_episode_steps=9)),
    "own features": lambda: RewardFeatures(gap(), lambda _, a, __: [a == 2], ["move"], [-1]),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_real_episodes_see_and_earn_what_the_model_says(name):
    env = WRAPPED[name]()
    model, rng = tabular_model(env), np.random.default_rng(0)
    follower, names = Follower(model), model.action_names
    # One way through each gap, so that goals are reached, at many times.
    ways = ["ffrff", "rflffrf", "rfflff", "", "ff"]
    letters = {"f": names.index("forward"), "l": names.index("left"), "r": names.index("right")}
    endings = Counter()
    for episode in range(45):
        follower.begin(env.reset(seed=episode)[0])
        plan = [letters[x] for x in "lr" * (episode % 2) + ways[episode % 5]]
        for action in [*plan, *rng.integers(model.n_actions, size=12).tolist()]:
            seen, reward, ended, cut, _ = env.step(action)
            outcome = follower.step(action, seen, None, ended, cut)[0]
            features = model.feature_vectors[model.feature_ids[outcome]]
            assert model.weights @ features == pytest.approx(reward, abs=1e-12)
            assert observation_key(model.details[outcome].observation) == observation_key(seen)
            if ended or cut:
                endings[ended, tuple(env.unwrapped.agent_pos) == (3, 3)] += 1
                break
    assert endings[True, True]
    assert endings[False, False]


def test_lava_is_a_feature_that_a_tester_can_weigh():
    weights = {"goal": 1, "lava": -3, "time": -0.9}
    report = verify(forward, gap(), weights=weights, gamma=1, tests=[])
    assert report.audit.value == pytest.approx(-2)  # Two gaps in three are not straight ahead.
    env = gap()
    payment = read_env(env).payment
    env.reset(seed=next(s for s in range(99) if env.reset(seed=s) and env.unwrapped.gap_pos[1] > 1))
    assert payment.features(*env.step(2)[1::3]).tolist() == [0, 1, 0]


def test_starts_have_the_chances_that_rejection_gives_them():
    class Lopsided(EmptyEnv):
        def _gen_grid(self, width, height):
            super()._gen_grid(width, height)
            self.place_agent(size=(self._rand_int(2, 5), height), rand_dir=False)

    env = wrappers.FullyObsWrapper(Lopsided(size=5, max_steps=3))
    model = tabular_model(env)
    starts = np.flatnonzero(model.start)
    # A third of the time each: 3, 6 or 8 free cells, less the one where the agent stood.
    assert sorted(model.start[starts]) == pytest.approx(
        [1 / 24] * 2 + [1 / 24 + 1 / 18] * 3 + [1 / 24 + 1 / 18 + 1 / 9] * 3
    )
    env.reset(seed=0)
    seen = Counter(observation_key(env.reset()[0]) for _ in range(1000))
    counts = [seen[observation_key(model.observation(state))] for state in starts]
    assert stats.chisquare(counts, 1000 * model.start[starts]).pvalue > 1e-3


class Hurried(EmptyEnv):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - (self.step_count == 77), *rest


class Seasons(EmptyEnv):
    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        return super().reset(**arguments)


class Global(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.agent_dir = int(random.random() < 1e-6)


def with_hidden_counter():
    steps = iter(range(10**9))
    return gym.wrappers.TransformReward(gap(), lambda reward: next(steps))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: gym.make("MiniGrid-Dynamic-Obstacles-8x8-v0"), "state in .*obstacles"),
        (lambda: gym.make("BabyAI-GoToRedBall-v0"), "keeps state in"),
        (lambda: gym.make("MiniGrid-FourRooms-v0"), "too large: its reset"),
        (lambda: gap(max_steps=10**6), "too large: it has more than 4 places"),
        (lambda: wrappers.StochasticActionWrapper(gap(), 0.999999), "random"),
        (lambda: wrappers.ActionBonus(gap()), "ActionBonus.counts"),
        (lambda: gym.wrappers.MaxAndSkipObservation(wrappers.ImgObsWrapper(gap())), "not one step"),
        (lambda: Hurried(size=5), "reads step_count"),
        (lambda: Seasons(size=5), "carries Seasons.episodes over"),
        (lambda: Global(size=5), "draws from np.random or random"),
        (with_hidden_counter, "changes the variable steps"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(make, reason):
    with pytest.raises(NoModelError, match=reason):
        tabular_model(make())


def test_an_env_in_the_middle_of_an_episode_is_left_as_it_was():
    env, twin = gap(), gap()
    for each in (env, twin):
        each.reset(seed=3)
        each.step(1)
    tabular_model(env)
    assert vars(env.unwrapped).keys() == vars(twin.unwrapped).keys()
    assert observation_key(env.step(2)) == observation_key(twin.step(2))
    assert observation_key(env.reset()) == observation_key(twin.reset())


def test_a_saved_report_names_and_draws_states_on_the_envs_own_picture(tmp_path):
    env = gym.make("MiniGrid-DistShift1-v0", max_steps=20, highlight=False, tile_size=32)
    verify(forward, env, gamma=1, tests=[]).save(tmp_path / "report.json")
    report = load_report(tmp_path / "report.json")
    scene, model = report.world.scene, report.world.model
    start = int(model.start.argmax())
    assert scene.name(start) == "row 1, column 1, facing east, at step 1"
    second = int(model.next_states[model.outcomes(start, 2)[0]])
    assert scene.describe_action(second, 2) == "goes forward into the lava"
    env.reset()
    own, drawn = env.unwrapped.get_frame(False, 48), scene.draw_state(start)
    assert np.abs(own[24::48, 24::48].astype(int) - drawn[24::48, 24::48]).mean() < 5
    plain, marked = (scene.draw_map(Marks(start, wrong=w)).image for w in ([], [second]))
    rows, columns = np.nonzero((plain != marked).any(axis=2))
    side = len(plain) // 7
    assert {*zip(rows // side, columns // side, strict=True)} == {(1, 2)}


def test_slow_reading_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("vav_envs.progress._IN_A_LOG", (0, 0))
    tabular_model(gap())
    printed = capsys.readouterr()
    assert (printed.out, printed.err.partition(":")[0]) == ("", "Reading MiniGrid-LavaGapS5-v0")


def test_sb3s_views_of_the_pixels_are_seen_through():
    vec = pytest.importorskip("stable_baselines3.common.vec_env")
    pixels = wrappers.ImgObsWrapper(wrappers.RGBImgPartialObsWrapper(gap(), tile_size=2))
    model = open_world(vec.VecTransposeImage(vec.DummyVecEnv([lambda: pixels]))).model
    shown = {model.observation(state).tobytes() for state in np.flatnonzero(model.start)}
    assert pixels.reset(seed=0)[0].transpose(2, 0, 1).tobytes() in shown


def test_minigrid_is_not_imported_for_other_envs():
    code = (
        "import sys, gymnasium, vav_envs; vav_envs.tabular_model(gymnasium.make('FrozenLake-v1'));"
        "assert 'minigrid' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
