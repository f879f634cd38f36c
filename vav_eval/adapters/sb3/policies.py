"""Asking an SB3 policy, in batches, without changing it or any global random state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from hashlib import blake2b
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_eval.adapters.networks.torch_calls import evaluating, own_draws
from vav_eval.adapters.sb3.models import Model, is_sb3_code
from vav_eval.adapters.sb3.shortcut import is_unaltered, shortcut_for
from vav_eval.queries import Asking, Mind, Queries, Situations
from vav_eval.world.vec_views import Batch, Normalize, Stack, View, as_batch, parts_of

_IDLE = ("training", "ortho_init", "log_std_init")
"""Attributes that have no part in which policy it is."""
_STATE = "recurrent state"


class PolicyAgent:
    """A policy behind the views that the env does not already apply."""

    def __init__(
        self, model: Model, views: Sequence[View], asking: Asking, masked: bool, shown: Any
    ) -> None:
        """``shown`` is the env's observation space."""
        policy, owner = model.policy, model.owner
        self._policy: Any = policy
        self._predict = (owner or policy).predict
        self._views = views
        self._lone = {
            key: part.shape
            for key, part in parts_of(shown).items()
            if isinstance(part, spaces.Box) and part.low.size == 1
        }
        self._exploration_rate = model.exploration_rate
        self._deterministic = asking.deterministic
        self._modules = list(policy.modules())
        self._mind = Mind(asking.seed)
        """For questions that come with none."""
        self._is_recurrent = hasattr(policy, "lstm_actor")
        self._needs_masks = masked
        self._has_q = hasattr(policy, "q_net") or hasattr(policy, "quantile_net")
        self._acts_as_usual = owner is None and all(
            is_sb3_code(getattr(policy, name)) for name in ("predict", "_predict")
        )
        is_plain = self._acts_as_usual and self._deterministic
        self._shortcut = shortcut_for(policy) if is_plain else None

    def queries(self, name: str) -> Queries:
        space = self._policy.action_space
        has_memory = self._is_recurrent or any(isinstance(view, Stack) for view in self._views)
        by_state = isinstance(space, spaces.Discrete) and space.start == 0 and not has_memory
        has_chances = self._has_q or hasattr(self._policy, "get_distribution")
        chances = self.probabilities if by_state and has_chances and self._acts_as_usual else None
        return Queries(
            name,
            actions=self.actions,
            probabilities=None if self._deterministic else chances,
            sampled_probabilities=chances if self._deterministic else None,
            q_values=self.q_values if by_state and self._has_q else None,
            begin_episode=self.begin_episode if has_memory else None,
            reseed=None if self._deterministic else self._mind.reseed,
            batched=self._acts_as_usual,
            identity=self.identity if self._acts_as_usual and is_unaltered(self._policy) else None,
            repeatable=self._acts_as_usual and (self._deterministic or chances is not None),
            needs_masks=self._needs_masks,
        )

    def begin_episode(self) -> None:
        self._mind.memory.clear()

    def actions(self, situations: Situations) -> Any:
        minds = self._minds(situations)
        batch = self._batch(situations)
        actions = self._shortcut.actions(batch) if self._shortcut else None
        if actions is None:
            actions = self._predicted(batch, self._masks(situations), minds)
        if isinstance(space := self._policy.action_space, spaces.Box):
            # Scaling a squashed action back can overshoot a bound by a rounding error.
            actions = np.minimum(np.maximum(actions, space.low), space.high)
        return actions

    def identity(self) -> object:
        """Its layers, settings, weights and views."""
        policy, digest = self._policy, blake2b()
        arrays = [tensor.cpu().numpy() for tensor in policy.state_dict().values()]
        for view in self._views:
            moments = view.moments.values() if isinstance(view, Normalize) else ()
            arrays += [array for pair in moments for array in pair]
        for array in arrays:
            digest.update(array.tobytes())
        settings = [
            {k: v for k, v in vars(part).items() if isinstance(v, int | float) and k not in _IDLE}
            for part in (*self._modules, *self._views)
        ]
        spaces = (policy.observation_space, policy.action_space)
        settings.append({"masked": self._needs_masks})
        rate = None if self._deterministic else self._exploration_rate
        return repr(policy), list(map(type, self._views)), spaces, settings, rate, digest.digest()

    def _predicted(self, batch: Batch, masks: dict[str, Any], minds: Sequence[Mind]) -> Any:
        with self._evaluating():
            if self._has_q and self._acts_as_usual:
                values = self._q_tensor(batch)
                # The largest of some NaNs is the first, which would look like a choice.
                if not values.isfinite().all():
                    raise ValueError("its Q-values hold NaN or an infinity")
                actions = values.argmax(dim=1).cpu().numpy()
            else:
                with nullcontext() if self._deterministic else self._own_noise(minds):
                    state = self._joined_state(minds)
                    actions, state = self._predict(batch, state, None, self._deterministic, **masks)
                for row, mind in enumerate(minds) if state is not None else ():
                    mind.memory[_STATE] = tuple(part[:, row, None] for part in state or ())
                if self._has_q and not self._q_tensor(batch).isfinite().all():
                    raise ValueError("its Q-values hold NaN or an infinity")
        # SB3 tosses one coin for the whole batch; a policy tosses one in each state.
        for row, mind in enumerate(minds) if self._has_q and not self._deterministic else ():
            if mind.rng.random() < self._exploration_rate:
                actions[row] = mind.rng.integers(self._policy.action_space.n)
        return actions

    def _joined_state(self, minds: Sequence[Mind]) -> Any:
        """An LSTM's, with zeros for the episodes that have just begun."""
        states = [mind.memory.get(_STATE) for mind in minds]
        some = next((state for state in states if state is not None), None)
        if some is None or len(states) == 1:
            return some
        blank = tuple(map(np.zeros_like, some))
        parts = zip(*(blank if state is None else state for state in states), strict=True)
        return tuple(np.concatenate(part, axis=1) for part in parts)

    def _minds(self, situations: Situations) -> Sequence[Mind]:
        return situations.minds or [self._mind] * len(situations.observations)

    def probabilities(self, situations: Situations) -> Floats:
        """(N, A) of the sampled policy. A DQN's is ε-greedy, and no softmax of its Q-values."""
        if self._has_q:
            best, rate = self.q_values(situations), self._exploration_rate
            if not np.isfinite(best).all():
                raise ValueError("its Q-values hold NaN or an infinity")
            n_actions = best.shape[1]
            return (1 - rate) * np.eye(n_actions)[best.argmax(axis=1)] + rate / n_actions
        with self._evaluating():
            tensor = self._policy.obs_to_tensor(self._batch(situations))[0]
            chances = self._policy.get_distribution(tensor, **self._masks(situations))
            return chances.distribution.logits.cpu().double().softmax(dim=1).numpy()

    def q_values(self, situations: Situations) -> Floats:
        with self._evaluating():
            return self._q_tensor(self._batch(situations)).cpu().double().numpy()

    def _q_tensor(self, batch: Batch) -> torch.Tensor:
        policy = self._policy
        tensor = policy.obs_to_tensor(batch)[0]
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(tensor).mean(dim=1)
        return policy.q_net(tensor)

    def _batch(self, situations: Situations) -> Batch:
        batch = as_batch(situations.observations)
        for key, shape in self._lone.items():  # An env may give a bare number, as VecEnvs allow.
            if key is None:
                batch = batch.reshape(len(batch), *shape)
            else:
                batch[key] = batch[key].reshape(len(batch[key]), *shape)
        for view in self._views:
            batch = view(batch, [mind.memory for mind in self._minds(situations)])
        return batch

    def _masks(self, situations: Situations) -> dict[str, Any]:
        if not self._needs_masks:
            return {}
        if situations.action_masks is None:
            raise ValueError("it acts under the env's action_masks(), which gave none")
        return {"action_masks": np.asarray(situations.action_masks, dtype=bool)}

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        with evaluating(self._policy, self._modules), torch.no_grad():
            yield

    @contextmanager
    def _own_noise(self, minds: Sequence[Mind]) -> Iterator[None]:
        """Sample from our own seed. State-dependent noise is drawn afresh, and then put back."""
        actor = getattr(self._policy, "actor", self._policy)
        noise = vars(actor.action_dist) if getattr(actor, "use_sde", False) else {}
        saved = dict(noise)
        with own_draws(int(minds[0].rng.integers(2**63)), self._policy.device):
            try:
                if noise:
                    actor.reset_noise(len(minds))
                yield
            finally:
                noise.update(saved)
