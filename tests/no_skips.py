"""A pytest plugin for a machine with a browser and a display: skipping for want of them fails."""

import re

import pytest

_TOOLS = re.compile("chromium|browser|xvfb|xdotool", re.I)


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and _TOOLS.search(report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}. But the browsers and the display are installed."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
