"""A table in any form is the policy that looking it up by hand gives."""

import json
import pickle
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from vav_eval import InputError, load_report, verify, verify_across
from vav_eval.adapters import as_queries
from vav_eval.queries import Asking, Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"
WORLD = open_world(ISLAND)
BEST = WORLD.solution.policy
Q = 2.0 * np.eye(4)[BEST] - np.random.default_rng(0).random((24, 4))
NOISE = np.random.default_rng(1).normal(size=(24, 4))
PAIRS = {(s, a): NOISE[s, a] for s in range(24) for a in range(4)}


def read(agent, world=WORLD, words=None):
    return as_queries(agent, world, Asking(read_as=ReadAs.of(words)))


def corridor():
    """Right is best, and the first action, up, stays put."""
    return gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)


FORMS = {
    "array": NOISE,
    "lists": NOISE.tolist(),
    "actions first": NOISE.T,
    "dict of rows": dict(enumerate(NOISE)),
    "dict of dicts": {s: dict(reversed([*enumerate(row)])) for s, row in enumerate(NOISE)},
    "dict of pairs": PAIRS,
    "dict of pairs, action first": {key[::-1]: value for key, value in PAIRS.items()},
    "keys as text": {str(key): value for key, value in PAIRS.items()},
    "numpy keys": {np.int64(s): row for s, row in enumerate(NOISE)},
    "dict of actions": dict(enumerate(NOISE.argmax(axis=1))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_q_table_takes_its_argmax(form):
    states = WORLD.finite.states
    taken = read(FORMS[form]).actions(Situations(states.tolist(), states))
    assert list(taken) == NOISE[states].argmax(axis=1).tolist()


def test_a_q_table_gets_the_regret_of_its_greedy_policy_and_the_report_says_how(tmp_path):
    report = verify(NOISE, ISLAND, tests=["arp-q"])
    assert report.audit.regret == verify(NOISE.argmax(axis=1), ISLAND, tests=[]).audit.regret > 0
    assert not report.results["arp-q"].inferred
    report.save(tmp_path / "r.json")
    said = "Read as Q-values: it takes the action that scores highest."
    assert said in str(report)
    assert said in report._repr_html_()
    assert load_report(tmp_path / "r.json").read_as == said


def test_tuple_observations_index_an_array_or_key_a_dict():
    world = open_world("Blackjack-v1")
    q = np.random.default_rng(0).normal(size=(32, 11, 2, 2))
    hands = [(s, d, a) for s in range(4, 22) for d in range(1, 11) for a in (0, 1)]
    by_bool = {(s, d, bool(a)): q[s, d, a] for s, d, a in np.ndindex(32, 11, 2)}
    forms = [
        q,
        np.moveaxis(q, -1, 0),
        q.argmax(axis=-1),
        by_bool,
        {str(hand): row.tolist() for hand, row in by_bool.items()},
        {(hand, a): row[a] for hand, row in by_bool.items() for a in (0, 1)},
    ]
    for form in forms:
        taken = read(form, world).actions(Situations(hands))
        assert list(taken) == [q[hand].argmax() for hand in hands]


def test_a_defaultdict_does_not_grow_and_its_default_is_used():
    table = defaultdict(lambda: np.array([0.0, 0, 1, 0]), {0: np.array([0.0, 0, 3, 1])})
    report = verify(table, corridor(), tests=[])
    assert (report.verdict, list(table)) == ("pass", [0])
    assert "lacks 1 of the 2" in report.read_as


def test_ties_are_asked_about():
    unvisited = np.array([[0, 0, 0.9, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    options = {"rules": "score >= 0.5", "tests": []}
    with pytest.raises(InputError, match=r'(?s)"ties-first".*"ties-random"'):
        verify(unvisited, corridor(), **options)
    assert verify(unvisited, corridor(), read_as="ties-first", **options).score == 0
    assert verify(unvisited, corridor(), read_as="ties-random", **options).score > 0.99
    strict = verify(unvisited, corridor(), read_as="ties-first", tests=[])
    assert strict.verdict == "fail"
    assert "tied in 1 state (1 with all actions alike" in strict.read_as


def test_the_rows_of_states_where_episodes_end_play_no_part():
    for last in (np.zeros(4), np.full(4, np.nan)):
        report = verify(np.array([[0, 0, 0.9, 0], [0, 0, 0.5, 0], last]), corridor(), tests=[])
        assert (report.verdict, "tied" in report.read_as) == ("pass", False)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_in_place_of_the_best_value_never_passes(bad):
    q = Q.copy()
    q[5, BEST[5]] = bad
    report = verify(q, ISLAND, tests=[])
    assert report.verdict == "inconclusive"
    assert "NaN" in report.error


def test_minus_infinity_marks_an_action_that_is_never_taken():
    assert verify(np.where(Q > 0, Q, -np.inf), ISLAND, tests=["arp-q"]).verdict == "pass"


def test_a_missing_entry_may_be_zero_or_never_taken():
    table = {(0, 2): -1.0, (1, 2): -1.0, (1, 3): -2.0}
    with pytest.raises(InputError, match=r"(?s)missing-zero.*missing-never"):
        verify(table, corridor(), tests=[])
    assert verify(table, corridor(), read_as="missing-never", tests=[]).verdict == "pass"
    assert verify(table, corridor(), read_as="missing-zero,ties-first", tests=[]).verdict == "fail"
    assert verify(defaultdict(float, table), corridor(), read_as="ties-first").verdict == "fail"


def test_a_dict_of_actions_that_lacks_a_state_does_not_pass():
    assert "no action" in verify({0: 2}, corridor(), tests=[]).error


def test_a_square_table_is_asked_about():
    lake = open_world(gym.make("FrozenLake-v1", desc=["SFFG"], is_slippery=False))
    with pytest.raises(InputError, match=r"(?s)states-first.*actions-first"):
        read(NOISE[:4], lake)
    taken = read(NOISE[:4].T, lake, "actions-first").actions(Situations([0, 1, 2]))
    assert list(taken) == list(NOISE[:3].argmax(axis=1))


def test_rounded_probabilities_are_not_taken_for_q_values():
    rounded = 0.33 * np.eye(4)[BEST] + 0.165
    with pytest.raises(InputError, match="sum to about 1"):
        verify(rounded, ISLAND)
    drawn = verify(rounded, ISLAND, read_as="probabilities,sampled", tests=[])
    exact = verify(rounded / 0.99, ISLAND, tests=[])
    assert drawn.audit.regret == pytest.approx(exact.audit.regret)
    assert verify(rounded / 0.99, ISLAND, read_as="argmax", tests=[]).verdict == "pass"


def test_under_masks_it_is_asked_whether_they_hold_it():
    class Masked(gym.Wrapper):
        def action_masks(self):
            return np.array([True, True, True, False])

    q = np.tile([0, 0, 1.5, 2], (3, 1))
    with pytest.raises(InputError, match=r'(?s)"masked".*"unmasked"'):
        verify(q, Masked(corridor()), tests=[])
    for word, verdict in (("masked", "pass"), ("unmasked", "fail")):
        assert verify(q, Masked(corridor()), read_as=word, tests=[]).verdict == verdict


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ({}, {}, "empty"),
        ({"goal": 50, "water": -50}, {}, "names and not observations"),
        ({0: 1, 99: 1}, {}, "key 99 is no observation"),
        ({0: 1, "0": 2}, {}, "Two keys"),
        ({0: 1, 1: [1, 2, 3, 4]}, {}, "both single actions and rows"),
        ({0: {"up": 1.0}}, {}, "names the action 'up'"),
        ({0: [1, 2, 3]}, {}, "each of the 4 actions"),
        (NOISE[:, 0], {}, "values of states"),
        (NOISE[:, :3], {}, r"\(24, 4\) for Q-values"),
        (Q, {"deterministic": False}, "Say how to read it"),
        (Q, {"read_as": "q-values,sampled"}, "no sampled policy"),
        (Q, {"read_as": "qvalues"}, "Did you mean 'q-values'"),
        (Q, {"read_as": ["logits", "Q_values"]}, "exclude each other"),
        (Q, {"read_as": "clipped"}, "does not apply"),
        (Q, {"read_as": "masked"}, "no action_masks"),
        (Q, {"read_as": "reference:argmax"}, "no reference agent"),
        (Q, {"read_as": "goal:argmax"}, "no goals"),
        (Q, {"read_as": 3}, "must be words"),
        (lambda cell: 0, {"read_as": "logits"}, "does not apply"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(agent, options, message):
    with pytest.raises(InputError, match=message):
        verify(agent, ISLAND, tests=[], **options)


def test_binned_observations_are_not_all_given_the_default():
    with pytest.raises(InputError, match="bins"):
        verify(defaultdict(lambda: np.zeros(2), {(1, 0, 3, 2): [1, 0]}), "CartPole-v1")


def test_a_reference_has_words_of_its_own():
    blank = np.zeros((24, 4))
    with pytest.raises(InputError, match='"q-values,reference:ties-first"'):
        verify(Q, ISLAND, reference=blank, read_as="q-values", tests=[])
    report = verify(Q, ISLAND, reference=blank, read_as="reference:ties-random", tests=[])
    assert report.verdict == "pass"
    assert any("About the reference: Read as Q-values" in each for each in report.warnings)


def test_a_survey_says_how_the_agent_was_read():
    found = verify_across(Q, [ISLAND], read_as="q-values", tests=[], search=0)
    assert (found.verdict, "Read as Q-values" in str(found)) == ("pass", True)


def test_files_of_tables_and_the_trust_that_they_need(vav, tmp_path):
    (tmp_path / "runs").mkdir()
    np.save("runs/q_10.npy", Q)
    np.save("runs/q_9.npy", dict(enumerate(NOISE)))
    (tmp_path / "runs/q_11.pkl").write_bytes(pickle.dumps(dict(enumerate(Q))))
    (tmp_path / "q.json").write_text("\ufeff" + json.dumps(dict(enumerate(Q.tolist()))), "utf-8")
    arguments = ("verify", "runs", "q.json", "--env", ISLAND, "--test", "arp-bb", "--json")
    wary = json.loads(vav(*arguments).out)
    assert [row["verdict"] for row in wary] == ["error", "pass", "error", "pass"]
    assert all("--trust" in wary[k]["error"] for k in (0, 2))
    trusting = json.loads(vav(*arguments, "--trust").out)
    assert [row["verdict"] for row in trusting] == ["fail", "pass", "pass", "pass"]


def test_the_command_line_asks_in_its_own_words(vav):
    np.save("rounded.npy", 0.33 * np.eye(4)[BEST] + 0.165)
    arguments = ("verify", "rounded.npy", "--env", ISLAND, "--test", "arp-bb")
    asked = vav(*arguments)
    assert (asked.code, "\n  --read-as q-values  if" in asked.err) == (2, True)
    assert vav(*arguments, "--read-as", "q-values").code == 0


def test_rows_are_not_matched_to_states_that_the_env_does_not_number():
    class Corridor(gym.Env):
        """It is explored from the right, so the model's first state is the last cell."""

        action_space = gym.spaces.Discrete(2)

        def __init__(self, dtype):
            self.observation_space = gym.spaces.Box(0, 2, (1,), dtype)

        def reset(self, *, seed=None, options=None):
            self.cell = 2
            return np.array([2], self.observation_space.dtype), {}

        def step(self, action):
            done, self.cell = self.cell == 0, max(self.cell - 1, 0)
            paid = float(action == 1 if done else action == 0)
            return np.array([self.cell], self.observation_space.dtype), paid, done, False, {}

    assert verify([1, 0, 0], Corridor(np.int64), tests=[]).audit.regret == 0
    world = open_world(Corridor(np.float32))
    with pytest.raises(InputError, match=r"which row is whose.*model-order"):
        verify(world.solution.policy, world)
    assert verify(world.solution.policy, world, read_as="model-order", tests=[]).verdict == "pass"
