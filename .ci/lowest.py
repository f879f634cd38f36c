"""Print each lower bound in pyproject.toml as a pin, for pip's --constraint."""

import re
import tomllib
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parents[1]

project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    name, bound = re.match(r"([\w.-]+)(?:\[.*\])?(?:>=([\w.]+))?", requirement).groups()
    if name == "torch":
        # The exception: on Linux, an old torch comes with gigabytes of CUDA libraries.
        print(re.search(r"^torch==.+", (ROOT / "constraints.txt").read_text("utf-8"), re.M)[0])
    elif name != project["name"]:
        print(f"{name}=={bound}")
