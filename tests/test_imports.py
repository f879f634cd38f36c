"""import-linter holds the layers. This finds circles within a layer, and through an __init__."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def imports():
    graph = grimp.build_graph("vav_eval", "vav_agents", "vav_envs", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_files_import_each_other_in_a_circle():
    graph = imports()
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("vav_eval.world.world") < order.index("vav_eval.harness.run")


def test_an_import_inside_a_function_would_count():
    graph = imports()
    graph["vav_eval.harness.suite"].add("vav_eval.cli.verify")  # Which defers its imports.
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()
