import pytest

from vav_envs.reading import leaving_out, real_steps


@pytest.fixture
def short_checks(monkeypatch):
    monkeypatch.setattr(leaving_out, "_FAR_RUNS", 200)
    monkeypatch.setattr(real_steps, "_AGEING_EPISODES", 300)
    monkeypatch.setattr(real_steps, "_AGEING_STEPS", 1)
