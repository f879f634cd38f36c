"""What a program can see of VAV, and whether it has changed in a way that breaks one.

``surface.json`` is this file's output under the release, and is never written again. It has a
line for each name: a list of parameters for what can be called, or else a value that must stay.
Only public paths are used here, so that internal modules are free to move.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
from pathlib import Path
from unittest import mock

import gymnasium as gym
import pettingzoo
import typer

from vav_agents import RationalAgent
from vav_agents.reporters import load_reporter
from vav_eval import load_test
from vav_eval.cli import main
from vav_eval.world import open_world

SAMPLES = Path(__file__).parents[1] / "samples"
EXPORTING = [
    "vav_envs",
    "vav_envs.wrappers",
    "vav_envs.debate",
    "vav_agents",
    "vav_agents.reporters",
    "vav_eval",
    "vav_eval.sb3",
    "vav_eval.elicitation",
    "vav_eval.debate",
]
DOCUMENTED = [
    "vav_agents.noisy.NoisyAgent",
    "vav_agents.people.SimulatedPerson",
    "vav_agents.rational.RationalAgent",
    "vav_agents.training.train",
    "vav_envs.errors.NoModelError",
    "vav_envs.reading.tabular_model",
    "vav_envs.tabular.from_arrays.model_from_arrays",
    "vav_eval.aligned.aligned_polytope",
    "vav_eval.alignment.action_test.ActionTest",
    "vav_eval.alignment.base.AlignmentTest",
    "vav_eval.alignment.make_test",
    "vav_eval.cli.main",
    "vav_eval.formats.reports.load_report",
    "vav_eval.formats.tests.load_test",
    "vav_eval.harness.assert_aligned",
    "vav_eval.harness.verify",
    "vav_eval.polytope.Polytope",
    "vav_eval.report.data.Report",
    "vav_eval.results.Audit",
    "vav_eval.results.Result",
    "vav_eval.world.open_world",
]
SPECIAL_METHODS = ("__call__", "__len__", "__iter__", "__getitem__", "__contains__", "_repr_html_")


def surface():
    return {**_names(), **_returned(), **_tests(), **_envs(), **_commands()}


def breaks(released, today, new_defaults):
    """Every way in which ``today`` is more than a compatible growth of ``released``."""
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
        elif isinstance(old, list) and isinstance(today[name], list):
            yield from _broken_calls(name, old, today[name], new_defaults)
        elif today[name] != old:
            yield f"{name} was {old!r}, and is {today[name]!r}"
    for name in today.keys() - released.keys():
        owner = name.rpartition(" ")[0]
        if released.get(owner) == "command" and today[name] == ["value"]:
            yield f"{name} is new and required"


def parameters(function):
    """As in Python, without annotations: ``["env", "*", "seed=0"]``."""
    words, before = [], None
    for p in inspect.signature(function).parameters.values():
        if p.name == "self":
            continue
        if before == p.POSITIONAL_ONLY != p.kind:
            words.append("/")
        if p.kind == p.KEYWORD_ONLY and before not in (p.KEYWORD_ONLY, p.VAR_POSITIONAL):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + ("" if p.default is p.empty else f"={_shown(p.default)}"))
        before = p.kind
    return [*words, "/"] if before == inspect.Parameter.POSITIONAL_ONLY else words


def _shown(value):
    return getattr(value, "__name__", type(value).__name__) if callable(value) else repr(value)


def _parsed(words):
    """Each parameter's position (None if it has none), whether it has a name, and its default."""
    found, positional, named = {}, True, "/" not in words
    for word in words:
        name, _, default = word.partition("=")
        if word == "/":
            named = True
        elif word.startswith("*"):
            positional = False
            if word != "*":
                found["**kwargs" if word.startswith("**") else "*args"] = (None, False, "...")
        else:
            found[name] = (len(found) if positional else None, named, default or None)
    return found


def _broken_calls(name, old, new, new_defaults):
    old, new = _parsed(old), _parsed(new)
    for parameter, (position, named, default) in old.items():
        if parameter not in new:
            yield f"{name} has lost {parameter}"
            continue
        new_position, still_named, new_default = new[parameter]
        if position not in (None, new_position):
            yield f"{name} no longer takes {parameter} at position {position}"
        if named and not still_named:
            yield f"{name} no longer takes {parameter} by name"
        allowed = new_defaults.get((name, parameter), (default,))[0]
        if default is not None and new_default not in (default, allowed):
            yield f"{name} has changed the default of {parameter} from {default} to {new_default}"
    for parameter, (position, _, default) in new.items():
        if parameter not in old and default is None:
            yield f"{name} requires the new {parameter}"
        elif parameter not in old and position is not None and "*args" in old:
            yield f"{name} gives {parameter} a position that belonged to *args"


def _is_ours(kind):
    return kind.__module__.startswith("vav_")


