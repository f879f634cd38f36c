import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError, tabular_model
from vav_envs.grid.env import GridEnv
from vav_envs.grid.layout import GridLayout
from vav_envs.making import make_env
from vav_eval import load_report, verify

LEGEND = "legend\nG goal 10 terminal\n. white -1\n"


@pytest.fixture
def made(tmp_path):
    def make(text, name="map.txt"):
        (tmp_path / name).write_text(text)
        return make_env(str(tmp_path / name))

    return make


def random_grid(rng):
    cells = rng.integers(3, size=rng.integers(2, 5, size=2))
    cells.flat[0] = 1
    walls = (rng.random(cells.shape) < 0.3) & (cells == 2)
    starts = (rng.random(cells.shape) < rng.choice([0.5, 1])) & (cells != 0) & ~walls
    starts.flat[0] = True
    names = [("goal", "white", "deep water"), ("a", "b", "another")][rng.integers(2)]
    layout = GridLayout(cells, names, (0,), starts, walls=walls if walls.any() else None)
    shown, sight = [("index", None), ("image", None), ("planes", 6)][rng.integers(3)]
    return GridEnv(layout, rng.normal(size=3), 0.9, rng.choice([0, 0.2]), shown, None, sight)


def test_a_wall_stops_a_move_and_sends_the_best_way_round(made, tmp_path):
    env = made(f"{LEGEND}# wall\ngrid\n.#G\n...\n")
    env.reset(options={"state": 0})
    assert env.step(1)[:3] == (0, -1, False)
    assert tabular_model(env).states.tolist() == [0, 3, 4, 5]
    assert verify([2, 0, 0, 1, 1, 0], env).verdict == "pass"
    report = verify([1, 0, 0, 1, 1, 0], env)
    assert "goes right into a wall" in str(report)
    report.save(tmp_path / "report.json")
    assert load_report(tmp_path / "report.json").world.model.states.tolist() == [0, 3, 4, 5]
    with pytest.raises(InputError, match="is a wall"):
        env.reset(options={"state": 1})


def test_a_spreadsheet_has_walls_too(made):
    env = made("legend\nX,wall\nG,goal,10,terminal\n.,white,-1\ngrid\n.,X,G\n.,.,.\n", "map.csv")
    assert env.unwrapped.layout.walls.tolist() == [[False, True, False], [False] * 3]


@pytest.mark.parametrize(
    "rest",
    [
        "# wall -5\ngrid\n.#G\n",
        "# wall\n# rock -5\ngrid\n.#G\n",
        "# wall\ngrid\n# the only row\n..G\n",
    ],
)
def test_maps_that_spoke_of_walls_before_there_were_any_keep_their_meaning(made, rest):
    layout = made(f"Observation tower\n{LEGEND}{rest}").unwrapped.layout
    assert (layout.walls, layout.cells.shape) == (None, (1, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LEGEND}G wall\ngrid\n.G\n", "twice"),
        (f"{LEGEND}# wall\ngrid\n#G\n", "terminal or wall"),
        (f"observation plane\n{LEGEND}grid\n.G\n", "Did you mean 'planes'"),
        (f"sight 4\n{LEGEND}grid\n.G\n", "sight goes with"),
    ],
)
def test_mistakes_are_named(made, text, message):
    with pytest.raises(InputError, match=message):
        made(text)


def test_real_steps_are_those_of_the_model():
    rng = np.random.default_rng(0)
    for _ in range(30):
        env = random_grid(rng)
        model = tabular_model(env)
        for state in model.states:
            for action in range(4):
                env.reset(options={"state": state})
                env.step(action)
                assert env.state in model.next_states[model.outcomes(state, action)]
                assert env.layout.ground.flat[env.state] >= 0


def test_a_written_map_reads_back_as_the_same_world(made):
    rng = np.random.default_rng(1)
    for _ in range(40):
        env = random_grid(rng)
        again = made(env.editor.map_text(env.weights, env.gamma)).unwrapped
        assert again.observation_space == env.observation_space
        for name in ("ground", "starts", "slip", "terminal", "feature_names"):
            assert np.array_equal(getattr(again.layout, name), getattr(env.layout, name))
        assert np.array_equal(again.weights, env.weights)


def test_a_name_that_a_map_cannot_hold_is_refused():
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1]], feature_names=["level 2", "b"]).unwrapped
    with pytest.raises(InputError, match="cannot hold"):
        env.editor.map_text(env.weights, 0.9)
