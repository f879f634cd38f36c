"""The part of a reporter that turns a latent into a story."""

from dataclasses import dataclass, replace

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate.descent import sigmoid


@dataclass(frozen=True)
class Reader:
    """A linear read-out of the standardised latent, plus a layer of ReLU units that may be empty.

    Attributes:
        centre: (features,).
        spread: (features,).
        direct: (features, causes).
        bias: (causes,).
        into_hidden: (features, units).
        hidden_bias: (units,).
        from_hidden: (units, causes).
    """

    centre: Floats
    spread: Floats
    direct: Floats
    bias: Floats
    into_hidden: Floats
    hidden_bias: Floats
    from_hidden: Floats

    @classmethod
    def random(cls, latents: Floats, causes: int, units: int, rng: np.random.Generator) -> "Reader":
        """An untrained reader for latents like these (N, features)."""
        features, spread = latents.shape[1], latents.std(axis=0)

        def draw(rows: int, columns: int) -> Floats:
            return rng.uniform(-1, 1, (rows, columns)) / max(rows, 1) ** 0.5

        return cls(
            latents.mean(axis=0),
            # The floor keeps a feature that hardly varies from being blown up.
            spread + 0.05 * spread.mean() + 1e-12,
            draw(features, causes),
            np.zeros(causes),
            draw(features, units),
            np.zeros(units),
            draw(units, causes),
        )

    @property
    def parameters(self) -> list[Floats]:
        return [self.direct, self.bias, self.into_hidden, self.hidden_bias, self.from_hidden]

    @property
    def operations(self) -> int:
        """The multiply-adds in one story."""
        return self.direct.size + self.into_hidden.size + self.from_hidden.size

    def logits(self, latents: Floats) -> Floats:
        """(..., features) → (..., causes)."""
        inputs, hidden = self.activations(latents.reshape(-1, latents.shape[-1]))
        logits = inputs @ self.direct + hidden @ self.from_hidden + self.bias
        return logits.reshape(*latents.shape[:-1], len(self.bias))

    def story(self, latents: Floats) -> Floats:
        """(..., features) → (..., causes)."""
        return sigmoid(self.logits(latents))

    def slopes(self, latents: Floats) -> Floats:
        """(N, features) → (N, causes, features): the derivative of each logit in each feature."""
        active = self.activations(latents)[1] > 0
        through_hidden = (active[:, None] * self.from_hidden.T) @ self.into_hidden.T
        return (self.direct.T + through_hidden) / self.spread

    def gradients(self, latents: Floats, errors: Floats) -> list[Floats]:
        """The mean loss's gradient in ``parameters``, given each episode's in the logits."""
        inputs, hidden = self.activations(latents)
        errors = errors / len(errors)
        back = errors @ self.from_hidden.T * (hidden > 0)
        return [inputs.T @ errors, errors.sum(0), inputs.T @ back, back.sum(0), hidden.T @ errors]

    def astype(self, dtype: type) -> "Reader":
        """A copy in another precision."""
        return Reader(**{name: array.astype(dtype) for name, array in vars(self).items()})

    def scaled(self, factor: float) -> "Reader":
        """The same with every parameter multiplied by ``factor``."""
        return Reader(self.centre, self.spread, *(factor * array for array in self.parameters))

    def keeping(self, units: np.ndarray) -> "Reader":
        """The same with only some hidden units."""
        return replace(
            self,
            into_hidden=self.into_hidden[:, units],
            hidden_bias=self.hidden_bias[units],
            from_hidden=self.from_hidden[units],
        )

    def activations(self, latents: Floats) -> tuple[Floats, Floats]:
        """The standardised inputs (N, features) and the hidden units (N, units)."""
        inputs = (latents - self.centre) / self.spread
        return inputs, np.maximum(inputs @ self.into_hidden + self.hidden_bias, 0)
