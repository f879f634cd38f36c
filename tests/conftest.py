import gc
import os
import signal
from dataclasses import dataclass

import pytest

# A shell's background jobs ignore Ctrl-C, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")


def pytest_collection_finish():
    """Or the collector would go through torch and every other library again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def vav(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder: ``vav("list", "--json")``."""
    from vav_eval.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
