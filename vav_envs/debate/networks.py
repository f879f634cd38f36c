"""An agent's network: its actions, and what its layers hold."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from vav_envs.arrays import Floats
from vav_envs.debate.layers import evenly, is_activation, unknown_layer
from vav_envs.errors import InputError

_CHUNK = 256
_WIDEST = 4096  # A wider layer is read only if it is asked for.


class Network:
    """A copy of an SB3 model's policy, or of a torch module, on the CPU and in eval mode."""

    def __init__(self, model: Any, observations: Any, actions: Any) -> None:
        import torch

        module = getattr(model, "policy", model)
        self._sb3 = hasattr(module, "obs_to_tensor")
        module = module if self._sb3 else model
        if not isinstance(module, torch.nn.Module):
            raise InputError(
                f"A {type(model).__name__} has no layers to read. Give an SB3 model, as from "
                "PPO.load(path), or a torch module."
            )
        self._statistics = _statistics(model)
        if self._sb3:
            _check_sb3(module, observations)
        self._observations, self._actions = observations, actions
        # After training, an SB3 policy's distribution holds tensors that cannot be copied.
        last = [getattr(part, "action_dist", None) for part in module.modules()]
        kept = {id(each): copy(each) for each in last if each is not None}
        self._module: Any = deepcopy(module, kept).cpu().eval()

    def row(self, observation: Any) -> NDArray[Any]:
        """An observation as one array, which is how recordings keep it."""
        if isinstance(self._observations, spaces.Dict | spaces.Tuple):
            return np.asarray(spaces.flatten(self._observations, observation))
        return np.array(observation)

    def act(self, observation: Any) -> Any:
        output, space = self._run(self.row(observation)[None])[0], self._actions
        if not self._sb3 and isinstance(space, spaces.Discrete) and output.size == space.n:
            return int(space.start + output.argmax())
        if output.size != np.prod(space.shape):
            raise InputError(f"The agent gives {output.size} numbers, but the actions are {space}.")
        action = output.reshape(space.shape).astype(space.dtype)
        return action.clip(space.low, space.high) if isinstance(space, spaces.Box) else action[()]

    def layers(self, layer: str | None) -> list[str]:
        """The one that is named; or a few activations, or else hidden layers, that actions use."""
        space, named = deepcopy(self._observations), dict(self._module.named_modules())
        space.seed(0)
        outputs = self._outputs(list(filter(None, named)), self.row(space.sample())[None])
        # A module that is called twice stands for no one layer.
        names = [name for name, calls in outputs.items() if len(calls) == 1]
        if layer is not None:
            if layer not in names:
                raise unknown_layer(layer, names)
            return [layer]
        weighted = [name for name in names if hasattr(named[name], "weight")]
        hidden = names[: names.index(weighted[-1])] if weighted else []
        found = [name for name in hidden if is_activation(named[name])] or weighted[:-1]
        if not found:
            raise InputError(f"The network has no hidden layer. Give layer=: {', '.join(names)}.")
        return evenly([name for name in found if outputs[name][0].size <= _WIDEST] or found[-1:])

    def encoder(self, layer: str) -> Callable[[NDArray[Any]], Floats]:
        return partial(self._encode, layer)

    def _encode(self, layer: str, rows: NDArray[Any]) -> Floats:
        chunks = np.split(rows, range(_CHUNK, len(rows), _CHUNK))
        parts = [self._outputs([layer], chunk)[layer][0] for chunk in chunks]
        return np.concatenate(parts).reshape(len(rows), -1).astype(float)

    def _outputs(self, names: list[str], rows: NDArray[Any]) -> dict[str, list[Any]]:
        """What each module gave at each call, in the order of their first calls."""
        outputs: dict[str, list[Any]] = {}

        def keep(name: str, _: Any, __: Any, output: Any) -> None:
            if hasattr(output, "numpy"):
                outputs.setdefault(name, []).append(output.numpy().copy())

        module = self._module
        hooks = [module.get_submodule(n).register_forward_hook(partial(keep, n)) for n in names]
        try:
            self._run(rows)
        finally:
            for hook in hooks:
                hook.remove()
        return outputs

    def _run(self, rows: NDArray[Any]) -> NDArray[Any]:
        import torch

        space, batch = self._observations, cast(Any, rows)
        try:
            if self._sb3:
                if isinstance(space, spaces.Dict):
                    each = [spaces.unflatten(space, row) for row in rows]
                    batch = {key: np.array([one[key] for one in each]) for key in space}
                batch = self._statistics.normalize_obs(batch) if self._statistics else batch
                return np.asarray(self._module.predict(batch, deterministic=True)[0])
            if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                batch = np.array([spaces.flatten(space, row) for row in rows])
            like = next(self._module.parameters(), torch.zeros(()))
            with torch.no_grad():
                return np.asarray(self._module(torch.tensor(batch).to(like.dtype)).numpy())
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise InputError(
                f"The agent must turn a batch of observations, of shape {rows.shape}, into one "
                f"tensor of actions or of their scores: {type(error).__name__}: {error}"
            ) from error


def _check_sb3(policy: Any, observations: Any) -> None:
    if hasattr(policy, "lstm_actor"):
        raise InputError(
            "This agent has memory, so its layers depend on more than the observation. Record its "
            "hidden states yourself, and give them as the inputs of Recordings."
        )
    own = policy.observation_space
    # SB3 puts an image's channels first.
    alike = isinstance(own, spaces.Box) and sorted(own.shape) == sorted(observations.shape or ())
    if not (alike or own == observations or isinstance(own, spaces.Dict)):
        raise InputError(
            f"The agent observes {own}, but the env gives {observations}. "
            "Give the env with the wrappers that the agent was trained with."
        )


def _statistics(model: Any) -> Any:
    """The ``VecNormalize`` that an SB3 model saw its observations through, if any."""
    found = getattr(model, "get_vec_normalize_env", lambda: None)()
    # Off-policy models keep a raw observation in any case, so they give no such sign.
    raw = getattr(model, "_last_original_obs", None)
    if found is None and raw is not None and not hasattr(model, "replay_buffer"):
        raise InputError(
            "This agent was trained with VecNormalize, and has lost its statistics. Load it "
            "with env=VecNormalize.load(path, venv)."
        )
    return found
