"""The examples of the released manual still run. ``programs.txt`` is never edited."""

import re
from pathlib import Path

import pytest

from tests.test_docs import PAGES, blocks

TEXT = Path(__file__).with_name("programs.txt").read_text("utf-8")
_, *PARTS = re.split(r"^#### (.+)\n", TEXT, flags=re.M)
PROGRAMS = {
    page: re.split(r"^## example\n", text, flags=re.M)[1:]
    for page, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}
LIVE = [[each.text for each in blocks(page) if each.language == "python"] for page in PAGES]


@pytest.mark.parametrize("page", PROGRAMS)
def test_the_released_examples_run(page, tmp_path, monkeypatch):
    examples = PROGRAMS[page]
    if any(live[: len(examples)] == examples for live in LIVE):
        return  # The tests of today's manual run these very examples.
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples, 1):
        exec(compile(example, f"released {page}, example {number}", "exec"), namespace)
