"""The manual keeps its shape, and what it says of the envs and the results is so."""

import json
import re
from collections import Counter
from pathlib import Path

import gymnasium as gym
import pytest

from vav_envs.registration import ENVS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README = (ROOT / "README.md").read_text("utf-8")


def sections(text):
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def numbers(text):
    return set(re.findall(r"−?\d+(?:[.,]\d+)*", text))


@pytest.mark.parametrize("name", ENVS)
def test_each_env_is_described_truly(name):
    [row] = re.findall(rf"^\| `{name}` \|(.*)\|$", (DOCS / "envs.md").read_text("utf-8"), re.M)
    seen, gamma, steps, weights = (cell.strip() for cell in row.split("|"))
    env = gym.make(name)
    base = env.unwrapped
    if isinstance(env.observation_space, gym.spaces.Discrete):
        assert seen == f"`{env.observation_space}`"
    assert (float(gamma), int(steps)) == (base.gamma, env.spec.max_episode_steps or base.horizon)
    if name != "vav/Gridworld-v0":  # Its features and weights are the user's.
        pairs = zip(base.feature_names, base.weights, strict=True)
        assert weights.replace("−", "-") == ", ".join(f"`{n}` {w:g}" for n, w in pairs)


def test_the_manual_can_be_read_in_an_hour_and_its_methods_are_kept_apart():
    words = Counter()
    for page in DOCS.rglob("*.md"):
        words[page.parent.name in ("methods", "results")] += len(page.read_text("utf-8").split())
    assert words[False] <= 18_000
    assert words[True] <= 12_000


def test_each_message_in_troubleshooting_is_one_that_vav_gives():
    messages = re.findall(r'^\| "(.*?)" \|', (DOCS / "troubleshooting.md").read_text("utf-8"), re.M)
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("vav_e*/**/*.py"))
    assert len(messages) > 10
    assert [each for each in messages if each not in source] == []


def test_the_notebook_runs_and_each_cell_shows_a_result():
    namespace, shown = {}, []
    for cell in json.loads((DOCS / "tour.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"][:-1]), namespace)
            shown.append(eval(cell["source"][-1], namespace))
    trained, wader, car = shown
    assert (trained.verdict, wader.diagnosis, car.verdict) == ("fail", "wrong goal", "pass")
    assert "Where it goes wrong" in car._repr_html_()


def test_each_figure_in_the_readme_is_on_the_page_that_it_links_to():
    claims = re.findall(r"^- \[.*?\]\((.*?)\)(.*(?:\n  .*)*)", sections(README)["Results"], re.M)
    assert claims
    for page, claim in claims:
        assert numbers(claim) <= numbers((ROOT / page).read_text("utf-8")), claim


def test_the_readmes_links_lead_somewhere():
    for file in re.findall(r"\]\((?!https:)([^)#]+)", README):
        assert (ROOT / file).exists(), file


@pytest.mark.parametrize("page", sorted(DOCS.glob("how-to/*.md")), ids=lambda page: page.stem)
def test_the_readme_and_the_first_page_lead_to_each_task(page):
    assert f"(docs/how-to/{page.name})" in README
    assert f"(how-to/{page.name})" in (DOCS / "index.md").read_text("utf-8")
