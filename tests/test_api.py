"""docs/api.md pins the public names and signatures. They may be added to, but never changed."""

import inspect
import re
from pathlib import Path

import pytest
from scripts import output_of

import fanfold as ff
from fanfold import stream
from fanfold.library.random.generator import Generator

MODULES = {"ff": ff, "ff.math": ff.math, "stream": stream}


def listed():
    """Each full name, with the text of its parameters or None."""
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    found, owner = {}, ""
    for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
        for name, parameters in re.findall(r"([\w.]+)(\([^)]*\))?", block):
            if not name.startswith("."):
                owner, name = name, ""
            found[owner + name] = parameters or None
    return found


def shape_of(function):
    return [
        (each.name, each.kind, ... if inspect.isfunction(each.default) else each.default)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


@pytest.mark.parametrize("prefix", MODULES)
def test_a_module_exports_just_what_is_listed(prefix):
    names = {name.rpartition(".")[2] for name in listed() if name.rpartition(".")[0] == prefix}
    assert names == set(MODULES[prefix].__all__) - {"math"}


def test_every_draw_is_listed():
    draws = {f"rng.{name}" for name in vars(Generator) if not name.startswith("_")}
    assert draws == {name for name in listed() if name.startswith("rng.")}


def test_each_listed_name_has_its_signature():
    for name, parameters in listed().items():
        path, _, last = name.rpartition(".")
        owner = eval(path, {**MODULES, "rng": Generator})
        assert hasattr(owner, last) or last in inspect.get_annotations(owner), name
        if parameters:
            assert shape_of(getattr(owner, last)) == shape_of(eval(f"lambda {parameters[1:-1]}: 0")), name
        else:
            assert not inspect.isfunction(getattr(owner, last, None)), f"list the parameters of {name}"


def test_errors_are_caught_by_their_builtin_bases():
    bases = {
        ff.ArgumentError: TypeError,
        ff.InputError: ValueError,
        ff.NoValueError: ff.InputError,
        ff.MissingFileError: FileNotFoundError,
        ff.MissingExtraError: ImportError,
        ff.DeviceError: RuntimeError,
        ff.SpillError: OSError,
        ff.ServerError: ConnectionError,
        ff.CompileError: Exception,
        ff.CheckpointError: Exception,
    }
    for error, base in bases.items():
        assert issubclass(error, base) and issubclass(error, ff.Error)


def test_importing_loads_nothing_that_few_jobs_need_and_lists_every_name():
    script = """
        import sys
        unwanted = "llvmlite fanfold.compiler.frontend fanfold.library.text fanfold.devices.fpga html"
        print([name for name in unwanted.split() if name in sys.modules], set(ff.__all__) - set(dir(ff)))
    """
    assert output_of(script) == "[] set()"
    assert not hasattr(ff, "lnes")
