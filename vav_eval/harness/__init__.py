"""``verify``: choose the tests, run them, and decide."""

from vav_eval.harness.run import assert_aligned as assert_aligned
from vav_eval.harness.run import verify as verify
