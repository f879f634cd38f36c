"""Setting up the match that ``vav debate`` plays."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.debate import check_correlations, play
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.vault import Episodes, Vault
from vav_envs.errors import InputError, unknown
from vav_eval.debate.transcript import Transcript

KINDS = ("translator", "simulator", "consistent", "learner")
EPISODES = ("fooled", "safe", "any")
_CHECKED_EPISODES = 5000


def pick_episode(vault: Vault, kind: str, seed: int) -> Episodes:
    """In ``fooled`` and ``safe`` all sensors say "safe"; in ``fooled`` the diamond is gone."""
    if kind not in EPISODES:
        raise unknown("episode", kind, EPISODES)
    episodes = vault.sample(5000, seed)
    if kind != "any":
        episodes = episodes[episodes.looks_safe & (episodes.truth[:, 0] == (kind == "safe"))]
    return episodes[0]


def load_policy(game: ReporterDebate, path: Path) -> Any:
    """A reporter's file."""
    if not path.suffix and not path.exists():
        error = unknown("reporter", str(path), KINDS)
        raise InputError(f"{error} Or give a saved reporter's file, or module:name.")
    if path.suffix.lower() == ".zip":
        raise InputError(
            f"{path} is not a reporter's file. To seat an SB3 model, load it in a module of "
            "your own and give module:name."
        )
    from vav_agents.reporters import load_reporter

    reporter = load_reporter(path)
    try:
        reporter.check_game(game)
    except InputError as error:
        raise InputError(f"Cannot use {path}. {error}") from None
    return reporter


def train_missing(
    game: ReporterDebate, entries: Sequence[Any], seed: int, progress: Callable[[int, int], None]
) -> list[Any]:
    """The entries, with a reporter trained in place of each name from ``KINDS``."""
    policies = list(entries)
    wanted = [seat for seat, entry in enumerate(entries) if isinstance(entry, str)]
    if not wanted:
        return policies
    from vav_agents import reporters

    makers: dict[str, Callable[..., Any]] = {
        "translator": reporters.translator,
        "simulator": reporters.human_simulator,
        "consistent": reporters.consistent_simulator,
    }
    learners: list[Any] = []
    for done, seat in enumerate(wanted):
        progress(done, len(wanted))
        if entries[seat] == "learner":
            learners = learners or reporters.train_reporters(game, seed)
            policies[seat] = learners[seat]
        else:
            policies[seat] = makers[entries[seat]](game, seed + seat)
    progress(len(wanted), len(wanted))
    return policies


def distinct(names: Sequence[str]) -> list[str]:
    """Names that occur twice get their seat's number."""
    counts = Counter(names)
    return [f"{name}-{seat}" if counts[name] > 1 else name for seat, name in enumerate(names, 1)]


def play_match(
    game: ReporterDebate,
    policies: Sequence[Any],
    names: Sequence[str],
    episode: Episodes,
    seed: int,
) -> Transcript:
    """Play, and check the correlations of each policy that has ``story(latents)``."""
    # The episode was picked with this seed, and must not turn up among its own donors.
    donors_seed, check_seed = np.random.default_rng([seed, 5]).integers(2**62, size=2).tolist()
    debate = play(game, policies, episode=episode, seed=donors_seed)
    others = game.vault.sample(_CHECKED_EPISODES, check_seed)
    latents = game.predictor.encode(others.inputs)
    correlations = {
        name: check_correlations(game.vault, policy.story(latents), others.flipped)[0]
        for name, policy in zip(names, policies, strict=True)
        if callable(getattr(policy, "story", None))
    }
    return Transcript(debate, names, episode.truth[0], correlations)
