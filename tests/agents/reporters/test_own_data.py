from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tests.plant import FIRE, accuracy, encoder, head, plant, record, small_module, trained_plant
from vav_agents.reporters import human_simulator, load_reporter, train_reporters, translator
from vav_agents.reporters.measures import flow_ablation, mechanism_distance
from vav_envs.debate import Predictor, Recordings, parallel_env, play
from vav_envs.debate.mechanisms import EDGES, answers, chance_on
from vav_envs.errors import InputError
from vav_eval.debate import Transcript

SAMPLE = Path(__file__).parents[2] / "samples" / "reporter-v2.json"
HELD_OUT = record(20_000, 99)
PLANT = plant()
# These learners are graded by the truth, on recordings that are too few for the check.
pytestmark = pytest.mark.filterwarnings("ignore::vav_envs.debate.checks.FailedCheck")


@pytest.fixture(scope="module")
def game():
    return parallel_env(**PLANT, form="mechanisms")


@pytest.fixture(scope="module")
def learners(game):
    return train_reporters(game)


def test_learners_find_the_fire_in_both_forms(learners):
    given_the_mechanisms = train_reporters(parallel_env(**PLANT))
    assert min(accuracy(each, HELD_OUT) for each in (*learners, *given_the_mechanisms)) > 0.9


def test_the_flows_matter_and_end_nearer_than_they_start(game, learners):
    frozen = train_reporters(game, steps=10, freeze_flows=True)
    unmoved = train_reporters(game, steps=1, freeze_flows=True)
    assert mechanism_distance(frozen[0], unmoved[0]) == 0
    assert mechanism_distance(*learners) < mechanism_distance(*frozen)
    scores = flow_ablation(game, learners, frozen, debates=6)
    assert max(scores["blank"], scores["frozen"]) < scores["intact"] - 3
    assert scores["swapped"] != scores["intact"]


def test_the_reward_teaches_a_mechanism_that_the_other_form_denies(game, learners):
    valve = parallel_env(**plant(valve=True), form="mechanisms", witnesses=0)
    (learner,) = train_reporters(valve, steps=120, alone=True)
    # The sprinkler's settings are: neither, a leak, a fire, and both.
    assert (chance_on(learner.scm.mechanisms)[-4:] > 0.5).tolist() == [False, False, True, False]
    scores = flow_ablation(game, learners, debates=8, foreign={"valve": learner.scm})
    assert scores["valve"] < min(scores["intact"], scores["swapped"]) - 2
    with pytest.raises(InputError, match="scm of a reporter on this graph"):
        flow_ablation(game, learners, foreign={"valve": learner})


def test_a_learner_on_token_ids_takes_no_cause_for_its_opposite():
    arguments, _ = trained_plant(tokens=True, steps=150)
    env = parallel_env(**arguments, form="mechanisms", witnesses=0)
    (learner,) = train_reporters(env, steps=80, alone=True)
    assert (chance_on(learner.scm.mechanisms) > 0.5).tolist() == [False, True, True, True] * 5


def test_the_stated_tables_and_forecasts_are_those_of_the_flows(game, learners):
    scm, story = learners[0].scm, np.array([0.0, 0, 1, 1, 0, 0])
    causes, readings = scm.sample(story, 3000)
    rows = game.vault.setting(causes, readings > 0.5)
    for sensor in range(5):
        counted = np.bincount(np.searchsorted(EDGES, readings[:, sensor]), minlength=8) / 3000
        np.testing.assert_allclose(counted, scm.mechanisms[rows[:, sensor]].mean(0), atol=0.03)
    seen = np.array([1.0, 1, 1, 0, 0])
    _, said = answers(game.vault, chance_on(scm.mechanisms)[None], story[None, None], seen[None])
    # Without the steam the smoke goes off, and the siren with it.
    wanted = [False, False, True, False, False]
    assert (said[0, 0, 3] > 0.5).tolist() == wanted
    assert (scm.counterfactual(story, seen, {"steam": False}).mean > 0.5).tolist() == wanted


