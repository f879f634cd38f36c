"""Driver: the planner, the ways of choosing questions, and both kinds of elicited test."""

from vav_eval.studies.driver.experiments import run, tasks
from vav_eval.studies.driver.figures import draw
from vav_eval.studies.driver.summary import summarise
from vav_eval.studies.runner import Study

STUDY = Study(tasks, run, summarise, draw)
