"""An episode's actions, from any action space, in a form that JSON holds without loss."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import GraphInstance


@dataclass(frozen=True, eq=False, repr=False)
class Actions(Sequence[Any]):
    """A sequence of actions, each as ``env.step`` takes it. An array keeps its precision."""

    packed: Any

    @classmethod
    def of(cls, actions: Iterable[Any]) -> Self:
        """Raises ``TypeError`` for an action that is of no kind that Gymnasium's spaces give."""
        return actions if isinstance(actions, cls) else cls(_pack(list(actions)))

    def __post_init__(self) -> None:
        self._items: list[Any]
        object.__setattr__(self, "_items", _unpack(self.packed))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(_unpack(self.packed))  # Anew, since an env may change the one that it is given.

    def __eq__(self, other: Any) -> bool:
        is_row = isinstance(other, Sequence | np.ndarray)
        return is_row and self.packed == Actions.of(other).packed

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._items[:8]))
        return f"[{shown}{f', ... {len(self):,} in all' * (len(self) > 8)}]"


def _pack(items: list[Any]) -> Any:
    """By columns, as far as the items are alike."""
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if all(item is None or isinstance(item, int | float | str) for item in items):
        return items
    if len(set(map(_form, items))) > 1:
        return {"each": [_pack([item]) for item in items]}
    first = items[0]
    if isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
        rows = np.array(items)
        return {"dtype": rows.dtype.name, "shape": list(rows.shape), "all": rows.ravel().tolist()}
    if isinstance(first, Mapping) and first:
        return {"keys": _pack(list(first)), "parts": [_pack([i[k] for i in items]) for k in first]}
    if isinstance(first, tuple | list):
        kind = next(name for name, kind in _ROWS.items() if isinstance(first, kind))
        if not first:
            return {"empty": [kind] * len(items)}
        return {"row": kind, "parts": [_pack(list(part)) for part in zip(*items, strict=True)]}
    raise TypeError(f"an action holds a {type(first).__name__}")


_ROWS: dict[str, Any] = {"graph": GraphInstance, "tuple": tuple, "list": list}


def _form(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape
    if isinstance(item, Mapping):
        return frozenset(item)
    return type(item), len(item) if isinstance(item, tuple | list) else None


def _unpack(packed: Any) -> list[Any]:
    if isinstance(packed, list | tuple):
        return list(packed)
    if "each" in packed:
        return [item for part in packed["each"] for item in _unpack(part)]
    if "empty" in packed:
        return [_ROWS[kind]() for kind in packed["empty"]]
    if "dtype" in packed:
        if (dtype := np.dtype(packed["dtype"])).kind not in "biuf":
            raise ValueError(f"an action cannot be of type {dtype}")
        rows = np.array(packed["all"], dtype).reshape(packed["shape"])
        return [rows[index, ...] for index in range(len(rows))]
    columns = zip(*map(_unpack, packed["parts"]), strict=True)
    if "keys" in packed:
        return [dict(zip(_unpack(packed["keys"]), row, strict=True)) for row in columns]
    kind = _ROWS[packed["row"]]
    return [kind(*row) if kind is GraphInstance else kind(row) for row in columns]


def allows(space: Any, mask: Any, action: Any) -> bool:
    """As sb3-contrib lays masks out."""
    if mask is None:
        return True
    if isinstance(space, spaces.Discrete):
        return bool(np.ravel(mask)[action - space.start])
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        sizes = np.ravel(getattr(space, "nvec", np.full(space.shape, 2)))
        chosen = sizes.cumsum() - sizes + np.ravel(action - getattr(space, "start", 0))
        return bool(np.hstack(mask)[chosen].all())
    return True
