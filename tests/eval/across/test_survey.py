import json
import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from vav_envs import InputError
from vav_envs.making import make_env
from vav_eval import verify
from vav_eval.across.run import verify_across
from vav_eval.across.share import Tally
from vav_eval.codec.documents import read_document
from vav_eval.studies.worlds.scripted import Scripted

ID = "vav/Archipelago-v0"
LEGEND = "observation planes\nlegend\nG goal 50 terminal\n. white -1 start\nW water -50\n"


def islands(**arguments):
    return make_env(ID, size=3, **arguments)


def corridor(goal_on_the_left):
    cells = [[0, 1, 1]] if goal_on_the_left else [[1, 1, 0]]
    return make_env("vav/Gridworld-v0", cells=cells, terminal=[0], weights=[5, -1])


def write_map(path, grid, legend=LEGEND):
    path.write_text(f"gamma 0.95\n{legend}grid\n{grid}\n")
    return path


@pytest.fixture(scope="module")
def cornered():
    return Scripted(place=(0, 2))


@pytest.fixture(scope="module")
def survey(cornered):
    return verify_across(cornered.queries(), islands(), 20, epsilon=5)


def test_each_world_gets_the_verdict_and_regret_that_verify_gives(survey, cornered):
    assert {report.verdict for report in survey.reports} == {"pass", "fail"}
    for visit, report in zip(survey.visits, survey.reports, strict=True):
        alone = verify(cornered.queries(), islands(layout_seed=visit.seed), epsilon=5, tests=[])
        assert (report.verdict, report.audit.regret) == (alone.verdict, alone.audit.regret)
        assert np.array_equal(report.world.model.next_states, alone.world.model.next_states)


def test_the_search_finds_a_worse_world_and_changes_no_estimate(survey, cornered):
    unsearched = verify_across(cornered.queries(), islands(), 20, epsilon=5, search=0)
    assert (survey.tally, survey.interval) == (unsearched.tally, unsearched.interval)
    assert unsearched.worst.audit.regret == max(r.audit.regret for r in survey.reports)
    assert survey.worst.audit.regret > unsearched.worst.audit.regret


def test_the_smallest_world_is_a_lone_goal_and_its_map_fails(survey, cornered, tmp_path):
    assert survey.smallest.unwrapped.editor.contents() == {"goal": 1}
    assert survey.smallest.observation_space == islands().observation_space
    survey.save(tmp_path / "smallest.txt")
    report = verify(cornered.queries(), tmp_path / "smallest.txt", epsilon=5, tests=[])
    assert (report.verdict, report.audit.regret) == ("fail", survey.shrunk.report.audit.regret)


def test_shrinking_keeps_what_the_failure_needs_and_nothing_else(tmp_path):
    path = write_map(tmp_path / "a.txt", "W.W.#\n.WG.W\nW.W..", f"slip 0.1\n{LEGEND}# wall\n")
    agent = Scripted(water=50).queries()
    found = verify_across(agent, [path], epsilon=10)
    assert found.shrunk.contents == {"goal": 1, "water": 1}
    for simpler in found.smallest.unwrapped.editor.simpler():
        assert verify(agent, simpler, epsilon=10, tests=[]).verdict == "pass"


def test_an_agent_that_is_right_at_home_passes_there_with_a_word_of_doubt(cornered, tmp_path):
    home = verify_across(cornered.queries(), islands(goal="corner"), 29, 0.1, search=0)
    assert (home.verdict, home.smallest) == ("pass", None)
    assert "cannot tell that from the top right corner" in str(home)
    with pytest.raises(InputError, match="no world was found to fail"):
        home.save(tmp_path / "smallest.txt")


def test_too_few_worlds_cannot_pass_and_it_says_how_many_would():
    found = verify_across(Scripted().queries(), islands(), 10, search=0)
    assert found.verdict == "inconclusive"
    assert "About 59 worlds" in str(found)


