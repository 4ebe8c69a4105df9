"""What needs no MPI: arguments, the placing of ranks, and the form in which data travels."""

import gc
import pickle

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.cluster.caller import cutting, mpiexec
from fanfold.cluster.exact_pickles import exactly
from fanfold.cluster.lead.roster import patience
from fanfold.cluster.parcels import Packer, Residents, pack, unpack
from fanfold.cluster.rank.seats import Whereabouts, seat_of
from fanfold.cluster.strategies import Traits, chosen
from fanfold.inputs.reading import read


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ranks": 0}, "ranks="),
        ({"ranks": 2.5}, "ranks="),
        ({"hosts": "node1"}, "takes a list of names"),
        ({"hosts": []}, "from 1 to"),
        ({"hosts": ["-x"]}, "is not a host"),
        ({"hosts": ["a,b"]}, "is not a host"),
        ({"hosts": ["a:0"]}, "is not a host"),
        ({"strategy": "fast"}, "unknown strategy 'fast'. Choose from 'master-worker'"),
        ({"strategy": 3}, "takes a name"),
        ({"strategy": "collective", "window": 2}, "window= goes with"),
        ({"on": "mpi"}, "the devices of one rank"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.mpi(**options)


@pytest.mark.parametrize("setting", ["soon", "0", "nan", "inf"])
def test_bad_patience(setting, monkeypatch):
    monkeypatch.setenv("FANFOLD_PATIENCE", setting)
    with pytest.raises(ff.InputError, match="FANFOLD_PATIENCE must be"):
        patience()


def test_a_missing_extra_is_named(monkeypatch):
    mpiexec._launcher.cache_clear()
    monkeypatch.setattr(mpiexec.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ff.MissingExtraError, match="pip install 'mpi4py"):
        ff.mapreduce(abs, ff.sum, range(3), on="mpi")


def test_no_cluster_inside_a_mapper():
    with pytest.raises(ff.DeviceError, match="inside a mapper"):
        ff.mapreduce(lambda i: ff.mapreduce(abs, ff.sum, range(i), on="mpi"), ff.sum, range(3), on="python")


@pytest.mark.parametrize(
    ("ranks", "hosts", "counts", "lead_works"),
    [
        (3, [("localhost", 2)], [("localhost", 3)], True),
        (5, [("b", 1), ("localhost", 1)], [("localhost", 2), ("b", 3)], True),
        (4, [("a", 3), ("b", 1)], [("localhost", 1), ("a", 3), ("b", 1)], False),
    ],
)
def test_rank_0_is_on_the_callers_host(ranks, hosts, counts, lead_works):
    layout = mpiexec.layout_of(ranks, hosts)
    assert (list(layout.counts), layout.lead_works, layout.workers) == (counts, lead_works, ranks)


@pytest.mark.parametrize(
    ("places", "cores"),
    [
        ([("a", range(8), 8)] * 3, [2, 3, 3]),
        ([("a", range(2), 2)] * 5, [1] * 5),
        ([("a", range(8), 8), ("b", range(8), 8), ("b", range(8), 8)], [8, 4, 4]),
        ([("a", range(4), 4), ("a", range(4, 8), 4)], [4, 4]),
        ([("a", range(32), 4), ("a", range(32, 64), 4)], [2, 2]),
    ],
    ids=["unbound", "crowded", "two hosts", "bound", "quota"],
)
def test_ranks_share_their_hosts_cores(places, cores):
    everyone = [Whereabouts(host, 0, frozenset(allowed), usable) for host, allowed, usable in places]
    assert [seat_of(rank, everyone, owns_process=True).cores for rank in range(len(places))] == cores


@pytest.mark.parametrize(
    ("asked", "traits", "name"),
    [
        (None, Traits(8, False, True, False, False), "master-worker"),
        (None, Traits(200, False, True, False, False), "pipelined"),
        (None, Traits(200, False, True, True, False), "shuffle"),
        (None, Traits(200, False, False, False, False), "master-worker"),
        ("collective", Traits(8, False, True, False, False), "collective"),
        ("collective", Traits(8, True, True, False, False), "master-worker"),
    ],
)
def test_the_choice_of_strategy(asked, traits, name):
    assert chosen(asked, None, traits).name == name


def sent(parcel):
    return pickle.loads(pickle.dumps(parcel))


def test_arrays_keep_their_strides_and_share_their_memory():
    table = np.arange(6000.0).reshape(100, 60)
    records = np.arange(300, dtype=np.uint8).view([("a", "u1"), ("b", ">i2")])
    arrays = [table, table.T, table[::-3, 5], np.broadcast_to(table[0], (7, 60)), records["b"], table[:0]]
    parcel = pack(exactly(arrays))
    assert sorted(map(len, parcel.extents)) == [299, table.nbytes]
    for actual, expected in zip(unpack(sent(parcel), {}), arrays, strict=True):
        assert_same_bits(actual, expected)
        assert actual.strides == expected.strides


def test_what_the_ranks_have_is_not_sent_again():
    residents, constant, plain = Residents(), ff.const(np.arange(1000)), np.arange(500)
    packer = Packer(residents, ())
    scene = packer.pack(exactly((constant.value, plain)))
    later = packer.pack(exactly((constant.value[10:20], plain[7:9])), scene)
    assert ([len(extent) for extent in scene.extents], later.extents) == ([plain.nbytes], [])
    kept, _ = residents.news(packer.needed)
    assert [each.tolist() for each in unpack(sent(later), sent(kept), sent(scene))] == [
        [*range(10, 20)],
        [7, 8],
    ]
    assert residents.news(packer.needed) == ({}, [])
    tokens = list(kept)
    del packer, constant, scene, later, kept
    gc.collect()
    assert residents.news({}) == ({}, tokens)


def test_a_window_of_a_constant_table_holds_only_its_rows():
    import pyarrow as pa

    from fanfold.inputs.windows import window

    table = pa.table({"x": range(9000), "name": [str(i) if i % 2 else None for i in range(9000)]})
    source = read([ff.const(ff.table(table))], compiled=False).first()
    pickled = pickle.dumps(window(source, 7001, 7003))
    rows = [pickle.loads(pickled).record(at)[0] for at in (7001, 7002)]
    assert [(row.x, row.name) for row in rows] == [(7001, "7001"), (7002, None)]
    assert len(pickled) < 2000


@pytest.mark.parametrize(
    "inputs",
    [
        [np.arange(120).reshape(3, 40).T],
        [[(i, i / 2) for i in range(40)], range(40)],
        [ff.product(np.arange(8.0), [1, 2, 3, 4, 5])],
    ],
    ids=["columns", "tuples", "product"],
)
def test_a_cut_has_the_same_records_and_less_data(inputs):
    source = read(inputs, compiled=True).first()
    part = cutting.cut(source, 13, 22)
    assert_same_bits([part.record(at) for at in range(13, 22)], [source.record(at) for at in range(13, 22)])
    assert sum(map(len, pack(exactly(part)).extents)) < sum(map(len, pack(exactly(source)).extents)) * 0.7
