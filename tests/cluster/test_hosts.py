"""Two hosts, made of namespaces that reach each other over a virtual cable and nothing else."""

import os
import subprocess

import pytest
from ranks import is_alive, soon
from scripts import PATIENCE, command

# It runs as the host "alpha". The folder "private" is empty on "beta", and "ssh" steps over to there.
TWO_HOSTS = r"""
set -eu
hostname alpha
unshare --net --uts --mount sh -c 'hostname beta; mount -t tmpfs none private; touch ready; exec sleep 600' &
beta=$!
trap 'kill $beta' EXIT
until [ -e ready ]; do sleep 0.02; done
ip link add name cable type veth peer name cable netns $beta
plug='ip link set lo up; ip address add $0/24 dev cable; ip link set cable up'
sh -ec "$plug" 10.9.0.1
nsenter --target $beta --net sh -ec "$plug" 10.9.0.2
cat > ssh <<END
#!/bin/sh
while [ "\$1" != 10.9.0.2 ]; do shift; done
shift
exec nsenter --target $beta --net --uts --mount sh -c "\$*"
END
chmod +x ssh
PRTE_MCA_plm_ssh_agent=$PWD/ssh OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm,tcp "$@"
"""

JOBS = """
    import os, platform, signal, sys, time
    import pyarrow as pa, pyarrow.parquet as pq
    from fanfold.cluster.collectives import Collective
    from fanfold.cluster.caller.listing import Listing
    from fanfold.cluster.caller.linking import link_of
    from fanfold.cluster.strategies import NAMES
    from fanfold.inputs.files import lines

    lines.PIECE_BYTES = 5000
    for folder in ("shared", "private"):
        with open(f"{folder}/lines.txt", "w") as file:
            file.writelines(f"{i} w{i % 13}\\n" for i in range(9000))
    pq.write_table(pa.table({"x": range(9000)}), "private/rows.parquet", 500)
    np.save("private/numbers.npy", np.arange(30_000))
    with open("private/mappers.py", "w") as file:
        file.write("import platform\\ndef host(i): return platform.node(), 1")
    sys.path.insert(0, os.path.abspath("private"))
    import mappers

    carried, listed = [], Listing.listed
    Listing.listed = lambda self, number, carry: (carried.append(carry), listed(self, number, carry))[1]

    def cluster(**options):
        return ff.mpi(hosts=["localhost", "10.9.0.2:2"], **options)

    evenly = cluster(on="python", strategy=Collective(records=10))
    hosts = ff.mapreduce(mappers.host, ff.by_key(ff.sum), range(30), on=evenly)
    assert dict(hosts) == {"alpha": 10, "beta": 20}, hosts

    lengths = ff.Job(lambda line: len(line), ff.collect)
    for folder in ("shared", "private"):
        carried.clear()
        for name in NAMES:
            text = ff.lines(f"{folder}/lines.txt")
            assert (lengths(text, on=cluster(strategy=name)) == lengths(text)).all()
        assert any(carried) == (folder == "private")
    for name in ("a", "b"):
        with open(f"private/{name}.line", "w") as file:
            file.write(name)
    assert lengths.run(ff.lines("private/*.line"), on=cluster()).report.shares["rank 0"] == 1
    for job, records in [
        (ff.Job(lambda row: row.x, ff.collect), ff.table("private/rows.parquet")),
        (ff.Job(lambda x: x, ff.collect), np.load("private/numbers.npy", mmap_mode="r")),
    ]:
        assert (job(records, on=cluster(strategy="pipelined")) == job(records)).all()

    def dying(i):
        if i > 50 and os.environ["PMIX_RANK"] == "2":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.001)
        return i

    pids = link_of(cluster()).started.pids
    result = ff.Job(dying, ff.sum).run(range(300), on=cluster(on="python", strategy="pipelined"))
    assert result.value == 44850 and result.report.devices["rank 2"].trouble, result

    elsewhere = ff.mpi(hosts=["10.9.0.2"], on="python")
    assert dict(ff.mapreduce(mappers.host, ff.by_key(ff.sum), range(30), on=elsewhere)) == {"beta": 30}
    print("ranks", *pids, *link_of(elsewhere).started.pids)
"""


@pytest.mark.suite("mpi")
def test_two_hosts_over_tcp(tmp_path):
    for folder in ("shared", "private"):
        (tmp_path / folder).mkdir()
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    done = subprocess.run(
        ["unshare", *as_root, "--net", "--uts", "--mount", "sh", "-c", TWO_HOSTS, "sh", *command(JOBS)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    pids = done.stdout.rpartition("ranks")[2].split()
    assert len(pids) == 5 and soon(lambda: not any(map(is_alive, pids)))
