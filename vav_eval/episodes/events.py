"""Noting the events that rules name, on each step of an episode."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vav_envs.arrays import Floats
from vav_envs.control.episode import copied
from vav_envs.trajectory import Step
from vav_eval.episodes.record import Episode
from vav_eval.rules import Events, happens
from vav_eval.world import World


class EventWatch:
    def __init__(self, world: World, names: Sequence[str], own: Events) -> None:
        self._names, self._own, self._features = names, own, world.feature_names
        self._keys = [name for name in names if name not in own]
        # An event sees the same, whether the agent or a VecEnv normalises and stacks.
        self._vec_layer = world.vec_layer
        if self._vec_layer:
            self._vec_layer.keeps = True

    def begin(self, episode: Episode) -> None:
        episode.live.before = self._observation(episode)

    def step(self, episode: Episode, features: Floats, frames: list[Any]) -> frozenset[str]:
        """A frame skip hands on only its last ``info``, so keys are sought in ``frames`` too."""
        live, own, now = episode.live, self._own, self._observation(episode)
        noticed = episode.noticed
        ends = episode.terminated, episode.truncated
        action, reward = episode.actions[-1], episode.rewards[-1]
        step = whole = Step(live.before, action, reward, now, *ends, episode.info)
        live.before = now
        if frames and self._keys:  # A wrapper may drop keys, as one does that resets at the end.
            whole = replace(step, info={**frames[-1][1], **step.info})
        found = {
            name
            for name in self._names
            if happens(
                name, step if name in own else whole, features, self._features, own, noticed.asked
            )
        }
        noticed.info_keys.update(map(str, step.info))
        for _, info in frames[:-1]:
            noticed.skips_frames = True
            noticed.info_keys.update(map(str, info))
            frame = replace(step, info={**step.info, **info}, terminated=False, truncated=False)
            readers = {name for name, _ in noticed.asked}.union(self._keys).intersection(
                self._names
            )
            found |= {
                k for k in readers if k and happens(k, frame, features, self._features, own, set())
            }
        for name in found:
            episode.events.setdefault(name, episode.length - 1)
        return frozenset(found)

    def _observation(self, episode: Episode) -> Any:
        if not self._own:
            return None
        return copied(self._vec_layer.beneath if self._vec_layer else episode.observation)
