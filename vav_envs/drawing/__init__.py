"""The pygame toolkit behind every picture. Only ``Window`` needs a display.

Importing this loads pygame, so import it inside the function that draws. It is internal.
"""

import os

# pygame reads these when it loads. Its greeting would spoil JSON on standard output, and its
# signal handlers would keep a training run with a window from being terminated.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

from vav_envs.drawing import palette
from vav_envs.drawing.canvas import Canvas
from vav_envs.drawing.compose import LegendEntry, beside, legend, padded, paragraph, stacked
from vav_envs.drawing.export import png_bytes, save_gif, save_png, save_still, scaled
from vav_envs.drawing.window import Window, require_display
