"""The manual keeps its shape, and what it says of the envs and the results is so."""

import re
from pathlib import Path

import gymnasium as gym
import pytest

from vav_envs.registration import ENVS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README = (ROOT / "README.md").read_text("utf-8")
HEADINGS = ["Actions", "Observations", "Rewards", "Endings"]


def sections(text):
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def numbers(text):
    return set(re.findall(r"−?\d+(?:[.,]\d+)*", text))


@pytest.mark.parametrize("name", ENVS)
def test_each_env_is_described_truly_under_the_same_headings(name):
    file = re.sub(r"\B([A-Z])", r"-\1", name.removeprefix("vav/").removesuffix("-v0")).lower()
    page, env = sections((DOCS / "envs" / f"{file}.md").read_text("utf-8")), gym.make(name)
    assert list(page)[:5] == [*HEADINGS, "Arguments"]
    for heading, space in (("Actions", env.action_space), ("Observations", env.observation_space)):
        if isinstance(space, gym.spaces.Discrete):
            assert f"`{space}`" in page[heading]
    assert f"γ is {env.unwrapped.gamma:g}." in page["Rewards"]
    assert f"after {env.spec.max_episode_steps or env.unwrapped.horizon} steps" in page["Endings"]
    if name != "vav/Gridworld-v0":  # Its features and weights are the user's.
        for feature, weight in zip(env.unwrapped.feature_names, env.unwrapped.weights, strict=True):
            [said] = re.findall(rf"^\| `{feature}` .*|`{feature}` −?\d+", page["Rewards"], re.M)
            assert f"{weight:g}".replace("-", "−") in numbers(said)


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
