import numpy as np
import pytest

from vav_envs.drawing.charts import Axis, Chart, Series, draw_charts
from vav_envs.drawing.palette import BLUE, PANEL, WRONG


@pytest.mark.parametrize("values", [(0, 1), (-4242, -730), (500.01, 500.03), (2e-7, 9e-7), (7, 7)])
def test_a_ticks_label_is_its_value(values):
    ticks = Axis.around(values).ticks
    read = [float(label.replace("−", "-").replace(",", "")) for _, label in ticks]
    assert 2 <= len(ticks) <= 7
    assert read == pytest.approx([value for value, _ in ticks], rel=1e-9)


def test_marks_lie_where_their_values_say_and_a_band_runs_to_the_edge():
    series = [Series.band(8, np.inf, WRONG), Series("dot", [(2, 75), (np.nan, 0)], BLUE, size=12)]
    image, (area,) = draw_charts([Chart(Axis(0, 10), Axis(0, 100), series)], 200, 100)
    assert area == (0, 0, 200, 100)
    dot = np.argwhere((image == BLUE).all(axis=2)).mean(axis=0)
    assert dot == pytest.approx([25, 40], abs=1)
    assert [tuple(image[50, x]) for x in (155, 165, 197)] == [PANEL, WRONG, WRONG]
