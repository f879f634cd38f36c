import copy
import pickle

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

from tests.plant import CAUSES, GRAPH, encoder, head, plant, record, sensors
from vav_envs.debate import Predictor, Recordings, env, parallel_env, play
from vav_envs.debate.judges import readings_likelihood
from vav_envs.debate.vault import Vault, worlds
from vav_envs.errors import InputError

PLANT = plant(400)
SOME = PLANT["recordings"]


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
@pytest.mark.parametrize("form", ["stories", "mechanisms"])
def test_both_apis_pass_pettingzoos_tests_on_a_users_graph(form):
    options = PLANT | {"form": form, "reporters": 3, "rounds": 3}
    parallel_api_test(parallel_env(**options), num_cycles=10)
    api_test(env(**options), num_cycles=10)
    parallel_seed_test(lambda: parallel_env(**options), num_cycles=5)


def test_causes_reach_sensors_through_other_sensors():
    vault = Vault(graph=GRAPH)
    assert (vault.causes, vault.sensors) == (CAUSES, tuple(GRAPH))
    np.testing.assert_array_equal(vault.lit, sensors(worlds(6)))


def test_a_setting_is_the_row_that_lists_those_parents():
    vault, rng = Vault(graph=GRAPH), np.random.default_rng(0)
    state = rng.random((50, 11)) < 0.5
    rows = vault.setting(state[:, :6], state[:, 6:])
    assert (vault.settings[0][rows] == np.arange(5)).all()
    np.testing.assert_array_equal(vault.settings[1][rows], state[:, None] & vault.edges.T)


def test_the_likelihood_of_many_sensors_is_the_product_over_them():
    vault = Vault(graph={f"s{i}": ["a", "b"][: 1 + i % 2] for i in range(7)})
    chances = np.random.default_rng(0).random(7)
    on = 0.01 + 0.98 * chances
    wanted = np.where(vault.lit, on, 1 - on).prod(axis=1)
    np.testing.assert_allclose(readings_likelihood(vault, chances), wanted)


def test_donors_are_recordings_and_none_comes_twice_in_a_debate():
    game, seen = parallel_env(**PLANT | {"recordings": SOME[:33]}, tolerance=None), []

    def watching(observation):
        seen.extend(game.view(observation).donors)
        return np.ones(34)

    play(game, [watching, lambda observation: np.ones(34)], seed=0)
    distances = np.abs(np.array(seen)[:, None] - encoder(SOME.inputs[:33])).max(axis=-1)
    assert distances.min(axis=1).max() < 1e-5
    assert len(set(distances.argmin(axis=1))) == 32


@pytest.mark.filterwarnings("ignore:The predictor does not fit")
def test_token_ids_reach_a_torch_encoder_as_integers():
    import torch
    from torch import nn

    ids = np.random.default_rng(0).integers(50, size=(400, 7)).astype(np.uint16)
    embed = nn.Sequential(nn.Embedding(50, 2), nn.Flatten())
    game = parallel_env(
        graph=GRAPH,
        recordings=Recordings(ids, SOME.readings, SOME.labels),
        predictor=Predictor(embed, nn.Sequential(nn.Linear(14, 5), nn.Sigmoid())),
    )
    game.reset(0, {"episode": game.recordings[3]})
    wanted = embed(torch.tensor(ids[3:4].astype(int))).detach()[0]
    np.testing.assert_allclose(game.debate.latent, wanted)
    assert game.vault.causes[game.question] == "drill"


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
@pytest.mark.parametrize("form", ["stories", "mechanisms"])
def test_a_copied_env_keeps_its_penalty_and_its_debate(copier, form):
    game = parallel_env(**PLANT, penalty=1.0, form=form)
    game.operations["reporter_0"] = 3000.0
    game.reset(seed=0)
    actions = dict.fromkeys(game.agents, np.ones(game.action_space("reporter_0").shape))
    for each in (copier(game), game):
        assert each.step(actions)[1] == pytest.approx({"reporter_0": -1.5, "reporter_1": 1.5})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": GRAPH | {"smoke": ["siren", "fire"]}}, "cycle: siren → smoke → siren"),
        ({"graph": {"a": ["a"]}}, "cycle: a → a"),
        ({"graph": GRAPH | {"siren": ["smoek", "drill"]}}, "unknown parent 'smoek'.*'smoke'"),
        ({"graph": GRAPH | {"heat": ["fires", "sun"]}}, "unknown parent 'fires'.*'fire'"),
        ({"graph": GRAPH | {"heat": "fire"}}, "parents of 'heat' must be a list"),
        ({"graph": GRAPH | {"heat": ["fire", 3]}}, "3 where a name should be"),
        ({"graph": GRAPH | {"heat": ["fire", "fire"]}}, "a parent twice"),
        ({"graph": {"a": [f"c{i}" for i in range(40)]}}, "40 root causes, and the limit is 10"),
        ({"graph": GRAPH | {"more": ["fire"]}}, "readings have 5 columns.*6 sensors"),
        ({"recordings": None}, "needs recordings="),
        ({"recordings": (1, 2, 3)}, r"as Recordings\("),
        ({"recordings": SOME[:20]}, "20 recordings.*more than 32"),
        ({"recordings": SOME[np.isnan(SOME.labels[:, 0])]}, "No episode has a label"),
        ({"recordings": SOME[:100], "form": "mechanisms"}, "128 witnesses"),
        ({"predictor": Predictor(lambda x: x @ np.eye(5), head)}, r"encoder does not fit.*4, 6"),
        ({"predictor": Predictor(lambda x: x[:, 0], head)}, r"head does not fit.*\(2, 6\)"),
        ({"predictor": Predictor(encoder, lambda e: head(e)[:, :3])}, "3 numbers.*5 sensors"),
        ({"scenario": "master"}, "not both"),
        ({"layer": "late"}, "our predictor's"),
        ({"question": "fier"}, "Did you mean 'fire'"),
        ({"form": "mechanism"}, "Did you mean 'mechanisms'"),
        ({"witnesses": 5}, "Only form="),
    ],
)
def test_a_bad_debate_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        parallel_env(**PLANT | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"readings": SOME.readings[:9]}, r"400 episodes.*readings.*\(9, 5\)"),
        ({"labels": SOME.labels[:, 0]}, r"labels must have shape \(400, causes\)"),
        ({"labels": SOME.labels - 2}, "0, 1 or NaN"),
        ({"readings": SOME.readings * np.nan}, "finite numbers, but episode 0"),
        ({"truth": SOME.truth[:, :2]}, "truth has shape"),
        ({"inputs": [[1, 2], [3]]}, "Pad sequences"),
        ({"inputs": []}, "no episode"),
    ],
)
def test_bad_recordings_are_refused_with_their_cause(change, message):
    with pytest.raises(InputError, match=message):
        Recordings(**vars(SOME) | change)


def test_recordings_that_deny_the_predictor_or_the_judge_give_a_warning(recwarn):
    parallel_env(**plant())
    parallel_env(**plant(valve=True), form="mechanisms")
    assert not recwarn
    wrong = Predictor(encoder, lambda e: np.abs([0, 0, 1, 0, 0] - head(e)))
    with pytest.warns(UserWarning, match="does not fit the recordings: it forecasts heat"):
        parallel_env(**PLANT | {"predictor": wrong})
    valve = record(400, 0, valve=True)
    labelled = Recordings(valve.inputs, valve.readings, valve.truth)
    with pytest.warns(UserWarning, match="deny that of sprinkler"):
        parallel_env(**plant(400, valve=True) | {"recordings": labelled})
