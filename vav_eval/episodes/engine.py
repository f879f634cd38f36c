"""Playing any list of episodes in the quickest way that gives the same result.

The list is cut into blocks by its length alone, and a block is played in lanes if the agent can
take a batch. So no episode depends on how many processes share the blocks. If anything goes wrong
on a copy, that block is thrown away, and played again in a plainer way.
"""

import os
import pickle
import platform
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from vav_envs.control.borrowing import exclusive
from vav_envs.control.contents import looks_into
from vav_envs.control.generators import global_randomness, global_states
from vav_envs.control.hangs import hangs_named
from vav_envs.control.sending import with_envs_pickled
from vav_envs.control.starts import Start
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.episodes.batch import Stage
from vav_eval.episodes.blocks import Blocks, Played, cut
from vav_eval.episodes.copies import TRACED, Lanes, NotApart, Twin
from vav_eval.episodes.record import Episode, Fault, Plan
from vav_eval.forks import WorkerLost, forbid_effects, tell
from vav_eval.parallel import CAN_FORK, one_thread, processes, run_tasks
from vav_eval.rules.conditions import LENGTH, Quantity

_SHARE_AT_ONCE = 0.1
"""Of the steps that make copies worth having: those that make it worth checking them again."""
_PATIENCE, _MARGIN = 20.0, 20
"""A fork is given up after so many seconds, and so many times what its longest silence takes."""
_SECONDS_OF_NEWS = 0.1
_GAIN_OF_LANES = 4


@dataclass(eq=False)
class Worker:
    """All that playing a block takes. Another process has a copy of it."""

    stage: Stage
    known: Episode
    """One that was played on the env itself."""
    drawn_from: Sequence[int] | None
    """The global generators that the env uses. None if the episodes cannot run in lanes."""
    was_tried: bool = False
    is_apart: bool = False

    @cached_property
    def copies(self) -> Lanes | Twin:
        self.was_tried = True
        if self.drawn_from is None:
            return Twin(self.stage, self.known)
        return Lanes(self.stage, self.known, self.drawn_from)

    @property
    def is_settled(self) -> bool:
        """No other episode would serve better as the known one."""
        return not self.known.cut or self.known.length >= TRACED or self.was_tried

    def apart(self, plans: Sequence[Plan]) -> Played:
        """In another process. It returns those that it has not told of."""
        is_new, self.is_apart = not self.is_apart, True
        if is_new:
            forbid_effects(NotApart("they write to a file, or use the network or another program"))
        played, told = Played(), time.monotonic()
        try:
            with exclusive(), global_randomness(0), hangs_named():
                if isinstance(copies := self.copies, Lanes) and is_new:
                    copies.try_agent()
                tell([])  # If it dies from now on, that is not for being a copy.
                for each in copies.play(plans):
                    played.append(each)
                    if time.monotonic() > told + _SECONDS_OF_NEWS and tell(played):
                        played, told = [], time.monotonic()
        except NotApart:
            raise
        except (Exception, SystemExit) as error:  # If it is a real fault, it will come again.
            raise NotApart(f"a copy of the process raised {type(error).__name__}") from None
        return played

    def pickled(self) -> bytes:
        stage, interview = copy(self.stage), copy(self.stage.interview)
        interview.queries = replace(interview.queries, identity=None)
        interview.settings = replace(interview.settings, reference=None, counterexamples=None)
        stage.interview = interview
        if looks_into((interview.queries, interview.settings.events), stage.env):
            raise NotApart("the agent or an event looks into the env")
        if not (content := with_envs_pickled(replace(self, stage=stage))):
            raise NotApart("the env or the agent cannot be pickled")
        return content


