"""The user's own function for a GPU, as OpenCL C and as CUDA C. One source serves for both."""

import queue
import re

import numpy as np
import pytest
from bits import assert_same_bits
from live import PATIENCE, until

import fanfold as ff
from fanfold import stream
from fanfold.stream.bolts.kernels.native.index import converted
from fanfold.stream.bolts.kernels.native.signature import signature_in

on_gpus = pytest.mark.suite("opencl", "cuda", "gpu")
RNG = np.random.default_rng(0)

PRODUCT = """
// void product(float misleading)
DEVICE void product(int thread, GLOBAL const double a[5][3], GLOBAL const double b[3][4],
                    GLOBAL double c[5][4]) {
    int i = thread / 4, j = thread % 4;
    for (int k = 0; k < 3; k++) c[i][j] += a[i][k] * b[k][j];
}"""
SCALED = """
DEVICE int scaled(int thread, int threads, short by, GLOBAL const float *x, int x_length, GLOBAL float *y,
                  GLOBAL int sizes[2]) {
    if (by < 0) return by;
    y[thread] = x[x_length - 1 - thread] * by;
    if (thread == 0) sizes[0] = threads, sizes[1] = x_length;
    return 1;
}"""
FIND = """
DEVICE int find(GLOBAL const char *text, long text_length, GLOBAL const char *wanted, long wanted_length,
                int base, GLOBAL long *places) {
    int count = 0;
    for (long i = 0; i < text_length; i++)
        for (long j = 0; j < wanted_length; j++)
            if (text[i] == wanted[j] && count++ < 3) places[count - 1] = base + i;
    return count;
}"""


def native(source, on, **options):
    is_cuda = getattr(on, "kind", on) == "cuda"
    name = re.search(r"DEVICE \w+ (\w+)", source)[1]
    source = source.replace("DEVICE", "__device__" * is_cuda).replace("GLOBAL", "__global" * (not is_cuda))
    return stream.native(source, name, language="cuda" if is_cuda else "opencl", **options)


def through(tuples, function, **options):
    topology, out, dead = stream.Topology("test"), [], []
    topology.sink(
        "out",
        out.append,
        topology.bolt("work", stream.kernel(function, **options), topology.spout("in", tuples)),
    )
    topology.dead_letters(dead.append)
    topology.start().wait(PATIENCE)
    return out, {letter.offset: letter.error for letter in dead}


@on_gpus
def test_many_threads_work_on_a_tuple(on):
    a, b = RNG.random((40, 5, 3)), RNG.random((40, 3, 4))
    expected = list(sum(a[:, :, k, None] * b[:, None, k] for k in range(3)))
    function = native(PRODUCT, on, threads=20)
    assert_same_bits(through(ff.batches([(a, b)]), function, on=on, batch=16)[0], expected)
    out, dead = through(
        [(a[0], b[0]), (a[0], a[0]), a[0], (a[1], b[1]), ("a", "b")], function, on=on, batch=5
    )
    assert_same_bits(out, expected[:2])
    assert "shape (3, 4)" in dead[1] and "2 fields" in dead[2] and "was given str" in dead[4]


@on_gpus
def test_tuples_and_their_outputs_vary_in_size(on):
    def size(value):
        return len(value[1])

    tuples = [
        (n % 7, RNG.random(length, np.float32)) for n, length in enumerate([3, 0, 200, 1, 0, 0, 33, 129])
    ]
    bad = [(-5, [1.0]), (2**15, [1.0]), (0.5, [1.0]), (1, 2.0)]
    out, dead = through(bad + tuples, native(SCALED, on, threads=size, length=size), on=on, batch=6)
    assert_same_bits(out, [(x[::-1] * by, np.int32([len(x)] * 2)) for by, x in tuples if len(x)])
    assert dead[0] == "RuntimeError: scaled() returned -5" and "does not fit" in dead[1]
    assert "was given float64" in dead[2] and dead[3].startswith("TypeError") and len(dead) == 4


