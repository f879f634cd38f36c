"""The toolkit behind every picture. It is internal. Only ``window`` needs pygame and a display."""

from vav_envs.drawing import palette
from vav_envs.drawing.canvas import Canvas
from vav_envs.drawing.compose import LegendEntry, beside, legend, padded, paragraph, stacked
from vav_envs.drawing.export import png_bytes, save_gif, save_still, scaled