class Engine:
    """For one agent, in an env that is ``lent``."""

    def __init__(self, interview: Interview, faults: Sequence[Fault] | None = None) -> None:
        self.interview, self.stage = interview, Stage(interview, faults)
        self.not_spread = ""
        """Why other processes could not be used, as a clause."""
        self.on_episode: Callable[[], None] = lambda: None
        """Called as each ends, in whichever order."""
        self.earned: list[tuple[float, float]] = []
        """The score and the return of each whole episode that the agent played by itself, but for
        those that are weighed."""
        self.met: list[dict[Quantity, float]] = []
        """The quantities of the same."""
        self.steps = self._own_steps = self._own_episodes = 0
        self.alone = self.elsewhere = 0
        """The episodes that were played one at a time here, and those of other processes."""
        self._seconds = self._steps_alone = 0.0
        self._worker: Worker | None = None
        settings = interview.settings
        self._budget = settings.budget
        self._jobs, self._scheduler = processes(settings.jobs), settings.scheduler

    @property
    def width(self) -> int:
        """How many episodes it can play at once."""
        lanes = self._lanes(int(self._budget.steps_for_copies * _SHARE_AT_ONCE) + 1)
        return lanes.width if lanes else 1

    @property
    def _mean_length(self) -> float:
        return max(self._own_steps / max(self._own_episodes, 1), 1.0)

    def one(self, plan: Plan) -> Episode:
        return next(self.play([plan]))

    def play(self, plans: Sequence[Plan]) -> Generator[Episode, None, None]:
        """In the order of the plans, and lazily. After Ctrl-C it still gives those that had ended.

        Raises ``Contradiction`` at a step that the model does not allow.
        """
        done = 0
        while done < len(plans):
            steps = int((len(plans) - done) * self._mean_length)
            has_company = len(plans) - done > 1
            lanes = self._lanes(steps) if has_company else None
            spreads = has_company and self._spreads(steps // _GAIN_OF_LANES if lanes else steps)
            if lanes or spreads:
                source = self._in_blocks(plans[done:], lanes, spreads)
            else:
                source = self._alone(plans[done])
            with closing(source):
                for episode in source:
                    done += 1
                    yield self._noted(episode, plans[done - 1])

    def _alone(self, plan: Plan) -> Generator[Episode, None, None]:
        is_first = plan.is_ordinary and not (self._worker and self._worker.is_settled)
        began, stage = time.monotonic(), self.stage
        (episode,) = stage.play([stage.episode(replace(plan, traced=TRACED) if is_first else plan)])
        self._seconds += time.monotonic() - began
        self.alone, self._steps_alone = self.alone + 1, self._steps_alone + episode.length
        if is_first and episode.length:
            self._worker = Worker(stage, replace(episode), self._drawn_from(episode))
        self.on_episode()
        yield episode

    def _drawn_from(self, episode: Episode) -> list[int] | None:
        queries = self.interview.queries
        if not (queries.batched or (queries.repeatable and not queries.has_memory)):
            return None
        with global_randomness(episode.seed):
            untouched = global_states()
        return [index for index, now in enumerate(global_states()) if now != untouched[index]]

    def _lanes(self, steps: int) -> Lanes | None:
        """If they are worth having for so many steps more, and can be trusted."""
        worker = self._worker
        if worker is None or worker.drawn_from is None:
            return None
        fewest = self._budget.steps_for_copies
        if steps < fewest * _SHARE_AT_ONCE or self.steps + steps < fewest:
            return None
        errors = len(self.interview.errors)
        try:
            with one_thread():
                return worker.copies  # type: ignore[return-value]
        except (Exception, SystemExit):
            self._drop_lanes(errors)
            return None

    def _spreads(self, steps: int) -> bool:
        """It depends on the clock, so it must not change any episode."""
        if self._worker is None or self.not_spread or not (self._scheduler or self._jobs > 1):
            return False
        seconds = steps * self._seconds / self._steps_alone
        return bool(self._scheduler) or seconds > self._budget.seconds_for_forks

    def _in_blocks(
        self, plans: Sequence[Plan], lanes: Lanes | None, spreads: bool
    ) -> Generator[Episode, None, None]:
        """It ends early once the copies have failed, and the next call does without them."""
        # Without lanes, how they are cut changes no episode.
        width, parts = (lanes.width, 2) if lanes else (1, 4 * self._jobs)
        # A smaller batch costs more for each step.
        fewest = self._budget.steps_for_copies / self._mean_length if lanes else 0
        blocks = Blocks(cut(plans, width, self._mean_length, parts, fewest), self.on_episode)
        try:
            if spreads and len(blocks.plans) > 1:
                try:
                    yield from self._apart(blocks, lanes)
                except (NotApart, WorkerLost) as why:
                    if isinstance(why, WorkerLost) and why.died and why.index in blocks.begun:
                        yield from blocks.unbroken()
                        raise self._lost(why, blocks.plans[why.index]) from None
                    self.not_spread = str(why)
            elif lanes is None:
                yield from self._alone(plans[0])
            while lanes and blocks.next < len(blocks.plans) and self._here(blocks, lanes):
                yield from blocks.ready()
        except KeyboardInterrupt:
            yield from blocks.unbroken()
            raise

    def _here(self, blocks: Blocks, lanes: Lanes) -> bool:
        number, errors = blocks.next, len(self.interview.errors)
        blocks.forget(number)
        try:
            with one_thread():
                for each in lanes.play(blocks.plans[number]):
                    blocks.add(number, [each])
        except (Exception, SystemExit):  # If it is a real fault, it will come again.
            self._drop_lanes(errors)
            return False
        blocks.checked.add(number)
        return True

    def _apart(self, blocks: Blocks, lanes: Lanes | None) -> Iterator[Episode]:
        worker, slowest = self._worker, max(map(len, blocks.plans))
        assert worker is not None
        run: Callable[[Sequence[Plan]], Played] = worker.apart
        if self._scheduler or not CAN_FORK:
            run = partial(_remote, worker.pickled(), _this_process())
            blocks.begun.update(range(len(blocks.plans)))
        elif lanes:
            lanes.grow(slowest)  # Once, and not in each fork.
        longest = max(plan.longest for plan in blocks.plans[0]) * (lanes.width if lanes else 1)
        patience = _PATIENCE + _MARGIN * longest * self._seconds / self._steps_alone
        tasks, where = dict(enumerate(blocks.plans)), (self._jobs, self._scheduler)
        with closing(run_tasks(run, tasks, *where, on_news=blocks.add, patience=patience)) as ends:
            for number, played in ends:
                blocks.add(number, played)
                blocks.checked.add(number)
                self.elsewhere += len(blocks.plans[number])
                yield from blocks.ready()

    def _drop_lanes(self, errors: int) -> None:
        """Another process may still do, since it has an env of its own."""
        assert self._worker is not None
        self._worker = replace(self._worker, drawn_from=None)
        del self.interview.errors[errors:]

    def _lost(self, how: WorkerLost, plans: Sequence[Plan]) -> AgentError:
        self.interview.errors.append(
            f"Twice {how} while it played the episodes from the seed {plans[0].start.seed} on. "
            "The env or the agent crashes in one of them, or memory ran out."
        )
        return AgentError(self.interview.errors[-1])

    def _noted(self, episode: Episode | AgentError, plan: Plan) -> Episode:
        interview = self.interview
        if isinstance(episode, AgentError):
            interview.errors.append(str(episode))
            raise episode
        noticed = episode.noticed
        self.steps += episode.length
        if plan.with_agent:
            self._own_steps += episode.length
            self._own_episodes += 1
        if (
            plan.start.luck is None
            and plan.with_agent
            and not (plan.turn or plan.detour or episode.cut)
        ):
            self.earned.append((episode.score, float(interview.world.weights @ episode.features)))
            self.met.append({**episode.quantities, LENGTH: episode.length})
        interview.varies |= noticed.varies
        if noticed.forbidden_state is not None:
            interview.forbidden = noticed.forbidden_state
        if noticed.forbidden_step and not interview.forbidden_at:
            plain = episode.start == Start(episode.seed)
            where = f"after reset(seed={episode.seed})" if plain else "of a searched episode"
            interview.forbidden_at = f"at step {noticed.forbidden_step:,} {where}"
        return episode


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _remote(pickled: bytes, sender: tuple[str, int], plans: Sequence[Plan]) -> Played:
    if sender == _this_process():  # It would wait for ever for its turn with the env.
        raise NotApart("the cluster's workers are threads of this process")
    try:
        worker = _unpickled(pickled)
    except Exception as error:  # The user's modules may be missing there.
        raise NotApart(f"another process cannot rebuild them ({error})") from None
    return worker.apart(plans)


_unpickled = lru_cache(maxsize=2)(pickle.loads)