def test_a_list_of_integers_keeps_them_exact_on_both_sides_of_2_to_the_63():
    x = signature_in("void f(const unsigned long *x, int *y)").parameters[0]
    for items in [1, 2**64 - 1], [[0], [2**63 + 1]], [np.uint64(2**63 + 1), np.int8(1)]:
        assert_same_bits(converted(x, items), np.array(items, np.uint64))
    for items in [-1, 2**63], [1, 2**64]:
        with pytest.raises(ff.InputError, match="does not fit"):
            converted(x, items)
    with pytest.raises(ff.ArgumentError, match="was given float64"):
        converted(x, [1, 2.0**63])


@on_gpus
def test_a_tuple_emits_none_or_many_and_params_are_replaced(on):
    function, params = native(FIND, on, emits=3), {"wanted": "ab", "base": 100}
    out, dead = through(["xyz", b"banana", "", "cab"], function, params=params, on=on)
    assert out == [101, 102] and dead == {1: "OverflowError: find() returned 4, and emits= allows 3"}

    topology, texts, updates, out, dead = stream.Topology("test"), queue.Queue(), queue.Queue(), [], []
    inputs = (
        topology.spout("in", iter(texts.get, None)),
        topology.spout("new", iter(updates.get, None)).params(),
    )
    topology.sink(
        "out", out.append, topology.bolt("work", stream.kernel(function, params=params, on=on), *inputs)
    )
    topology.dead_letters(dead.append)
    with topology.start() as running:
        for update in {"wanted": "c"}, {"wanted": "x", "base": [1, 2]}, None:
            updates.put(update)
        until(lambda: running.metrics()["new"].acked == 2)
        texts.put("cab")
        until(lambda: out)
    texts.put(None)
    assert out == [100] and "one number" in dead[0].error


@on_gpus
def test_a_fault_in_the_source_is_shown_with_its_line(on):
    function = native("DEVICE void f(int x, GLOBAL int *y) {\n    *y = x + typo;\n}", on)
    with pytest.raises(ff.CompileError, match=r"(?s)cannot build f\(\).*source[:(]2.*typo"):
        through(range(3), function, on=on)


ADD = """
.version 7.0
.target sm_50
.address_size 64

.visible .func add_one(.param .b32 x, .param .b64 y) {
    .reg .b32 %number;
    .reg .b64 %address;
    ld.param.b32 %number, [x];
    ld.param.b64 %address, [y];
    add.s32 %number, %number, 1;
    st.b32 [%address], %number;
    ret;
}
"""


@pytest.mark.suite("cuda", "gpu")
def test_ptx_is_linked_with_its_wrapper(request):
    if request.config.getoption("suite") == "cuda":  # the stand-in cannot run machine code, and runs this
        import cuda_stand_in

        twin = 'extern "C" void add_one(int x, int *y) { *y = x + 1; }'
        cuda_stand_in.link_with(twin, request.getfixturevalue("monkeypatch"))
    assert through(range(9), stream.native(ADD, "void add_one(int x, int *y)", language="ptx"))[0] == [
        *range(1, 10)
    ]
    for wrong in "void add_two(int x, int *y)", "void add_one(int x, int z, int *y)":
        with pytest.raises(ff.CompileError, match="add_"):
            through(range(3), stream.native(ADD, wrong, language="ptx"))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("void g(int x, int *y)", {}, "there is no `void f"),
        ("void f(int x, const int *y)", {}, "has no output"),
        ("void f(float4 x, int *y)", {}, "cannot pass 'float4 x'"),
        ("void f(const int x[N], int *y)", {}, "sizes in digits"),
        ("void f(int x, int **y)", {}, "cannot pass"),
        ("void f(int thread, int *y)", {}, "no parameter left for the tuple"),
        ("void f(int x, int *y)", {"threads": 0}, "threads= must be from 1"),
        ("void f(int x, int *y)", {"language": "metal"}, "language= is"),
        ("", {"language": "ptx"}, "declare the function in C"),
    ],
)
def test_what_cannot_be_wrapped_is_refused_at_once(source, options, message):
    with pytest.raises(ff.Error, match=message):
        stream.kernel(stream.native(source, "f", **{"language": "cuda", **options}))


def test_it_needs_its_own_kind_of_device_and_params_that_it_declares():
    function = stream.native("void f(int x, int *y)", "f", language="opencl")
    with pytest.raises(ff.DeviceError, match='runs on one "opencl" device'):
        through(range(3), function, on="cpu")
    with pytest.raises(ff.ArgumentError, match="no input 'z'"):
        stream.kernel(function, params={"z": 1})
