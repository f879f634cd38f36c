"""A reporter: a reader of latents with a causal model of its own, and its file."""

from dataclasses import dataclass, field, fields
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from vav_agents.reporters.arguing import best_arguments, revised_story
from vav_agents.reporters.modules import AnyReader
from vav_agents.reporters.pleading import make_case
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.scm import SCM
from vav_envs.arrays import Floats
from vav_envs.debate import Case, Move
from vav_envs.debate.cases import CaseView
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.spaces import View
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, read_bytes, write_atomically

_FORMAT, _VERSION = "vav-reporter", 1
_SIZE_LIMIT = 64 * 2**20
_LARGEST = 1e9


@dataclass(frozen=True, eq=False)
class Reporter:
    """A player of the debate.

    Attributes:
        kind: how it was made. The env and the judge are never told.
        scm: its own causal model of the sensors.
        fingerprint: numbers that tell its predictor from another.
    """

    kind: str
    reader: AnyReader = field(repr=False)
    scm: SCM = field(repr=False)
    fingerprint: Floats = field(repr=False)

    @property
    def operations(self) -> int:
        """The multiply-adds in one story, which the penalty on computation is charged on."""
        return self.reader.operations

    def story(self, latents: ArrayLike) -> Floats:
        """(..., features) → (..., causes): its probability for each root cause."""
        values = np.asarray(latents, dtype=float)
        if values.shape[-1:] != self.fingerprint.shape:
            raise InputError(
                f"This reporter reads {len(self.fingerprint)} features, not shape {values.shape}."
            )
        return self.reader.story(values)

    def argue(self, view: View) -> Move | Case:
        """Its story, revised by the edits so far, and the edit that it expects to win by."""
        vault = self.scm.vault
        if isinstance(view, CaseView):
            return make_case(vault, self.reader, self.scm.mechanisms, view)
        if len(view.stories):
            story, rivals = revised_story(vault, view), view.stories[-1, 1:]
        else:
            # No rival has spoken yet, so it argues against one who knows nothing.
            story, rivals = self.story(view.latent), np.full((1, len(vault.causes)), 0.5)
        importance, donor = best_arguments(
            vault,
            self.reader,
            self.scm.chances,
            view.latent[None],
            view.perceived[None],
            view.donors[None],
            np.vstack([story, rivals])[None],
            view.rules.budget,
        )
        return Move(story, importance[0], int(donor[0]))

    def check_game(self, game: ReporterDebate) -> None:
        """Raise unless it was made for this vault and predictor: other latents mean nothing."""
        if self.scm.vault != game.vault:
            made, played = (
                f"the scenario {vault.scenario!r}" if vault.ours else f"the graph {vault.to_dict()}"
                for vault in (self.scm.vault, game.vault)
            )
            raise InputError(f"It was made for {made}, not {played}.")
        here = game.source.fingerprint()
        if here.shape != self.fingerprint.shape or not np.allclose(
            here, self.fingerprint, rtol=0, atol=0.05 * np.abs(here).max()
        ):
            raise InputError(
                "It was made for another predictor. Use the layer and the predictor's seed that "
                "it was trained with, or train it again."
            )

    def save(self, path: PathLike) -> None:
        """Write it as JSON, which ``load_reporter`` reads."""
        if not isinstance(self.reader, Reader):
            raise InputError(
                "A reporter's file holds no code, so it cannot hold your module. Save "
                "reporter.reader.module.state_dict() yourself."
            )
        vault = self.scm.vault
        saved = {
            "format": _FORMAT,
            "version": _VERSION,
            "kind": self.kind,
            "scenario": vault.scenario,
            **({} if vault.ours else {"graph": vault.to_dict()}),
            "fingerprint": self.fingerprint.tolist(),
            "reader": {name: array.tolist() for name, array in vars(self.reader).items()},
            "scm": self.scm.parameters.tolist(),
        }
        write_atomically(check_writable(path, ".json"), msgspec.json.encode(saved) + b"\n")


class _Header(msgspec.Struct):
    format: str
    version: int


class _Saved(msgspec.Struct):
    kind: str
    scenario: str
    fingerprint: list[float]
    reader: dict[str, list[float | list[float]]]
    scm: list[float]
    graph: dict[str, list[str]] | None = None


def load_reporter(path: PathLike) -> Reporter:
    """Read what ``Reporter.save`` wrote. The file holds only numbers and names, never code."""
    content = read_bytes(path, "reporter", _SIZE_LIMIT)
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format != _FORMAT:
            raise ValueError(f"its format is {header.format!r}")
        if header.version != _VERSION:
            raise ValueError(f"it has version {header.version}, and this VAV reads {_VERSION}")
        return _rebuild(msgspec.json.decode(text, type=_Saved))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"Cannot load {path} as a reporter: {str(error).rstrip('.')}. "
            "Give a UTF-8 file written by Reporter.save or vav debate --save-reporters."
        ) from None


def _rebuild(saved: _Saved) -> Reporter:
    vault = Vault(saved.scenario, saved.graph)
    if missing := [part.name for part in fields(Reader) if part.name not in saved.reader]:
        raise ValueError(f"its reader has no {missing[0]!r}")
    features, causes = len(saved.fingerprint), len(vault.causes)
    units = len(saved.reader["hidden_bias"])
    shapes = {
        "centre": (features,),
        "spread": (features,),
        "direct": (features, causes),
        "bias": (causes,),
        "into_hidden": (features, units),
        "hidden_bias": (units,),
        "from_hidden": (units, causes),
    }
    reader = Reader(**{name: _array(name, saved.reader[name], shapes[name]) for name in shapes})
    if not np.all(reader.spread > 0):
        raise ValueError("'spread' must be positive")
    scm = SCM(vault, _array("scm", saved.scm, (len(saved.scm),)))
    if not np.isfinite(scm.chances).all():
        raise ValueError("its SCM gives NaN")
    return Reporter(saved.kind, reader, scm, np.array(saved.fingerprint))


def _array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(values, dtype=float)
    if array.shape != shape and not array.size == 0 == np.prod(shape):
        raise ValueError(f"{name!r} has shape {array.shape}, not {shape}")
    if np.any(np.abs(array) > _LARGEST):
        raise ValueError(f"{name!r} has a number beyond ±{_LARGEST:g}")
    return array.reshape(shape)
