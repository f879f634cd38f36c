"""Gradient descent for the debate's small networks.

They have a few thousand weights, so torch would spend most of each step on its own overhead, and
would take longer to import than they take to train.
"""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


class Adam:
    """Adam, in place. Its rate is constant for half of ``steps``, and then falls to zero."""

    def __init__(self, parameters: Sequence[Floats], rate: float, steps: int) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares = [np.zeros_like(parameter) for parameter in parameters]
        self._rate, self._steps, self._taken = rate, steps, 0

    def descend(self, gradients: Sequence[Floats]) -> None:
        rate = self._rate * min(1.0, 2 * (1 - self._taken / self._steps))
        self._taken += 1
        rate *= (1 - 0.99**self._taken) ** 0.5 / (1 - 0.9**self._taken)
        for parameter, mean, square, gradient in zip(
            self._parameters, self._means, self._squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
