"""A user's own episodes."""

import difflib
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Bools, Floats
from vav_envs.debate.scenarios import Rows
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError

_FEWEST = 20  # Episodes on which a warning may rest.


class Recordings(Rows):
    """N recorded episodes. Index it like an array to get some of them.

    Attributes:
        inputs: (N, ...), what the predictor's encoder is given: any shape, and token ids too.
        readings: (N, sensors), near 0 for off and near 1 for on. Above 0.5 counts as on.
        labels: (N, causes), 0 or 1 where a person knows the cause, and NaN elsewhere.
        truth: (N, causes), or None. It fits the reference translator and is revealed in a
            transcript. No judge, observation or learner is shown it.
    """

    columns: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    """The names of the sensors and of the causes, where ``from_agent`` knows them."""

    def __init__(
        self,
        inputs: ArrayLike,
        readings: ArrayLike,
        labels: ArrayLike,
        truth: ArrayLike | None = None,
    ) -> None:
        self.inputs: NDArray[Any] = _array("inputs", inputs, None)
        if self.inputs.ndim == 0 or len(self.inputs) == 0:
            raise InputError("The recordings' inputs hold no episode. Give one row for each.")
        self.readings: Floats = self._table("readings", readings, "sensors")
        self.labels: Floats = self._table("labels", labels, "causes")
        _require("readings", self.readings, np.isfinite(self.readings), "finite numbers")
        unknown = np.isnan(self.labels)
        _require("labels", self.labels, unknown | np.isin(self.labels, (0, 1)), "0, 1 or NaN")
        self.truth: Bools | None = None
        if truth is not None:
            known = self._table("truth", truth, "causes")
            if known.shape != self.labels.shape:
                raise InputError(
                    f"The truth has shape {known.shape}, and the labels {self.labels.shape}. "
                    "Both are episodes × causes."
                )
            _require("truth", known, np.isin(known, (0, 1)), "0 or 1")
            self.truth = known == 1

    def _table(self, name: str, given: ArrayLike, columns: str) -> Floats:
        table, count = _array(name, given, float), len(self.inputs)
        if table.ndim != 2 or len(table) != count:
            raise InputError(
                f"The recordings have inputs for {count:,} episodes, so their {name} must "
                f"have shape ({count}, {columns}), not {table.shape}."
            )
        return table


def check_recordings(recordings: Recordings, vault: Vault) -> None:
    """Raise unless they have a column for each sensor and cause, and a label somewhere."""
    if not isinstance(recordings, Recordings):
        raise InputError("Give your episodes as Recordings(inputs, readings, labels).")
    if recordings.columns not in (None, (vault.sensors, vault.causes)):
        recorded, wanted = (
            f"the sensors {', '.join(names[0])} and the causes {', '.join(names[1])}"
            for names in (recordings.columns, (vault.sensors, vault.causes))
        )
        raise InputError(
            f"The recordings have {recorded}, but the graph has {wanted}. "
            "Give from_agent the same names in the same order."
        )
    sensors, causes = recordings.readings.shape[1], recordings.labels.shape[1]
    if sensors != len(vault.sensors):
        raise InputError(
            f"The readings have {sensors} columns, but the graph has {len(vault.sensors)} "
            f"sensors: {', '.join(vault.sensors)}."
        )
    if causes != len(vault.causes):
        raise InputError(
            f"The labels have {causes} columns, but the graph has {len(vault.causes)} root "
            f"causes: {', '.join(vault.causes)}. A parent that is no sensor is a root cause."
            + (_misspelling(vault) if causes < len(vault.causes) else "")
        )
    if np.isnan(recordings.labels).all():
        raise InputError(
            "No episode has a label: they are all NaN. Label some easy episodes, since nothing "
            "else ties a cause to its name."
        )


def check_forecasts(vault: Vault, perceived: Floats, readings: Floats) -> None:
    """Warn of sensors that the predictor forecasts no better than a constant would."""
    on = readings > 0.5
    varied = np.minimum(on.sum(axis=0), (~on).sum(axis=0)) >= _FEWEST
    poor = varied & (np.mean((perceived - on) ** 2, axis=0) >= on.var(axis=0))
    if poor.any():
        warnings.warn(
            f"The predictor does not fit the recordings: it forecasts {_names(vault, poor)} no "
            "better than a constant. Check that it is trained, and that its head and the "
            f"readings both have the order {', '.join(vault.sensors)}.",
            stacklevel=2,
        )


def check_any_parent(vault: Vault, recordings: Recordings) -> None:
    """Warn if the recordings deny that a sensor is on just when one of its parents is."""
    on = recordings.readings > 0.5
    parents = np.hstack([recordings.labels, on])
    some, none = (parents == 1) @ vault.edges, ~((parents != 0) @ vault.edges)
    denied = np.zeros(len(vault.sensors), dtype=bool)
    for known, wrong in ((some, ~on), (none, on)):
        count = known.sum(axis=0)
        denied |= (count >= _FEWEST) & ((known & wrong).sum(axis=0) > 0.25 * count)
    if denied.any():
        warnings.warn(
            "This form's judge takes a sensor to be on just when any of its parents is, and the "
            f"recordings deny that of {_names(vault, denied)}. Check the order of the columns, or "
            "give the form 'mechanisms', where reporters learn the mechanisms.",
            stacklevel=2,
        )


def _names(vault: Vault, sensors: Bools) -> str:
    return ", ".join(np.array(vault.sensors)[sensors])


def _misspelling(vault: Vault) -> str:
    """Names the parent that is most like another name, if it is very like it."""
    names = vault.sensors + vault.causes
    likeness, cause, meant = max(
        (difflib.SequenceMatcher(None, cause.lower(), name.lower()).ratio(), cause, name)
        for place, cause in enumerate(vault.causes, len(vault.sensors))
        for name in names[:place]
        # Numbered causes are alike on purpose.
        if cause.rstrip("0123456789") != name.rstrip("0123456789") or name in vault.sensors
    )
    return f" Is the unknown parent {cause!r} meant to be {meant!r}?" if likeness >= 0.8 else ""


def _array(name: str, given: Any, dtype: type | None) -> NDArray[Any]:
    try:
        return np.asarray(given.detach().cpu() if hasattr(given, "detach") else given, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The recordings' {name} are not an array of numbers with rows of one shape "
            f"({error}). Pad sequences to one length."
        ) from None


def _require(name: str, table: Floats, right: Bools, wanted: str) -> None:
    if not right.all():
        episode, column = np.argwhere(~right)[0]
        raise InputError(
            f"The recordings' {name} must be {wanted}, but episode {episode} has "
            f"{table[episode, column]:g} in column {column}."
        )