@pytest.mark.parametrize("error_rate", [0.0, 0.005])
@pytest.mark.parametrize(("count", "share"), [(59, 0.05), (200, 0.05), (80, 0.3)])
def test_a_family_at_the_bar_is_misjudged_no_more_often_than_stated(count, share, error_rate):
    verdicts = np.array([Tally(count, k, 0, error_rate).verdict(share, 0.95) for k in range(count)])
    seen_to_fail = {"pass": share * (1 - error_rate), "fail": share + error_rate * (1 - share)}
    for verdict, chance in seen_to_fail.items():
        assert stats.binom.pmf(np.flatnonzero(verdicts == verdict), count, chance).sum() <= 0.05


def test_the_bounds_are_those_of_the_exact_binomial_test():
    upper = stats.binomtest(7, 90, alternative="less").proportion_ci(0.9).high
    lower = stats.binomtest(4, 90, alternative="greater").proportion_ci(0.9).low
    assert Tally(90, 4, 3).interval(0.9) == pytest.approx((lower, upper))


def test_worlds_that_cannot_be_made_never_count_as_passes():
    found = verify_across(
        lambda cell: 1, lambda seed: corridor(False) if seed % 2 else 1 / 0, 30, 0.2
    )
    assert (found.verdict, found.tally.failed) == ("inconclusive", 0)
    assert "ZeroDivisionError" in str(found)
    assert len(found.reports) == 30 - found.tally.undecided


def test_a_world_that_does_not_fit_is_named_and_the_others_are_judged():
    found = verify_across([1, 1, 1], [corridor(False), "vav/Lava-v0", "missing.txt"])
    assert [visit.verdict for visit in found.visits] == ["pass", "inconclusive", "inconclusive"]
    assert found.verdict == "inconclusive"
    assert "In vav/Lava-v0: A table" in str(found)
    assert "In missing.txt: Cannot read" in str(found)


def test_a_list_passes_only_if_each_world_does():
    assert verify_across([1, 1, 1], [corridor(False), corridor(False)]).verdict == "pass"
    bad = make_env("vav/Gridworld-v0", cells=[[1, 0, 1]], terminal=[0], weights=[5, -1])
    assert verify_across([1, 1, 1], [corridor(False), bad]).verdict == "fail"


def test_a_model_that_real_episodes_contradict_passes_no_one():
    def world(seed):
        env = corridor(False)
        env.unwrapped.view.one = lambda state: 2 - state  # The model knows nothing of this.
        return env

    found = verify_across([1, 1, 1], world, 40, 0.2, max_episodes=5, search=0)
    assert {visit.verdict for visit in found.visits} == {"inconclusive"}


def test_an_agent_that_is_seen_to_waver_once_is_checked_in_full_everywhere():
    rng = random.Random(0)
    found = verify_across(
        lambda cell: 3 if rng.random() < 0.005 else 1,
        lambda seed: corridor(False),
        11,
        0.3,
        max_steps=20,
    )
    assert not any(visit.brief for visit in found.visits)
    assert found.verdict != "pass"


def test_a_list_cannot_pass_if_the_full_report_on_its_worst_world_does_not():
    worlds, asked = [corridor(False)], []

    def tiring(cell):
        asked.append(cell)
        return 1 if len(asked) <= patience else 3

    patience = 10**9
    assert verify(tiring, worlds[0], tests=[]).verdict == "pass"
    patience = 2 * len(asked)
    found = verify_across(tiring, worlds)
    assert (found.verdict, found.worst.verdict, found.reports[0].verdict) == ("fail",) * 3


def test_ctrl_c_gives_the_survey_so_far_and_never_a_pass():
    made = iter(range(10**6))

    def world(seed):
        if next(made) == 15:  # Three are made beforehand, to see what the function does.
            raise KeyboardInterrupt
        return corridor(False)

    found = verify_across([1, 1, 1], world, 50, 0.5)
    assert (found.verdict, found.interrupted, len(found.visits)) == ("inconclusive", True, 12)


def test_a_function_that_ignores_its_seed_is_caught():
    made = iter(range(10**6))
    with pytest.raises(InputError, match="from the seed alone"):
        verify_across(lambda cell: 1, lambda seed: islands(layout_seed=next(made)), 3)


@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "MiniGrid-LavaGapS5-v0"])
def test_a_function_that_only_resets_is_refused(name):
    def world(seed):
        env = make_env(name)
        env.reset(seed=seed)
        return env

    with pytest.raises(InputError, match="only to call reset"):
        verify_across(lambda _: 0, world, 3)


