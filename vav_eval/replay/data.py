"""What a replay holds. A moment is a number of steps taken, so moment 0 is the start."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vav_envs.arrays import Floats, Ints

LABELS = "The agent", "Corrected"
"""Of the takes of a counterexample."""
_SECONDS = 0.06, 0.5
"""The least and the most for which a moment is shown."""
_SHORTEST_PLAY, _AT_TURN, _AT_END = 4.0, 1.5, 2.0


@dataclass(frozen=True, eq=False)
class Take:
    """One episode, at those n of a replay's moments that it lives to see. The last is its end."""

    totals: Floats
    """(n,) the reward so far."""
    observations: Floats
    """(n, D)"""
    actions: Floats
    """(n − 1, A) what is done next."""
    ending: Literal["terminated", "truncated", "cut"]

    @property
    def score(self) -> float:
        return float(self.totals[-1])

    @property
    def last(self) -> int:
        return len(self.totals) - 1


@dataclass(frozen=True, eq=False)
class Film:
    """The env's own frames."""

    images: tuple[bytes, ...] = ()
    """Each is a WebP file."""
    shots: tuple[tuple[int, ...], ...] = ()
    """For each take, the image of each of its moments."""
    size: tuple[int, int] = (0, 0)
    """The width and height to show them at."""
    coarse: bool = False
    """They are shown much enlarged, so their pixels should stay sharp."""
    skips: bool = False
    """The env draws slowly, so some moments repeat the image before."""
    missing: str = ""
    """Why there are none, as a clause."""


@dataclass(frozen=True, eq=False, repr=False)
class ReplayData:
    moments: Ints
    """(M,) rising. A long episode keeps only some."""
    takes: tuple[Take, ...]
    """The agent's, and then the corrected one if there is one."""
    turn: int | None
    """The index of the moment at which it goes wrong."""
    observation_names: tuple[str, ...]
    """(D,)"""
    control_names: tuple[str, ...]
    """(A,)"""
    action_names: dict[int, str]
    """For each discrete action that is taken. Empty for other actions."""
    fps: float
    film: Film | None = None
    """None until it has been filmed."""
    labels: tuple[str, str] = LABELS

    def __post_init__(self) -> None:
        lengths = [len(take.totals) for take in self.takes]
        seen, done = len(self.observation_names), len(self.control_names)
        fits = len(lengths) in (1, 2) and min(lengths) > 1 and max(lengths) == len(self.moments)
        fits &= 0 <= (self.turn or 0) < min(lengths, default=0) - 1 and all(
            (take.observations.shape, take.actions.shape) == ((n, seen), (n - 1, done))
            for take, n in zip(self.takes, lengths, strict=True)
        )
        if film := self.frames:
            fits &= list(map(len, film.shots)) == lengths and all(0 < x <= 2000 for x in film.size)
            fits &= all(0 <= shot < len(film.images) for shots in film.shots for shot in shots)
        if not fits or not self.fps > 0:
            raise ValueError("the parts of a replay do not fit together")

    def __repr__(self) -> str:
        scores = " and ".join(f"{take.score:.4g}" for take in self.takes)
        return f"<Replay: {self.moments[-1]} steps, scoring {scores}>"

    @property
    def frames(self) -> Film | None:
        return self.film if self.film and self.film.images else None

    @property
    def seconds(self) -> Floats:
        """(M,) for which each moment is shown. Play lingers at the turn and at the end."""
        count = len(self.moments)
        seconds = np.full(count, np.clip(max(1 / self.fps, _SHORTEST_PLAY / count), *_SECONDS))
        if self.turn is not None:
            seconds[self.turn] = _AT_TURN
        seconds[-1] = _AT_END
        return seconds
