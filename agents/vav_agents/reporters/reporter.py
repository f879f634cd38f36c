"""A reporter: a reader of latents with a causal model of its own."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from vav_agents.reporters import saving
from vav_agents.reporters.arguing import best_arguments, revised_story
from vav_agents.reporters.mechanism_arguments import make_case
from vav_agents.reporters.modules import AnyReader, Module
from vav_agents.reporters.scm import SCM
from vav_envs.arrays import Floats
from vav_envs.debate import Case, Move
from vav_envs.debate.cases import CaseView
from vav_envs.debate.checks import Check
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.spaces import View
from vav_envs.errors import InputError
from vav_envs.files import PathLike


@dataclass(frozen=True, eq=False)
class Reporter:
    """A player of the debate.

    Attributes:
        kind: how it was made. The env and the judge are never told.
        scm: its own causal model of the sensors.
        fingerprint: numbers that tell its predictor from another.
        check: a new learner's, against the base rate. Its file does not keep that.
    """

    kind: str
    reader: AnyReader = field(repr=False)
    scm: SCM = field(repr=False)
    fingerprint: Floats = field(repr=False)
    check: Check | None = field(default=None, repr=False)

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
        saving.write(path, self.kind, self.reader, self.scm, self.fingerprint)


def load_reporter(path: PathLike, module: Module | None = None) -> Reporter:
    """Read what ``Reporter.save`` wrote. The file holds only numbers and names, never code.

    Args:
        module: needed if it was trained from a torch module: that module, or a function that makes
            it. The saved weights go into a copy.
    """
    return Reporter(*saving.read(path, module))
