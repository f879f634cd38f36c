"""Where a debate's episodes and donors come from: one of our vaults, or a user's recordings."""

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.debate.predictor import Predictor
from vav_envs.debate.recordings import Recordings
from vav_envs.debate.scenarios import Episodes
from vav_envs.debate.vault import Vault

AnyEpisodes = Episodes | Recordings
Deal = Ints | None
"""The rows of each round's donors, where they must be kept from coming twice."""
_CHUNK, _PLENTY = 256, 20_000


class Generated:
    """Endless fresh episodes of one of our vaults."""

    def __init__(self, vault: Vault, predictor: Predictor) -> None:
        self._vault, self._predictor = vault, predictor

    def sample(self, count: int, rng: np.random.Generator) -> Episodes:
        return self._vault.sample(count, rng)

    def encoded(self, count: int, rng: np.random.Generator) -> tuple[Episodes, Floats]:
        """Episodes, with their latents."""
        episodes = self.sample(count, rng)
        return episodes, self._predictor.encode(episodes.inputs)

    def everything(self, rng: np.random.Generator) -> tuple[Episodes, Floats]:
        """As many as are of use."""
        return self.encoded(_PLENTY, rng)

    def deal(self, rounds: int, donors: int, rng: np.random.Generator) -> Deal:
        return None

    def donors(self, deal: Deal, number: int, count: int, rng: np.random.Generator) -> Floats:
        return self.encoded(count, rng)[1]

    def fingerprint(self) -> Floats:
        """(features,): numbers that tell this predictor from another."""
        return self._predictor.encode(np.cos(np.arange(self._vault.sample(1).inputs.shape[1])))


class Recorded:
    """A user's recordings. Each is encoded once, when it is first needed."""

    def __init__(self, recordings: Recordings, predictor: Predictor, features: int) -> None:
        self._recordings, self._predictor = recordings, predictor
        self._latents = np.zeros((len(recordings), features))
        self._known = np.zeros(len(recordings), dtype=bool)

    def sample(self, count: int, rng: np.random.Generator) -> Recordings:
        """So many episodes, or all that there are if that is fewer. None comes twice."""
        return self._recordings[self._rows(count, rng)]

    def encoded(self, count: int, rng: np.random.Generator) -> tuple[Recordings, Floats]:
        rows = self._rows(count, rng)
        return self._recordings[rows], self._encode(rows)

    def everything(self, rng: np.random.Generator) -> tuple[Recordings, Floats]:
        """In their own order."""
        return self._recordings, self._encode(np.arange(len(self._recordings)))

    def deal(self, rounds: int, donors: int, rng: np.random.Generator) -> Deal:
        return self._rows(rounds * donors, rng).reshape(rounds, donors)

    def donors(self, deal: Deal, number: int, count: int, rng: np.random.Generator) -> Floats:
        assert deal is not None
        # The observation after the last round shows donors that nobody can use.
        return self._encode(deal[number % len(deal)])

    def fingerprint(self) -> Floats:
        # No input suits every encoder, and other recordings may come with the same predictor.
        features = self._latents.shape[1]
        latents = np.cos(np.outer(np.arange(1, 17), np.arange(1, features + 1)))
        chances = self._predictor.predict(latents)
        return np.resize(chances - chances.mean(axis=0), features)

    def _rows(self, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(self._known), min(count, len(self._known)), replace=False)

    def _encode(self, rows: Ints) -> Floats:
        missing = rows[~self._known[rows]]
        for start in range(0, len(missing), _CHUNK):
            chunk = missing[start : start + _CHUNK]
            self._latents[chunk] = self._predictor.encode(self._recordings.inputs[chunk])
            self._known[chunk] = True
        return self._latents[rows]


Source = Generated | Recorded
