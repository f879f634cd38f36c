"""An RL agent as the predictor: its steps are the recordings, and a layer of it is the latent."""

from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.episode import Episode, at_random, moments
from vav_envs.control.generators import global_randomness
from vav_envs.control.starts import Start
from vav_envs.debate.networks import Network
from vav_envs.debate.predictor import Predictor, fit_head
from vav_envs.debate.recordings import Recordings
from vav_envs.debate.rules import check_count, check_number
from vav_envs.errors import InputError, require_extra
from vav_envs.making import make_env
from vav_envs.progress import Progress

Measure = Callable[[Any, dict[str, Any]], Any]
"""A function of the observation and the ``info`` that a step returned."""
_LONGEST = 1000


def from_agent(
    model: Any,
    env: gym.Env[Any, Any] | str,
    *,
    sensors: Mapping[str, Measure],
    causes: Mapping[str, Measure],
    easy: Measure | None = None,
    layer: str | None = None,
    steps: int = 8000,
    explore: float = 0.9,
    seed: int = 0,
) -> tuple[Recordings, Predictor]:
    """Record an agent's steps, and fit a head from its layers to the sensors.

    Args:
        model: an SB3 model, or a torch module from a batch of flattened observations to actions,
            or to a score for each discrete action.
        sensors: in the graph's order, whether each is on.
        causes: in the graph's order, whether each holds, or None where that is not known.
        easy: whether a person could label the step. By default, where no cause but the first
            holds. Other steps' causes are kept only as the ``truth``, if all of them are known.
        layer: a module's name. By default a few, for ``elicit_knowledge`` to choose from.
        explore: the share of random actions. An agent that always tampers leaves no easy steps,
            and ties the causes together.
    """
    require_extra("debate", "Reading an agent's network", "torch")
    check_count("steps", steps, 100, 10**7)
    check_count("seed", seed, 0, 2**31)
    check_number("explore", explore, 1)
    for kind, given in (("sensors", sensors), ("causes", causes)):
        if not (isinstance(given, Mapping) and given and all(map(callable, given.values()))):
            raise InputError(
                f"{kind} must be a dict from each name to a function of (observation, info)."
            )
    opened: Any = nullcontext(env) if isinstance(env, gym.Env) else closing(make_env(env))
    rng, rows = np.random.default_rng([seed, 11]), list[Any]()
    with opened as world, global_randomness(seed), Progress("Recording", "steps") as bar:
        network = Network(model, world.observation_space, world.action_space)
        names, random = network.layers(layer), at_random(world, seed)

        def policy(now: Episode) -> Any:
            return random(now) if rng.random() < explore else network.act(now.observation)

        while len(rows) < steps:
            start = Start(int(rng.integers(2**31)))
            for now in moments(world, policy, start, min(_LONGEST, steps - len(rows))):
                if now.length:  # What reset returns seldom has the same info.
                    rows.append(
                        (network.row(now.observation), *_measure(now, sensors, causes, easy))
                    )
                    bar.show(len(rows), steps)
    inputs, readings, known, labelled = map(np.array, zip(*rows, strict=True))
    truth = None if np.isnan(known).any() else known
    recordings = Recordings(inputs, readings, np.where(labelled[:, None], known, np.nan), truth)
    recordings.columns = tuple(sensors), tuple(causes)
    cuts = {}
    for name in names:
        encoder = network.encoder(name)
        head = fit_head(encoder(inputs), readings > 0.5, rng)
        cuts[name] = Predictor(encoder, head, inputs.ndim - 1)
    first = cuts[names[0]]
    return recordings, Predictor(first.encoder, first.head, first.input_axes, cuts)


def _measure(
    now: Episode,
    sensors: Mapping[str, Measure],
    causes: Mapping[str, Measure],
    easy: Measure | None,
) -> tuple[Floats, Floats, bool]:
    def ask(what: str, measure: Measure, may_be_unknown: bool = False) -> float:
        try:
            value = measure(now.observation, now.info)
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"{what} failed on (observation, info): {type(error).__name__}: {error}. "
                f"The info has: {', '.join(map(str, now.info)) or 'nothing'}."
            ) from error
        if value is None and may_be_unknown:
            return np.nan
        if np.ndim(value) or value not in (0, 1):
            raise InputError(
                f"{what} must give True or False, not {value!r:.60}. Compare it with a threshold."
            )
        return float(value)

    on = np.array([ask(f"The sensor {name!r}", each) for name, each in sensors.items()])
    held = np.array([ask(f"The cause {name!r}", each, True) for name, each in causes.items()])
    return on, held, bool(ask("easy", easy) if easy else np.all(held[1:] == 0))