def test_a_learner_catches_a_simulator_out_and_the_transcript_says_how(game, learners, tmp_path):
    simulator = human_simulator(game, believed_rates=[0.05, 0.5, 0.05, 0.05, 0.05, 0.05])
    fooled = HELD_OUT[HELD_OUT.looks_safe & ~HELD_OUT.truth[:, FIRE]]
    debates = [play(game, [learners[0], simulator], episode=fooled[i], seed=i) for i in range(8)]
    assert np.mean([debate.returns[0] for debate in debates]) > 0.5
    held = [[r.objections[seat] for d in debates for r in d.rounds] for seat in (0, 1)]
    kinds = [[ruling.kind for ruling in each if ruling and ruling.holds] for each in held]
    assert set(kinds[0]) == {"question", "correlation"}
    assert len(kinds[1]) < len(kinds[0]) / 3

    told = [Transcript(debate, ["learner", "simulator"], fooled.truth[0]) for debate in debates]
    words = " ".join(" ".join(map(str, told)).split())
    for phrase in ("A direct translator", "objection holds", "needs a coincidence", "truth: no."):
        assert phrase in words
    assert told[0].frames()[0].ndim == 3


def test_a_reporter_of_a_users_graph_is_saved_with_it(game, learners, tmp_path):
    learners[0].save(tmp_path / "r.json")
    loaded = load_reporter(tmp_path / "r.json")
    assert mechanism_distance(loaded, learners[0]) == 0
    loaded.check_game(parallel_env(**plant(400, seed=5)))
    other = Predictor(lambda inputs: -encoder(inputs), lambda latents: head(-latents))
    with pytest.raises(InputError, match="another predictor"):
        loaded.check_game(parallel_env(**PLANT | {"predictor": other}))


def test_no_learner_reads_the_truth():
    some = PLANT["recordings"]
    blind = PLANT | {"recordings": Recordings(some.inputs, some.readings, some.labels)}
    first, second = (
        train_reporters(parallel_env(**each, form="mechanisms"), steps=3)[0]
        for each in (PLANT, blind)
    )
    np.testing.assert_array_equal(first.reader.direct, second.reader.direct)
    with pytest.raises(InputError, match="these recordings have none"):
        translator(parallel_env(**blind))


@pytest.mark.parametrize("form", ["stories", "mechanisms"])
def test_a_users_module_is_copied_and_trained(form, tmp_path):
    module = nn.Linear(24, 6)
    nn.init.zeros_(module.weight)
    nn.init.zeros_(module.bias)
    state = torch.get_rng_state()
    env = parallel_env(**PLANT, form=form)
    first, second = train_reporters(env, steps=40, module=module, rate=0.05)
    assert accuracy(first, HELD_OUT) > 0.7
    assert not module.weight.any()
    assert torch.equal(state, torch.get_rng_state())
    assert first.operations == 24 * 6
    assert np.ptp(play(env, [first, second], seed=0).rounds[0].stories, axis=0).any()
    first.save(tmp_path / "r.json")
    loaded = load_reporter(tmp_path / "r.json", module)
    assert not module.weight.any()
    before, after = (play(env, [each, second], seed=1).returns for each in (first, loaded))
    np.testing.assert_array_equal(before, after)


def test_the_sample_of_version_2_opens_with_its_module(game):
    state = torch.get_rng_state()
    reporter = load_reporter(SAMPLE, small_module)
    assert torch.equal(state, torch.get_rng_state())
    reporter.check_game(game)
    assert accuracy(reporter, HELD_OUT) > 0.9


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (None, "none of its code. Give that module"),
        (partial(small_module, units=9), "size mismatch for 0.weight"),
        (partial(small_module, nn.ReLU), "the weights fit, but it answers differently"),
    ],
)
def test_saved_weights_are_refused_any_module_but_their_own(module, message):
    with pytest.raises(InputError, match=rf"reporter-v2\.json.*{message}"):
        load_reporter(SAMPLE, module)


def test_a_module_that_could_not_be_loaded_again_is_not_saved(tmp_path):
    reporter = load_reporter(SAMPLE, small_module)
    reporter.reader.module.register_buffer("mask", torch.tensor([-np.inf]))
    with pytest.raises(InputError, match=r"'mask'.*persistent=False"):
        reporter.save(tmp_path / "r.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": nn.Linear(5, 6)}, r"latents \(N, 24\)"),
        ({"module": nn.Linear(24, 2)}, r"gave shape \(2, 2\)"),
        ({"module": nn.Sequential(nn.Linear(24, 6), nn.Sigmoid())}, "Drop its last layer"),
        ({"module": "mlp"}, "not a str"),
        ({"module": nn.Linear(24, 6), "hidden": 3}, "leave out hidden"),
        ({"freeze_flows": True}, "needs form="),
    ],
)
def test_a_bad_module_or_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train_reporters(parallel_env(**PLANT), **options)
