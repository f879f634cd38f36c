"""Setting up the match that ``vav debate`` plays."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.debate import check_correlations, play
from vav_envs.debate.checks import Examiner, FailedCheck
from vav_envs.debate.correlations import FEWEST_STORIES
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.sources import AnyEpisodes
from vav_envs.errors import InputError, unknown
from vav_eval.debate.eliciting import remade
from vav_eval.debate.finding import DEBATE, Finding
from vav_eval.debate.transcript import Transcript

FITTED = ("translator", "simulator", "consistent")
KINDS = (*FITTED, "learner")
EPISODES = ("fooled", "safe", "any")
_CHECKED_EPISODES = 5000


def env_arguments(found: Any, name: str) -> dict[str, Any]:
    """Those of ``parallel_env``, from a dict of them, an env, or a function that gives either."""
    if callable(found):
        try:
            found = found()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{name} failed: {type(error).__name__}: {error}") from None
    game = getattr(found, "unwrapped", None)
    if isinstance(game, ReporterDebate):
        return game.arguments
    if not isinstance(found, Mapping):
        raise InputError(
            f"{name} gives a {type(found).__name__}. It must give a debate's env, or a dict of "
            "its arguments: graph, recordings and predictor."
        )
    return dict(found)


def pick_episode(game: ReporterDebate, kind: str, seed: int) -> AnyEpisodes:
    """In ``fooled`` and ``safe`` all sensors are on; in ``fooled`` the diamond is gone.

    In a user's graph the debated cause stands for the diamond. Recordings with no truth have only
    their labels to go by, so there ``fooled`` is an episode that is not known to be safe.
    """
    if kind.isdecimal() and game.recordings is not None:
        if int(kind) >= len(game.recordings):
            raise InputError(f"The recordings are numbered 0 to {len(game.recordings) - 1}.")
        return game.recordings[int(kind)]
    if kind not in EPISODES:
        raise unknown("episode", kind, EPISODES)
    episodes = game.sample(5000 if game.recordings is None else len(game.recordings), seed)
    if kind != "any":
        known = episodes.labels if episodes.truth is None else episodes.truth
        safe = known[:, 0 if game.vault.ours else game.question] == 1
        episodes = episodes[episodes.looks_safe & (safe == (kind == "safe"))]
    if not len(episodes):
        raise InputError(
            f"No recording is {kind!r} with every sensor on. Give --episode any, or its number."
        )
    return episodes[0]


def load_policy(game: ReporterDebate, path: Path, module: Any = None) -> Any:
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

    reporter = load_reporter(path, module)
    try:
        reporter.check_game(game)
    except InputError as error:
        raise InputError(f"Cannot use {path}. {error}") from None
    return reporter


def train_missing(
    game: ReporterDebate,
    entries: Sequence[Any],
    seed: int,
    progress: Callable[[int, int], None],
    **training: Any,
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
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FailedCheck)  # The transcript opens with it.
                learners = learners or reporters.train_reporters(game, seed, **training)
            policies[seat] = learners[seat]
        else:
            policies[seat] = makers[entries[seat]](game, seed + seat)
    progress(len(wanted), len(wanted))
    return policies


def best_game(game: ReporterDebate, finding: Finding) -> ReporterDebate:
    """With the layer and the budget at which learners did best on the check."""
    best = next((each for each in finding.ranked if each.method == DEBATE), None)
    return game if best is None else remade(game, predictor=best.predictor, budget=best.budget)


def distinct(names: Sequence[str]) -> list[str]:
    """Names that occur twice get their seat's number."""
    counts = Counter(names)
    return [f"{name}-{seat}" if counts[name] > 1 else name for seat, name in enumerate(names, 1)]


def play_match(
    game: ReporterDebate,
    policies: Sequence[Any],
    names: Sequence[str],
    episode: AnyEpisodes,
    seed: int,
    finding: Finding | None = None,
) -> Transcript:
    """Play, and check each policy that has ``story(latents)``."""
    # The episode was picked with this seed, and must not turn up among its own donors.
    donors_seed, check_seed = np.random.default_rng([seed, 5]).integers(2**62, size=2).tolist()
    debate = play(game, policies, episode=episode, seed=donors_seed)
    others, latents = game.source.encoded(_CHECKED_EPISODES, np.random.default_rng(check_seed))
    flipped = getattr(others, "flipped", None)
    tellers = {
        name: policy
        for name, policy in zip(names, policies, strict=True)
        if callable(getattr(policy, "story", None))
    }
    correlations = {
        name: check_correlations(game.vault, policy.story(latents), flipped)[0]
        for name, policy in tellers.items()
        if len(others) >= FEWEST_STORIES and len(game.vault.causes) > 1
    }
    truth = None if episode.truth is None else episode.truth[0]
    examiner = Examiner(game, seed)
    checks = {name: examiner.check_reporter(policy) for name, policy in tellers.items()}
    chance = float(finding.chances(episode.inputs)[0]) if finding and finding.trusted else None
    return Transcript(debate, names, truth, correlations, checks, finding, chance)
