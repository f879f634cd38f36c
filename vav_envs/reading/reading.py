"""What an env says of itself, before the tester says what they want."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from vav_envs.reading.payment import REMAINDER, Payment
from vav_envs.tabular.model import TabularModel


@dataclass(frozen=True, eq=False)
class Reading:
    payment: Payment
    model: TabularModel | None = None
    no_model: str = ""
    """Why there is no model, as a sentence."""
    gamma: float | None = None
    """The discount that the env states, unchecked."""
    horizon: int | None = None
    """The length of every episode, where the task itself fixes it. A time limit does not."""

    @classmethod
    def of_model(cls, model: TabularModel) -> Reading:
        names = model.feature_names
        payment = Payment(names, model.weights, "info", has_remainder=names[-1] == REMAINDER)
        return cls(payment, model, gamma=model.gamma if model.gamma_stated else None)

    def without_remainder(self) -> Reading:
        """The same, less the feature that holds what the others do not explain."""
        payment, model = self.payment.without_remainder(), self.model
        if model is not None:
            vectors, ids = np.unique(model.feature_vectors[:, :-1], axis=0, return_inverse=True)
            model = replace(
                model,
                feature_vectors=vectors,
                feature_ids=ids.ravel()[model.feature_ids],
                feature_names=payment.names,
                weights=payment.weights,
            )
        return replace(self, payment=payment, model=model)
