"""Runs one benchmark, and prints its rows as JSON."""

import json
import sys

from vav_eval.studies.speed.benchmarks import BENCHMARKS

task = json.loads(sys.argv[1])
print(json.dumps(list(BENCHMARKS[task["benchmark"]](task["quick"], task["seed"]))))
