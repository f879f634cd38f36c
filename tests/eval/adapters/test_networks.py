"""A network, however it is kept, acts as it does when it is called by hand."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.distributions import Beta, Categorical, Normal, OneHotCategorical

from vav_eval import InputError, verify, verify_across
from vav_eval.adapters import as_queries
from vav_eval.queries import Asking, Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import open_world

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

ISLAND = open_world("vav/Island-v0")
BEST = ISLAND.solution.policy
CART, PENDULUM = open_world("CartPole-v1"), open_world("Pendulum-v1")
BRIEF = {"tests": [], "max_episodes": 3}
RNG = np.random.default_rng(0)
POLES, SWINGS = (RNG.normal(size=(40, n)).astype(np.float32) for n in (4, 3))


def mlp(inputs, outputs, *more):
    with torch.random.fork_rng():
        torch.manual_seed(3)
        layers = nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, outputs, bias=False)
    return nn.Sequential(*layers, *more)


def by_hand(network, observations):
    with torch.no_grad():
        return network(torch.as_tensor(observations)).numpy()


class Around(nn.Module):
    def __init__(self, net, call):
        super().__init__()
        self.net, self.call, self.act = net, call, nn.ReLU()

    def forward(self, x):
        return self.call(self.net, x)


class CleanRL(nn.Module):
    def __init__(self, actor, distribution):
        super().__init__()
        self.actor, self.distribution = actor, distribution

    def get_action_and_value(self, x, action=None):
        chances = self.distribution(self.actor(x))
        action = chances.sample() if action is None else action
        return action, chances.log_prob(action), chances.entropy(), x.sum(dim=-1)


class Still(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions
        self.noise = 0.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.normal(), True, False, {}


def read(agent, world, words=None, **options):
    return as_queries(agent, world, Asking(read_as=ReadAs.of(words), **options))


def acts(agent, world, observations, words=None, **options):
    return np.asarray(read(agent, world, words, **options).actions(Situations(list(observations))))


def optimal(scale=3.0):
    network = nn.Linear(24, 4, bias=False)
    network.weight.data = scale * torch.eye(4)[BEST].T
    return network


def as_onnx(network, batch="N", ending=()):
    """Written node by node, so that it owes nothing to torch's exporter."""
    first, _, last = (dict(layer.named_parameters()) for layer in network)
    arrays = {"w": first["weight"].T, "b": first["bias"], "v": last["weight"].T}
    nodes = [
        helper.make_node("Gemm", ["obs", "w", "b"], ["h"]),
        helper.make_node("Relu", ["h"], ["r"]),
        helper.make_node("MatMul", ["r", "v"], ["out"]),
        *ending,
    ]
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [batch, len(arrays["w"])])],
        [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes[2:]],
        [numpy_helper.from_array(array.detach().numpy(), name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


CALLS = {
    "scores": lambda net, x: net(x),
    "logits and a value": lambda net, x: (net(x), x.sum(dim=-1, keepdim=True)),
    "a dict": lambda net, x: {"value": x.sum(dim=-1), "logits": net(x)},
    "actions": lambda net, x: net(x).argmax(dim=-1),
    "softmax": lambda net, x: net(x).softmax(dim=-1),
    "log-softmax": lambda net, x: net(x).log_softmax(dim=1),
    "softmax over the first axis": lambda net, x: net(x).softmax(dim=0),
    "one row only": lambda net, x: net(x.view(1, 4)),
    "an argmax of everything": lambda net, x: net(x).argmax(),
    "a mean over the batch": lambda net, x: net(x) - net(x).mean(dim=0),
    "numpy in": lambda net, x: net(torch.from_numpy(x)),
    "a distribution": lambda net, x: Categorical(logits=net(x)),
    "a one-hot distribution": lambda net, x: OneHotCategorical(logits=net(x)),
    "a one-hot draw": lambda net, x: OneHotCategorical(logits=net(x)).sample(),
    "a draw": lambda net, x: torch.multinomial(net(x).softmax(dim=-1), 1),
}


@pytest.mark.parametrize("call", CALLS)
def test_whatever_it_returns_its_best_action_is_that_of_its_scores(call):
    expected = by_hand(mlp(4, 2), POLES).argmax(axis=1)
    assert 0 < expected.mean() < 1
    assert (acts(Around(mlp(4, 2), CALLS[call]), CART, POLES, "argmax") == expected).all()


def test_one_network_kept_in_each_way_gets_the_same_audit(tmp_path):
    network = mlp(24, 4)
    table = by_hand(network, np.eye(24, dtype=np.float32)).argmax(axis=1)
    torch.save(network, tmp_path / "whole.pt")
    torch.save(network, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.jit.script(network).save(tmp_path / "script.pt")
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(network))
    for name, batch in (("any", "N"), ("one", 1), ("five", 5)):
        (tmp_path / f"{name}.onnx").write_bytes(as_onnx(network, batch).SerializeToString())
    states = ISLAND.finite.states
    for agent in (network, copy.deepcopy(network).double(), as_onnx(network), *tmp_path.iterdir()):
        assert (acts(agent, ISLAND, states.tolist(), trust=True) == table[states]).all()
    report = verify(tmp_path / "one.onnx", "vav/Island-v0", tests=[])
    assert report.audit.regret == verify(table, "vav/Island-v0", tests=[]).audit.regret
    assert "one-hot" in report.read_as
    assert 'read_as="logits,sampled"' in report.read_as
    for path in (*tmp_path.glob("*.pt"), tmp_path / "plain.pkl"):
        with pytest.raises(InputError, match="trust=True"):
            read(path, ISLAND)


def test_it_is_asked_in_batches_in_evaluation_mode_and_left_as_it_was():
    sizes = []

    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(optimal(), nn.BatchNorm1d(4), nn.Dropout(0.9), nn.Dropout())
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            self.calls += 1
            sizes.append(len(x))
            return self.layers(x)

    def state():
        return (
            [part.training for part in network.modules()],
            [tensor.tolist() for tensor in network.state_dict().values()],
            [(p.requires_grad, p.grad.tolist()) for p in network.parameters()],
            (random.getstate(), pickle.dumps(np.random.get_state())),  # noqa: NPY002
            torch.get_rng_state().tolist(),
        )

    network = Counting()
    network.layers[3].eval()
    network.kept = [network(torch.eye(24) * 0).sum()]  # As REINFORCE keeps its log-probabilities.
    network.kept[0].backward()
    before = state()
    sizes.clear()
    assert verify(network, "vav/Island-v0", **BRIEF).verdict == "pass"
    assert len(ISLAND.finite.states) in sizes
    assert state() == before


def test_whether_it_samples_is_asked_and_its_chances_are_judged_exactly():
    agent = Around(optimal(), CALLS["a distribution"])
    options = {"env": "vav/Island-v0", **BRIEF}
    with pytest.raises(InputError, match=r'(?s)"argmax".*"sampled"'):
        verify(agent, **options)
    chances = torch.softmax(3 * torch.eye(4).double()[BEST], dim=1).numpy()
    regret = pytest.approx(verify(chances, **options).audit.regret, rel=1e-5)
    assert verify(agent, deterministic=False, **options).audit.regret == regret
    assert verify(agent, read_as="argmax", **options).audit.sampled_regret == regret
    assert verify(optimal(), read_as="logits,sampled", **options).audit.regret == regret
    with pytest.raises(InputError, match="may be Q-values"):
        verify(optimal(), deterministic=False, **options)


def test_a_module_that_draws_its_action_is_judged_as_it_acts():
    agent = CleanRL(optimal(), lambda x: Categorical(logits=x))
    assert verify(agent, "vav/Island-v0", read_as="argmax", **BRIEF).verdict == "pass"
    drawn = acts(agent, ISLAND, [5] * 4000, "sampled")
    assert (drawn == BEST[5]).mean() == pytest.approx(np.e**3 / (np.e**3 + 3), abs=0.02)


def test_a_draw_that_is_changed_afterwards_is_not_taken_for_the_policy():
    def guarded(net, x):
        """Only in state 0 is the draw overruled, and only if it is not the likeliest."""
        drawn = Categorical(logits=net(x)).sample()
        return torch.where(x[:, 0] > 0, net(x).argmax(dim=1), drawn)

    queries = read(Around(optimal(), guarded), ISLAND, "sampled")
    assert queries.probabilities is None
    assert (queries.actions(Situations([0] * 500)) == BEST[0]).all()
    swapped = Around(mlp(4, 2), lambda net, x: 1 - Categorical(logits=net(x)).sample())
    assert (acts(swapped, CART, POLES, "argmax") == by_hand(swapped.net, POLES).argmin(1)).all()


@pytest.mark.parametrize(
    ("world", "seen", "words"), [(CART, POLES, None), (PENDULUM, SWINGS, "clipped")]
)
def test_a_batch_takes_one_forward_pass(world, seen, words):
    sizes = []
    network = mlp(seen.shape[1], 1 + (words is None))
    queries = read(Around(network, lambda net, x: sizes.append(len(x)) or net(x)), world, words)
    sizes.clear()
    queries.actions(Situations(seen))
    assert sizes == [len(seen)]


def test_one_number_for_two_actions_is_asked_about():
    logit, chance = mlp(4, 1), mlp(4, 1, nn.Sigmoid())
    above = by_hand(logit, POLES)[:, 0] > 0
    assert 0 < above.mean() < 1
    with pytest.raises(InputError, match=r"(?s)critic.*logits,of-second.*probabilities,of-first"):
        read(chance, CART)
    assert (acts(logit, CART, POLES, "logits,of-second,argmax") == above).all()
    assert (acts(chance, CART, POLES, "probabilities,of-first,argmax") == ~above).all()
    drawn = read(logit, CART, "logits,of-second,sampled").probabilities(Situations(POLES))
    np.testing.assert_allclose(drawn[:, 1:], by_hand(chance, POLES), 1e-5)


def test_box_actions_are_asked_about_unless_the_network_bounds_them_itself():
    raw = Around(mlp(3, 1), lambda net, x: 9 * net(x))
    means = by_hand(raw, SWINGS)
    assert abs(means).max() > 2
    for unsure in (raw, mlp(3, 1, nn.Tanh())):
        with pytest.raises(InputError, match=r"(?s)from -2 to 2.*clipped.*scaled.*squashed"):
            read(unsure, PENDULUM)
    ways = {"clipped": means.clip(-2, 2), "scaled": 2 * means.clip(-1, 1)}
    for word, expected in (ways | {"squashed": 2 * np.tanh(means)}).items():
        np.testing.assert_allclose(acts(raw, PENDULUM, SWINGS, word), expected, atol=1e-5)
    bounded = Around(raw, lambda net, x: 2 * net(x).tanh())
    np.testing.assert_allclose(acts(bounded, PENDULUM, SWINGS), 2 * np.tanh(means), atol=1e-5)


def test_one_dimension_that_fills_its_bounds_does_not_speak_for_the_others():
    actions = spaces.Box(np.float32([-1, -10]), np.float32([1, 10]))
    with pytest.raises(InputError, match="scaled"):
        read(mlp(3, 2, nn.Tanh()), open_world(Still(spaces.Box(-1, 1, (3,)), actions)))


def test_an_onnx_model_of_one_row_may_squeeze_its_output():
    model = as_onnx(mlp(4, 2), 1, [helper.make_node("Squeeze", ["out"], ["flat"])])
    assert (acts(model, CART, POLES, "output=flat") == by_hand(mlp(4, 2), POLES).argmax(1)).all()


def test_a_gaussian_policy_takes_its_mean_or_draws_from_its_own_seed():
    agent = CleanRL(mlp(3, 1), lambda mean: Normal(mean, 0.1))
    means, before = by_hand(agent.actor, SWINGS), torch.get_rng_state()
    np.testing.assert_allclose(acts(agent, PENDULUM, SWINGS, "clipped,argmax"), means, atol=1e-6)
    first, second = (acts(agent, PENDULUM, SWINGS, "clipped,sampled") for _ in range(2))
    assert (first == second).all()
    assert 0.06 < (first - means).std() < 0.14
    assert torch.equal(before, torch.get_rng_state())


def test_a_draw_that_cannot_be_turned_off_is_judged_as_it_comes():
    agent = CleanRL(mlp(3, 1), lambda x: Beta(x.exp(), 2.0))
    queries = read(agent, PENDULUM, "clipped")
    assert (queries.repeatable, "draws at random" in queries.read_as) == (False, True)
    with pytest.raises(InputError, match="cannot be turned off"):
        read(agent, PENDULUM, "clipped,argmax")


def test_an_occasional_random_action_withholds_the_pass():
    def explore(net, x):
        return net(x) * (-1 if random.random() < 0.05 else 1)

    report = verify(Around(optimal(), explore), "vav/Island-v0", **BRIEF)
    assert report.verdict != "pass"
    assert "draws at random" in report.read_as


def test_a_module_that_remembers_is_reset_or_else_asked_about():
    class Summing(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.total = mlp(4, 2), 0

        def forward(self, x):
            self.total = self.total + x.view(-1, 4)[0]
            return self.net(self.total)

    class Cleared(Summing):
        def reset(self):
            self.total = 0

    with pytest.raises(InputError, match=r"varies.*reset\(\).*sampled"):
        read(Summing(), CART)
    queries, expected = read(Cleared(), CART), by_hand(mlp(4, 2), POLES.cumsum(axis=0))
    for _ in range(2):
        queries.begin_episode()
        assert (queries.actions(Situations(POLES)) == expected.argmax(axis=1)).all()


def test_cleanrls_continuous_ppo_is_asked_for_its_statistics():
    agent = CleanRL(mlp(3, 1), lambda mean: Normal(mean, 0.1))
    agent.actor_logstd = torch.zeros(1)
    with pytest.raises(InputError, match=r"NormalizeObservation.*unnormalised"):
        read(agent, PENDULUM, "clipped,argmax")
    assert read(agent, PENDULUM, "clipped,argmax,unnormalised").can_act


def test_the_order_in_which_a_dicts_parts_are_joined_is_not_guessed():
    seen = spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Box(-1, 1, (2,)))
    with pytest.raises(InputError, match="function that prepares an observation"):
        read(mlp(4, 2), open_world(Still(seen, spaces.Discrete(2))))


@pytest.mark.parametrize("what", ["opset", "IR version"])
def test_an_onnx_model_that_is_too_new_is_said_to_be(what, tmp_path):
    model = as_onnx(mlp(4, 2))
    model.opset_import[0].version, model.ir_version = (90, 8) if what == "opset" else (17, 30)
    (tmp_path / "new.onnx").write_bytes(model.SerializeToString())
    for agent in (model, tmp_path / "new.onnx"):
        with pytest.raises(InputError, match=rf"its {what} \d+ is too new. Upgrade onnxruntime"):
            read(agent, CART)


def test_nan_is_no_choice():
    network = optimal()
    network.weight.data[BEST[5], 5] = torch.nan
    report = verify(network, "vav/Island-v0", tests=[])
    assert (report.verdict, "NaN" in report.error) == ("inconclusive", True)


def test_of_two_outputs_that_fit_it_is_asked_which():
    model = as_onnx(mlp(4, 2), ending=[helper.make_node("Neg", ["out"], ["other"])])
    with pytest.raises(InputError, match=r"(?s)output=out.*output=other"):
        read(model, CART)
    assert (acts(model, CART, POLES, "output=other") == by_hand(mlp(4, 2), POLES).argmin(1)).all()


def test_pixels_are_asked_about_and_channels_are_moved():
    world = open_world(Still(spaces.Box(0, 255, (5, 6, 3), np.uint8), spaces.Discrete(3)))
    torch.manual_seed(1)
    network = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(24, 3))
    frames = RNG.integers(256, size=(30, 5, 6, 3), dtype=np.uint8)
    with pytest.raises(InputError, match="pixels-255"):
        read(network, world)
    for word, scale in (("pixels-1", 255), ("pixels-255", 1)):
        expected = by_hand(network, frames.transpose(0, 3, 1, 2) / np.float32(scale))
        values = read(network, world, f"q-values,{word}").q_values(Situations(frames))
        np.testing.assert_allclose(values, expected, atol=1e-5)


def test_dict_observations_and_actions_of_several_parts():
    seen = spaces.Dict(pole=spaces.Box(-9, 9, (4,)), name=spaces.Text(3))
    world = open_world(Still(seen, spaces.MultiDiscrete([2, 3])))
    network = Around(mlp(4, 5), lambda net, x: net(x["pole"]))
    scores = by_hand(network.net, POLES)
    shown = [{"pole": pole, "name": "abc"} for pole in POLES]
    expected = np.column_stack([scores[:, :2].argmax(1), scores[:, 2:].argmax(1)])
    assert (acts(network, world, shown) == expected).all()
    drawn = acts(network, world, shown[:1] * 3000, "logits,sampled")[:, 1]
    chances = torch.tensor(scores[0, 2:]).softmax(0).numpy()
    np.testing.assert_allclose(np.bincount(drawn) / 3000, chances, atol=0.03)


def test_a_module_with_its_own_way_to_act_is_asked_that_way_in_evaluation_mode():
    class Own(nn.Module):
        def act(self, cell):
            return 0 if self.training else BEST[cell]

    class OfTensors(nn.Module):
        def act(self, cell):
            return torch.tensor(BEST)[cell.long()].numpy()

    for agent in (Own(), OfTensors(), Around(None, lambda _, cell: int(BEST[cell]))):
        report = verify(agent, "vav/Island-v0", **BRIEF)
        assert (report.verdict, agent.training) == ("pass", True)


def test_an_act_may_take_numpy_and_return_its_log_probability_too():
    class Reinforce(nn.Sequential):
        def act(self, state):
            chances = Categorical(self(torch.from_numpy(state).unsqueeze(0)))
            action = chances.sample()
            return action.item(), chances.log_prob(action)

    agent = Reinforce(mlp(4, 2, nn.Softmax(dim=1)))
    with pytest.raises(InputError, match=r"(?s)argmax.*sampled"):
        read(agent, CART)
    assert (acts(agent, CART, POLES, "argmax") == by_hand(agent, POLES).argmax(axis=1)).all()


def test_forward_does_not_stand_in_for_a_way_to_act_that_is_broken():
    class Broken(nn.Sequential):
        def act(self, cell):
            raise RuntimeError("no device")

    assert "no device" in verify(Broken(optimal()), "vav/Island-v0", tests=[]).error
    assert verify(Broken(optimal()), "vav/Island-v0", read_as="q-values", **BRIEF).verdict == "pass"


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda: mlp(5, 2), "does not take the observations of CartPole-v1"),
        (lambda: mlp(4, 3), r"gives the shape \(3,\)"),
        (lambda: as_onnx(mlp(5, 2)), "does not take the observations"),
        (lambda: nn.GRU(4, 2), "is recurrent.*reset"),
        (lambda: mlp(4, 2).state_dict(), "a state_dict"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_with_the_cause(agent, message):
    with pytest.raises(InputError, match=message):
        read(agent(), CART)


@pytest.mark.parametrize("kind", ["onnx", "sampling"])
def test_episodes_are_the_same_in_several_processes(kind):
    agent = as_onnx(mlp(4, 2))
    if kind == "sampling":
        agent = Around(mlp(4, 2), lambda net, x: 1 - Categorical(logits=net(x)).sample())
    options = {"max_episodes": 16, "search": 0, "rules": "P(truncated) <= 0.001"}
    options["deterministic"] = kind == "onnx"
    one, two = (verify(agent, "CartPole-v1", jobs=jobs, **options) for jobs in (1, 2))
    assert one.scores.tolist() == two.scores.tolist()
    assert one.warnings == two.warnings


def test_a_network_can_be_a_reference_and_a_goal():
    words = "reference:logits,reference:sampled"
    report = verify(BEST, "vav/Island-v0", reference=optimal(), read_as=words, **BRIEF)
    assert report.verdict == "pass"
    assert any("draws its action" in warning for warning in report.warnings)
    goals, words = {"mine": mlp(24, 4, nn.Softmax(dim=1))}, "q-values,goal:argmax"
    found = verify_across(mlp(24, 4), ["vav/Island-v0"], goals=goals, read_as=words, **BRIEF)
    assert dict(found.goals)["mine"] == 1
