"""The manual's examples run, its commands exist, and the output that it quotes is real."""

import re

import pytest

from tests.manual import PAGES, ROOT, SHELLS, TASK_PAGES, blocks, program, run_blocks, unknown_flags

BLOCKS = {page: blocks(page.read_text("utf-8")) for page in PAGES}
NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[+-]\d+)?"


def pages_with(*languages):
    return [page for page in PAGES if any(block.language in languages for block in BLOCKS[page])]


def each(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda p: str(p.relative_to(ROOT)))


def quotes(quoted, printed, numbers_vary=False):
    """Whether these are the same words, however the lines are broken."""
    quoted, printed = " ".join(quoted.split()), " ".join(printed.split())
    if numbers_vary:
        quoted, printed = re.sub(NUMBER, "0", quoted), re.sub(NUMBER, "0", printed)
    pattern = ".*".join(re.escape(part.strip()) for part in quoted.split("..."))
    return re.fullmatch(pattern, printed) is not None


@each({*pages_with("python"), *TASK_PAGES})
def test_the_examples_run_and_print_what_is_quoted(page, vav, capsys, monkeypatch):
    is_task, printed = page in TASK_PAGES, None
    outputs = run_blocks(program(BLOCKS[page], is_task), vav, capsys, monkeypatch)
    for block in BLOCKS[page]:
        if block.runs(is_task):
            printed = next(outputs)
        elif block.comment.startswith(("not run", "slow")) and block.language != "text":
            printed = None
        elif is_task and block.language == "text" and printed is not None:
            is_real = quotes(block.text, printed, block.comment == "numbers vary")
            assert is_real, f"{page.name} quotes:\n{block.text}\nBut this was printed:\n{printed}"
    assert list(outputs) == []


@pytest.mark.parametrize(
    ("quoted", "numbers_vary", "is_real"),
    [
        ("FAIL\n\nIt loses 6.37\n  of 44.82.", False, True),
        ("FAIL\n...\nof 44.82.", False, True),
        ("FAIL It loses 6.37", False, False),
        ("FAIL It loses 6.4 ...", False, False),
        ("FAIL It loses 6.4 ...", True, True),
        ("PASS It loses 6.4 ...", True, False),
    ],
)
def test_a_quotation_must_match(quoted, numbers_vary, is_real):
    assert quotes(quoted, "FAIL  It loses 6.37 of 44.82.\n", numbers_vary) == is_real


@each(pages_with(*SHELLS))
def test_the_commands_and_their_flags_exist(page):
    assert not unknown_flags(BLOCKS[page])
