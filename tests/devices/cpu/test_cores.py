import os

import pytest

from fanfold.devices.cpu import cores

V1 = "5:memory:/other\n4:cpu,cpuacct:/docker/abc\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "800 100"}, 3),
        ("0::/a\n", {"a/cpu.max": "1000 100000"}, 1),
        ("0::/\n", {"cpu.max": "nonsense"}, None),
        (
            V1,
            {
                "cpu,cpuacct/docker/abc/cpu.cfs_quota_us": "400",
                "cpu,cpuacct/docker/abc/cpu.cfs_period_us": "100",
            },
            4,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": "150\n", "cpu/cpu.cfs_period_us": "100\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100\n"}, None),
        (None, {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    if membership is not None:
        (tmp_path / "membership").write_text(membership)
    assert cores.cgroup_quota(tmp_path / "membership", tmp_path) == expected


@pytest.mark.parametrize(("quota", "expected"), [(None, 6), (4, 4), (9, 6)])
def test_the_lesser_of_affinity_and_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(cores, "_own_quota", lambda: quota)
    assert cores.usable_cores() == expected
