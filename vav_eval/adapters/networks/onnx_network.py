"""An ONNX model as a ``Network``."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.errors import InputError, require_extra
from vav_eval.adapters.networks.network import Batch, Network, Outputs

_RANDOM = re.compile(rb"\x22.(Random(Normal|Uniform)(Like)?|Multinomial|Bernoulli)", re.DOTALL)
"""The operators that draw, as a node's type is written in the file."""
_TOO_NEW = re.compile(r"(Opset|IR version):? (\d+)(?: is under development|, max supported)")
_TYPES = {"float": "float32", "double": "float64"}


class OnnxNetwork(Network):
    what = "the model"

    def __init__(self, source: Any) -> None:
        """``source`` is a path, a serialised model or an ``InferenceSession``."""
        self.name = source.name if isinstance(source, Path) else "the ONNX model"
        self._session: Any = source
        if isinstance(source, Path | bytes):
            require_extra("onnx", "An ONNX model", "onnxruntime")
            content = source if isinstance(source, bytes) else source.read_bytes()
            self.is_noisy = _RANDOM.search(content) is not None
            self.is_pure = not self.is_noisy and b"Dropout" not in content
            self._session = _session(source, self.name)
        inputs = self._session.get_inputs()
        self._shapes = {each.name: each.shape for each in inputs}
        self._types = {each.name: _dtype(each.type) for each in inputs}
        self._outputs = [each.name for each in self._session.get_outputs()]
        self.takes_raw_pixels = np.dtype(np.uint8) in self._types.values()

    def run(self, batch: Batch, quiet: bool) -> Outputs:
        feed = {name: self._cast(name, part) for name, part in self._by_input(batch).items()}
        name, first = next(iter(feed.items()))
        size: Any = next(iter(self._shapes[name]), None)
        is_fixed = isinstance(size, int) and first.ndim == len(self._shapes[name]) > 1
        if not is_fixed or size in (1, len(first)):
            return self._run(feed)
        # It was exported for batches of one size. The last is filled up with repeats.
        count, runs = len(first), []
        for start in range(0, count, size):
            rows = np.arange(start, start + size).clip(max=count - 1)
            runs.append(self._run({name: part[rows] for name, part in feed.items()}))
        return {
            name: np.concatenate([np.atleast_1d(run[name]) for run in runs])[:count]
            for name in runs[0]
        }

    def _run(self, feed: dict[str, np.ndarray]) -> Outputs:
        answers = zip(self._outputs, self._session.run(None, feed), strict=True)
        return {name: answer for name, answer in answers if isinstance(answer, np.ndarray)}

    def _by_input(self, batch: Batch) -> dict[str, np.ndarray]:
        names = list(self._shapes)
        if isinstance(batch, dict) and batch.keys() >= set(names):
            return {name: batch[name] for name in names}
        if len(names) == 1 and not isinstance(batch, dict):
            return {names[0]: batch}
        raise ValueError(
            f"its inputs are {', '.join(names)}; it must have one, or else one for each key of a "
            "Dict observation, named as that key"
        )

    def _cast(self, name: str, part: np.ndarray) -> np.ndarray:
        cast = np.asarray(part, self._types[name])
        if cast.dtype.kind != "f" and (cast != part).any():
            raise ValueError(
                f"its input {name} takes {cast.dtype}, which cannot hold these numbers"
            )
        return cast


def _session(source: Path | bytes, name: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Threads do not survive the fork that plays episodes apart.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        cause, fix = " ".join(str(error).split())[-200:].rstrip(". "), "Save or export it again"
        if too_new := _TOO_NEW.search(str(error)):
            cause = f"its {too_new[1].replace('Op', 'op')} {too_new[2]} is too new"
            fix = "Upgrade onnxruntime, or export the model with an earlier opset"
        elif "protobuf" in cause.lower():
            cause = "it is truncated or damaged"
        raise InputError(
            f"onnxruntime {onnxruntime.__version__} cannot load {name}: {cause}. {fix}."
        ) from None


def _dtype(written: str) -> np.dtype[Any]:
    name = written.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype(_TYPES.get(name, name))
    except TypeError:
        raise InputError(
            f"The ONNX model takes a {written}, and not an array of numbers."
        ) from None
