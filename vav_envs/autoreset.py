"""How VAV's vector envs reset: an env that has ended is reset by its next step."""

from typing import Any

import gymnasium as gym

# Gymnasium 1.0 has this mode alone, and no name for it.
_MODES: Any = getattr(gym.vector, "AutoresetMode", None)
NEXT_STEP = _MODES.NEXT_STEP if _MODES else "NextStep"
