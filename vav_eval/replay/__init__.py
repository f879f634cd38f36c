"""An episode beside its correction, as something to watch."""

from vav_eval.replay.replay import Replay as Replay
