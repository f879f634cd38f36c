"""Holding the agent's real episodes against each requirement, until all rest on the same ones."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from vav_eval.adapters.interview import AgentError
from vav_eval.episodes.alike import Witness, shuffled
from vav_eval.episodes.player import Player
from vav_eval.harness.stopping import until_interrupted
from vav_eval.requirements.outcome import Outcome
from vav_eval.search.looking import look_in_tails


@dataclass
class Judging:
    found: Outcome
    player: Player
    judges: list[Callable[[], object]] = field(default_factory=list)
    """Each plays on as far as its requirement needs, and leaves its verdict in ``found``."""
    is_cut_short: bool = False
    _heard: dict[int, tuple[int, ...]] = field(default_factory=dict)
    _witness: Witness | None = None
    _witnessed: int = 0

    def begin(self, stack: ExitStack) -> None:
        """After the first few episodes. An env that only goes through a cycle is shuffled."""
        found, player = self.found, self.player
        self.check_alike()
        witness, unalike = self._witness, found.unalike
        if witness and not unalike:
            found.unalike = witness.seed_fault()
        elif witness and unalike and (cycle := witness.cycle(unalike.names)):
            stack.enter_context(shuffled(player.engine.stage.env, cycle))
            found.cycle, found.unalike = (unalike, len(cycle)), None
            self._witness, self._witnessed = None, 0
            player.start_again()

    def note_heard(self) -> None:
        """The last judge has just had its turn."""
        self._heard[len(self.judges) - 1] = self._state

    def settle(self) -> None:
        """What one requirement played, and what a search met, counts for all the others too."""
        found, interview = self.found, self.found.interview
        while stale := [n for n in range(len(self.judges)) if self._heard.get(n) != self._state]:
            if interview.errors or found.breaks_masks or found.unalike:
                return
            with suppress(AgentError), until_interrupted(interview):
                self.judges[stale[0]]()
            self._heard[stale[0]] = self._state

    def heed_tails(self) -> None:
        """Ctrl-C meanwhile leaves a pass unfinished."""
        found, weighed = self.found, self.player.weighed
        if found.unalike or found.interview.interrupted or not weighed.stakes:
            return
        if found.cycle:
            weighed.pursued, weighed.unheld = {("", False)}, "its episodes go through a cycle"
            return
        self.is_cut_short = True
        with until_interrupted(found.interview):
            look_in_tails(self.player)
            self.is_cut_short = False
        self.settle()

    def check_alike(self) -> None:
        """An env with a model needs no check: reading it has shown that nothing lasts."""
        world, played = self.player.world, len(self.player.episodes)
        if world.model is None and played > self._witnessed and not self.found.unalike:
            self._witness, self._witnessed = self._witness or Witness(self.player), played
            self.found.unalike = self._witness.memory()

    @property
    def _state(self) -> tuple[int, ...]:
        player = self.player
        return len(player.episodes), len(player.searched), len(player.weighed.episodes)