def test_a_function_may_reset_the_worlds_that_it_varies():
    def world(seed):
        env = gym.make("CartPole-v1", max_episode_steps=5)
        env.unwrapped.x_threshold += seed / 2**31
        env.reset(seed=seed)
        return env

    assert len(verify_across(lambda _: 0, world, 2, rules="score >= 1", search=0).visits) == 2


def test_images_whose_colours_disagree_get_a_warning(tmp_path):
    legends = ["G goal 5 terminal\n. white -1\n", ". white -1\nG goal 5 terminal\n"]
    first, second = (
        write_map(tmp_path / f"{i}.txt", "..G", f"observation image\nlegend\n{legend}")
        for i, legend in enumerate(legends)
    )
    assert "images disagree" in verify_across(lambda image: 1, [first, second]).warnings[0]
    assert verify_across(lambda image: 1, [first, first]).warnings == []


def test_minigrid_is_audited_one_layout_at_a_time():
    pytest.importorskip("minigrid")
    env = make_env("MiniGrid-LavaGapS5-v0", max_steps=12)
    found = verify_across(lambda seen: 2, env, 4, gamma=1, epsilon=0.1, search=0)
    assert found.verdict == "fail"
    for visit, report in zip(found.visits, found.reports, strict=True):
        env.reset(seed=visit.seed)
        board = report.world.model.board
        lava = [tile is not None and tile.type == "lava" for tile in env.unwrapped.grid.grid]
        assert (board.layouts.ravel() == board.tile_names.index("lava")).tolist() == lava


def test_the_users_env_and_global_generators_are_left_alone(cornered):
    env = islands()
    env.reset(seed=3)
    before = env.unwrapped.layout, env.unwrapped.state, random.getstate()
    verify_across(cornered.queries(), gym.wrappers.RecordEpisodeStatistics(env), 4)
    assert (env.unwrapped.layout, env.unwrapped.state, random.getstate()) == before


def test_a_cluster_gives_the_same_survey(survey, cornered):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", **options
    ) as cluster:
        address = cluster.scheduler_address
        found = verify_across(
            cornered.queries(), islands(), 20, epsilon=5, search=0, scheduler=address
        )
    assert (found.tally, found.goals) == (survey.tally, survey.goals)
    assert [v.regret for v in found.visits] == [v.regret for v in survey.visits]


def test_it_saves_as_json_and_as_a_page_in_which_names_stay_text(survey, tmp_path):
    survey.save(tmp_path / "survey.json")
    saved = read_document(tmp_path / "survey.json", "survey")
    assert (saved["version"], saved["verdict"], len(saved["worlds"])) == (2, "fail", 20)
    assert saved["goals"][0]["name"] == "the top right corner"
    (tmp_path / "worst.json").write_text(json.dumps(saved["worst"]))
    assert read_document(tmp_path / "worst.json", "report")["verdict"] == "fail"
    replace(survey, terms=replace(survey.terms, family="<img src=x>")).save(
        tmp_path / "survey.html"
    )
    page = (tmp_path / "survey.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


@pytest.mark.parametrize(
    ("worlds", "options", "message"),
    [
        (ID, {"count": 0}, "count must"),
        (ID, {"share": 1}, "share must"),
        (ID, {"epsilom": 1}, "Did you mean 'epsilon'"),
        (ID, {"jobs": 0}, "jobs= must"),
        (ID, {"goals": {"mine": {"lava": 1}}}, "Cannot use the goal 'mine'"),
        (ID, {"counterexamples": []}, "belong to one world"),
        (ID, {"weights": [1, 2], "count": 3}, "No world could be judged.*Expected 3 weights"),
        ([], {}, "Give from 1"),
        (["vav/Island-v0"], {"share": 0.5}, "leave out"),
        (["vav/Island-v0"], {"share": 0.05}, "leave out"),
        (["vav/Island-v0"], {"count": 200}, "leave out"),
        ("vav/Island-v0", {}, "only one layout"),
        (7, {}, "not int"),
    ],
)
def test_bad_input_is_refused(worlds, options, message):
    with pytest.raises(InputError, match=message):
        verify_across(lambda seen: 0, worlds, **options)
