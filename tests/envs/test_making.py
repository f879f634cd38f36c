import sys

import gymnasium as gym
import pytest

from vav_envs import InputError
from vav_envs.making import make_env

REGISTER = """
import gymnasium
gymnasium.register("acme/Pond-v2", "gymnasium.envs.toy_text:FrozenLakeEnv")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(files, listed=True):
        record = {
            "acme_envs-1.dist-info/METADATA": "Name: acme-envs\nRequires-Dist: gymnasium>=1\n",
            "acme_envs-1.dist-info/RECORD": "".join(f"{name},,\n" for name in files if listed),
        }
        for name, text in (files | record).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    yield write
    gym.registry.pop("acme/Pond-v2", None)
    for name in [name for name in sys.modules if name.startswith(("acme_envs", "ponds"))]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("files", "listed", "prefix"),
    [
        ({"ponds/__init__.py": REGISTER}, True, "ponds"),
        ({"ponds.py": REGISTER}, True, "ponds"),
        ({"acme_envs/__init__.py": "", "acme_envs/ids.py": REGISTER}, False, "acme_envs.ids"),
    ],
    ids=["a package", "a module", "an editable install"],
)
def test_the_message_gives_a_prefix_that_works_and_runs_nothing(install, files, listed, prefix):
    install(files, listed)
    with pytest.raises(InputError, match=f"Write {prefix}:acme/Pond-v2"):
        make_env("acme/Pond-v2")
    assert prefix.split(".")[0] not in sys.modules
    assert make_env(f"{prefix}:acme/Pond-v2").spec.id == "acme/Pond-v2"


def test_an_id_that_no_package_has_gets_the_nearest_and_the_form_of_a_prefix():
    with pytest.raises(InputError, match=r"Did you mean 'FrozenLake-v1'.*package:FrozenLaek-v1"):
        make_env("FrozenLaek-v1")