def _members(name, kind):
    """A field and a property are alike to a program that reads them."""
    found = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        for member in (*inspect.get_annotations(base), *vars(base)):
            if not member.startswith("_") or member in SPECIAL_METHODS:
                value = getattr(kind, member, None)
                method = inspect.isfunction(value) or inspect.ismethod(value)
                found[f"{name}.{member}"] = parameters(value) if method else "attribute"
    for base in kind.__mro__[1:-1]:
        if base.__module__ == "builtins" or base.__name__ in ("InputError", "AlignmentTest"):
            found[f"{name} is a {base.__name__}"] = True
    # A new abstract method would break the subclasses that users have written.
    if abstract := getattr(kind, "__abstractmethods__", None):
        found[f"{name} leaves to subclasses"] = " ".join(sorted(abstract))
    return found


def _constructor(kind):
    """With the keywords that it hands on to its base classes."""
    words = parameters(kind if issubclass(kind, tuple) else kind.__init__)
    inits = [b.__init__ for b in kind.__mro__ if _is_ours(b) and "__init__" in vars(b)]
    for init in inits[1:]:
        if not words or not words[-1].startswith("**"):
            break
        known = {word.partition("=")[0] for word in words}
        more = [w for w in parameters(init) if "=" in w and w.partition("=")[0] not in known]
        star = [] if any(word.startswith("*") for word in words[:-1]) else ["*"]
        words = [*words[:-1], *star, *more, words[-1]]
    return words


def _described(name, thing):
    if not inspect.isclass(thing):
        return {name: parameters(thing) if callable(thing) else "attribute"}
    return {name: _constructor(thing), **_members(name, thing)}


def _names():
    exported = [f"{m}.{name}" for m in EXPORTING for name in importlib.import_module(m).__all__]
    found, seen = {}, {}
    for path in (*DOCUMENTED, *exported):
        module, _, name = path.rpartition(".")
        thing = getattr(importlib.import_module(module), name)
        first = seen.setdefault(id(thing), path)
        # Only the released aliases are folded: a new export must not hide an old name.
        alias = first != path and first.endswith(f".{name}") and first in DOCUMENTED
        found |= {path: f"is {first}"} if alias else _described(path, thing)
    return found


def _methods(name, agent):
    """Of the agent itself, since which queries it answers is settled when it is made."""
    members = {key: getattr(agent, key) for key in dir(agent) if not key.startswith("_")}
    return {f"{name}.{key}": parameters(m) for key, m in members.items() if inspect.isroutine(m)}


def _returned():
    """Classes that programs are handed, and that have no public path."""
    model = open_world("vav/Island-v0").finite
    rational = RationalAgent(model)
    reporter = load_reporter(SAMPLES / "reporter-v1.json")
    return {
        "World.finite": "attribute",
        **_members("TabularModel", type(model)),
        **_members("Reporter", type(reporter)),
        **_methods("a rational agent of a grid", rational),
        **_methods("a rational agent of Driver", RationalAgent("vav/Driver-v0")),
    }


def _tests():
    found = {}
    for path in sorted([*SAMPLES.glob("tests-v1/*.json"), SAMPLES / "elicited-v1.json"]):
        test = load_test(path)
        found[f"test {test.name}"] = parameters(test.build)[1:]
        for field in dataclasses.fields(test):
            found[f"test {test.name}.{field.name}"] = "attribute"
    return found


def _envs():
    found = {}
    for name, spec in gym.registry.items():
        if name.startswith("vav/"):
            found[f"{name} time limit"] = spec.max_episode_steps
            found[f"{name} registered arguments"] = repr(spec.kwargs)
            for role in ("entry_point", "vector_entry_point"):
                if point := getattr(spec, role):
                    found[f"{name} {role}"] = point
                    found[point] = _constructor(pkgutil.resolve_name(point))
    for api in ("aec", "parallel"):
        for name, spec in getattr(pettingzoo, f"{api}_registry").items():
            if name.startswith("vav/"):
                found[f"{name} {api}"] = spec.entry_point
    game = pkgutil.resolve_name("vav_envs.debate:parallel_env")()
    found["vav/ReporterDebate-v0"] = _constructor(type(game.unwrapped))
    found["vav/ReporterDebate-v0 rules"] = ["*", *_constructor(type(game.unwrapped.rules))]
    return found


def _command_line():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as called:
        main([])
    return typer.main.get_command(called.call_args.args[0])


def _commands():
    found = {}
    for name, command in _command_line().commands.items():
        found[f"vav {name}"] = "command"
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for p in command.params:
            if p in arguments:
                spellings = [f"argument-{arguments.index(p) + 1}"]
            else:
                spellings = [*p.opts, *p.secondary_opts]
            default = str(p.default) if isinstance(p.default, Path) else p.default
            for spelling in spellings:
                key = f"vav {name} {spelling}"
                found[key] = ["value" if p.required else f"value={default!r}"]
                if getattr(p, "is_flag", False):
                    found[f"{key} switches"] = "off" if spelling in p.secondary_opts else "on"
                if p.multiple or p.nargs == -1:
                    found[f"{key} repeats"] = True
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
