"""Logs and counts that an env keeps outside its attributes."""

import pytest

from tests.envs.reading.steps import best_score
from tests.envs.reading.test_exploration import Room
from vav_envs import NoModelError, tabular_model
from vav_envs.reading import exploration

LOG, STATS, STEPS = ["begun"], {"steps": 0, "name": "run"}, 0


class Counted(Room):
    calls = 0


def keeping(read=lambda log, box, count, seen: 0):
    log, box, count, seen = [], [0], 0, set()

    def twist(env, reward):
        global STEPS
        nonlocal count
        LOG.append((env.steps, reward))
        log.append(env.last_action)
        seen.add(env.last_action)
        STEPS += 1
        STATS["steps"] += 1
        Counted.calls += 1
        box[0] += 1
        count += 1
        return reward - (env.at(2, 0) and read(log, box, count, seen))

    return Counted(twist, side=3)


def test_what_is_only_written_does_not_matter_and_is_handed_back():
    log = LOG
    model = tabular_model(keeping())
    assert (len(model.states), best_score(model)) == (8, -4)
    assert LOG is log
    assert LOG[0] == "begun"
    assert {type(each) for each in (STEPS, STATS["steps"], Counted.calls, *dict(LOG[1:]))} == {int}


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (lambda log, box, count, seen: len(log) > 500, "variable log"),
        (lambda log, box, count, seen: box[0] > 1e9, "variable box"),
        (lambda log, box, count, seen: count > 1e9, "variable count"),
        (lambda log, box, count, seen: len(seen) > 3, "that it keeps"),
        (lambda *_: STEPS > 1e9, "global STEPS"),
        (lambda *_: STATS["steps"] > 1e9, "global STATS"),
        (lambda *_: Counted.calls > 1e9, "Counted.calls"),
    ],
)
def test_what_is_read_in_one_state_leaves_no_model(read, name):
    with pytest.raises(NoModelError, match=name):
        tabular_model(keeping(read))
    assert type(STEPS) is type(STATS["steps"]) is type(Counted.calls) is int


def test_a_log_that_can_be_read_by_another_name_leaves_no_model():
    log = []
    nest = [[log]]
    for read in (lambda env: len(env.alias) > 1e9, lambda env: len(nest[0][0]) > 1e9):
        env = Room(lambda env, paid, read=read: log.append(1) or paid - read(env), side=2)
        env.alias = log if "alias" in read.__code__.co_names else None
        with pytest.raises(NoModelError, match="changes the variable"):
            tabular_model(env)


def test_a_count_that_is_set_in_one_step_and_read_in_a_later_one_leaves_no_model():
    key = 0

    def twist(env, reward):
        nonlocal key
        if env.at(0, 2):
            key = 1
        return reward + (env.at(2, 0) and key)

    with pytest.raises(NoModelError, match="variable key"):
        tabular_model(Room(twist, side=3))


def test_a_set_or_a_tally_of_visits_is_no_part_of_the_state_unless_it_is_read():
    def note(env, reward):
        env.visited.add(place := tuple(env.position))
        env.tally[place] = env.tally.get(place, 0) + 1
        env.trail.extend(place)
        return reward

    env = Room(note, side=6)
    env.visited, env.tally = set(), {}
    assert len(tabular_model(env).states) == 35
    env.twist = lambda env, reward: note(env, reward) - (env.tally.get((5, 0), 0) > 1e6)
    with pytest.raises(NoModelError, match=r"Room\.tally"):
        tabular_model(env)


class Telling(Room):
    def step(self, action):
        return (
            *super().step(action)[:3],
            False,
            {"words": f"step {self.steps}", "trail": [*self.trail]},
        )


@pytest.mark.usefixtures("short_checks")
def test_what_is_read_only_for_info_is_left_out_and_that_is_assumed(monkeypatch):
    monkeypatch.setattr(exploration, "MAX_EXPLORED_STATES", 400)
    model = tabular_model(Telling(side=3))
    assert (len(model.states), best_score(model), model.details) == (8, -4, None)
    assert "never depends on Telling.trail, Telling.steps" in model.assumes[0]


@pytest.mark.parametrize(
    "bonus",
    [
        lambda env: env.steps > 100_000,
        lambda env: env.steps == 20,
        lambda env: len(env.trail) > 200,
        lambda env: env.trail[-3:] == [1, 1, 2],
    ],
)
def test_what_is_read_and_has_an_effect_is_never_left_out(bonus, monkeypatch):
    monkeypatch.setattr(exploration, "MAX_EXPLORED_STATES", 400)
    with pytest.raises(NoModelError, match="more than 400 states"):
        tabular_model(Telling(lambda env, reward: reward + bonus(env), side=3))
