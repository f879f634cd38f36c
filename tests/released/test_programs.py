"""What the released manuals show still works, after the changelog's upgrade steps.

``48c9141.txt`` and ``09adb5a.txt`` hold the code blocks of those releases' pages. ``shown.txt``
holds the names that they mention, each with its arguments, members or flags.
"""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import gymnasium as gym
import pettingzoo
import pytest

from tests.manual import ROOT, TASK_PAGES, blocks, flags_of, program, run_blocks, unknown_flags
from tests.released.upgrades import UPGRADES, Upgrade
from vav_eval.alignment import TESTS

HERE = Path(__file__).parent


def pages_of(release):
    _, *parts = re.split(r"^#### (.+)\n", (HERE / f"{release}.txt").read_text("utf-8"), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


MANUALS = {release: pages_of(release) for release in ("09adb5a", "48c9141")}
LINES = (line.split(":") for line in (HERE / "shown.txt").read_text("utf-8").splitlines())
SHOWN = {name: words.split() for name, words in LINES}


def upgraded(page, text, upgrades=UPGRADES):
    for upgrade in upgrades:
        if upgrade.where == page:
            text = text.replace(upgrade.old, upgrade.new)
    return text


def released_programs():
    """Those that are not the opening of one that today's manual, or a later release's, runs."""
    today = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    seen = [program(blocks(page.read_text("utf-8")), page in TASK_PAGES) for page in today]
    for release, pages in MANUALS.items():
        for page, text in pages.items():
            # The first release's commands act on the reader's own files.
            with_shell = release != "48c9141" and ROOT / page in TASK_PAGES
            steps = program(blocks(upgraded(page, text)), with_shell)
            if not any(other[: len(steps)] == steps for other in seen):
                seen.append(steps)
                yield pytest.param(steps, id=f"{release}:{page}")


@pytest.mark.parametrize("steps", list(released_programs()))
def test_the_released_examples_run(steps, vav, capsys, monkeypatch):
    assert len(list(run_blocks(steps, vav, capsys, monkeypatch))) == len(steps)


@pytest.mark.parametrize("release", MANUALS)
def test_the_released_commands_and_their_flags_exist(release):
    for page, text in MANUALS[release].items():
        assert not unknown_flags(blocks(upgraded(page, text))), page


def offered(thing):
    """The arguments of a function, or those of a class and its bases, with its members."""
    if not inspect.isclass(thing):
        return set(inspect.signature(thing).parameters) if callable(thing) else set()
    names = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
    return names.union(*(offered(base.__init__) for base in thing.__mro__))


def words_of(name):
    if name.startswith("vav "):
        return flags_of(name.removeprefix("vav "))
    if name.startswith("test "):
        return offered(TESTS[name.removeprefix("test ")].build)
    if name in gym.registry:
        return offered(pkgutil.resolve_name(gym.spec(name).entry_point))
    if name.startswith("vav/"):
        game = pettingzoo.make("parallel", name).unwrapped
        return offered(type(game)) | {field.name for field in dataclasses.fields(game.rules)}
    return offered(pkgutil.resolve_name(name))


@pytest.mark.parametrize("name", SHOWN)
def test_what_a_released_manual_names_exists(name):
    changed = {upgrade.old: upgrade.new for upgrade in UPGRADES if upgrade.where == name}
    assert {changed.get(word, word) for word in SHOWN[name]} - {""} <= words_of(name)


def test_each_upgrade_changes_something_released_and_is_in_the_changelog():
    for where, old, _, step in UPGRADES:
        released = [SHOWN.get(where, ()), *(pages.get(where, "") for pages in MANUALS.values())]
        assert any(old in each for each in released), f"{where} shows no {old!r}"
        assert step in " ".join((ROOT / "CHANGELOG.md").read_text("utf-8").split())


def test_an_upgrade_rewrites_only_its_own_page():
    upgrades = [Upgrade("a.md", "old=1", "new=1", "")]
    assert upgraded("a.md", "f(old=1)", upgrades) == "f(new=1)"
    assert upgraded("b.md", "f(old=1)", upgrades) == "f(old=1)"
