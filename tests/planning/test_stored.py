"""A new process takes an old one's translation from the disk, and never a stale one."""

import math
import sys
import time
import types

import numpy as np
import pytest
from scripts import output_of

import fanfold as ff
from fanfold import disk_cache
from fanfold.devices.cpu import kernels
from fanfold.planning import translations

MODULE = """
import math
import typing
import settings
RATE = 2
class Pair(typing.NamedTuple):
    low: int
    high: int
def helper(x, k=1):
    return math.floor(x) + k
def mapper(x):
    assert x >= 0
    return helper(x) * RATE + settings.offset()
def with_default(x):
    return x * getattr(settings, "SCALE", 1)
def with_class(x):
    return Pair(x, 2 * x).low
"""


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Runs a mapper of a module's source with nothing in memory. Gives its sum, and if it was translated."""
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path))
    made, translate = [], translations.translate
    monkeypatch.setattr(translations, "translate", lambda *job: made.append(1) or translate(*job))

    def run(source, name="mapper", offset="0", values=(1.5, 2.5)):
        monkeypatch.setattr(translations, "_cache", {})
        kernels.prepare.cache_clear()
        for module, text in ("settings", f"def offset(): return {offset}"), ("pricing", source):
            monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
            exec(compile(text, f"{module}.py", "exec"), vars(sys.modules[module]))
        made.clear()
        return ff.mapreduce(getattr(sys.modules["pricing"], name), ff.sum, np.array(values)), bool(made)

    return run


def test_new_numbers_are_read_and_new_code_is_translated(process):
    assert process(MODULE) == (10, True)
    assert process(MODULE) == (10, False)
    assert process(MODULE.replace("RATE = 2", "RATE = 3")) == (15, False)
    assert process(MODULE.replace("k=1", "k=2")) == (14, False)
    assert process(MODULE.replace("RATE = 2", "RATE = .5")) == (2.5, True)
    assert process(MODULE.replace("+ k", "- k")) == (2, True)
    assert process(MODULE.replace("import math", "import numpy as math")) == (10.0, True)
    assert process(MODULE, offset="1") == (12, True)
    assert process(MODULE) == (10, False)


def test_an_error_names_the_line_that_the_code_is_on_now(process):
    for source, line in (MODULE, 12), (MODULE, 12), ("\n" + MODULE, 13):
        with pytest.raises(AssertionError) as caught:
            process(source, values=[1.0, -1.0])
        assert f"in record 1, at pricing.py:{line} in mapper()" in caught.value.__notes__[0]


def test_a_setting_that_was_missing_is_seen_once_it_is_there(process):
    assert process(MODULE, "with_default") == (4, True)
    assert process(MODULE, "with_default") == (4, False)
    assert process(MODULE, "with_default", offset="0\nSCALE = 3") == (12, True)


def test_a_patch_to_a_standard_module_does_not_outlast_its_process(process):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(math, "cbrt", lambda x: 7)
        assert process(MODULE.replace("floor", "cbrt"), values=[8.0]) == (16, True)
    assert process(MODULE.replace("floor", "cbrt"), values=[8.0]) == (6, True)


def test_a_class_of_the_users_is_looked_at_afresh(process):
    assert process(MODULE, "with_class") == (4, True)
    assert process(MODULE.replace("low: int\n    high", "high: int\n    low"), "with_class") == (8, True)


def test_another_fanfold_shares_nothing(process, monkeypatch):
    assert process(MODULE) == (10, True)
    monkeypatch.setattr(disk_cache, "fingerprint", lambda: "another")
    assert process(MODULE) == (10, True)


@pytest.mark.parametrize("name", ["fingerprint", "source_digest"])
def test_the_fingerprint_follows_the_source(tmp_path, monkeypatch, name):
    make = getattr(disk_cache, name).__wrapped__
    monkeypatch.setattr(disk_cache, "fingerprint", disk_cache.fingerprint.__wrapped__)

    def fingerprint(loaded_at):
        monkeypatch.setattr(disk_cache, "_LOADED_AT", loaded_at)
        return make()

    (source := tmp_path / "library" / "floats.py").parent.mkdir()
    source.write_text("x = 1")
    monkeypatch.setattr(disk_cache, "__file__", str(tmp_path / "disk_cache.py"))
    monkeypatch.setattr(disk_cache, "_source_files", disk_cache._source_files.__wrapped__)
    later = time.time_ns() + 10**12
    before = fingerprint(later)
    assert fingerprint(later) == before
    source.write_text("x = 10")
    assert fingerprint(later) != before
    assert fingerprint(0) != fingerprint(0)  # the files may not be those that this process loaded


def test_a_second_process_loads_no_compiler():
    script = """
        import sys
        reducers = ff.stats, ff.histogram(2, (0, 4)), ff.reducer(lambda a, b: a + b, 0), ff.top(1)
        stats, histogram, *others = ff.mapreduce(lambda i: i % 4, reducers, range(9))
        print(stats.max, histogram.values.tolist(), *others)
        print(dict(ff.mapreduce(lambda i: (i % 2, i / 2), ff.by_key(ff.sum), range(5))))
        print({"llvmlite.binding", "fanfold.compiler.frontend"} & set(sys.modules) == set())
    """
    *values, _ = output_of(script).splitlines()
    assert values == ["3 [5, 4] 12 [3]", "{0: 3.0, 1: 2.0}"]
    *again, loads_none = output_of(script).splitlines()
    assert again == values
    assert loads_none == "True" or not (sys.platform == "linux" and "x86" in kernels.jit.host().triple)
