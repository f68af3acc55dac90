"""Tests the cgroup limits, on files in a temporary directory, and the OpenMP defaults."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from rehear.models import hardware

V1_MEMBERSHIP = "5:cpuset:/\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(hardware, "_get_affinity_size", lambda: 16)
    monkeypatch.setattr(hardware, "os", SimpleNamespace(environ={}, fsdecode=os.fsdecode))

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write_files


@pytest.mark.parametrize(
    ("files", "core_count", "memory_limits"),
    [
        ({}, 16, []),
        ({"membership": "0::/\n", "cpu.max": "max 100000\n", "memory.max": "max\n"}, 16, []),
        ({"membership": "0::/\n", "cpu.max": "250000 100000\n", "memory.max": "4096\n"}, 3, [4096]),
        ({"membership": "0::/\n", "cpu.max": "10000 100000\n"}, 1, []),
        ({"membership": "0::/\n", "cpu.max": "6400000 100000\n"}, 16, []),
        (
            {"membership": "0::/pod/a:b\n", "pod/cpu.max": "200000 100000\n", "pod/a:b/cpu.max": "400000 100000\n"}
            | {"pod/a:b/memory.max": "4096\n", "pod/other/memory.max": "1024\n"},
            2,
            [4096],
        ),
        (
            {"membership": V1_MEMBERSHIP, "cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}
            | {"memory/memory.limit_in_bytes": "8192\n"},
            4,
            [8192],
        ),
        (
            {"membership": V1_MEMBERSHIP, "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}
            | {"memory/docker/a/memory.limit_in_bytes": "4096\n"},
            16,
            [4096],
        ),
    ],
)
def test_limits_follow_the_cgroup_and_its_ancestors(write_cgroups, files, core_count, memory_limits):
    write_cgroups(files)
    assert (hardware.get_thread_count(), hardware.read_memory_limits()) == (core_count, memory_limits)


def test_openmp_defaults_follow_the_quota_and_limit_a_loaded_torch(write_cgroups, monkeypatch):
    write_cgroups({"membership": "0::/\n", "cpu.max": "200000 100000\n"})
    thread_counts, is_team_started = [], threading.Event()
    torch = SimpleNamespace(get_num_threads=lambda: 16, set_num_threads=thread_counts.append)
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(hardware, "_hold_idle_openmp_team", is_team_started.set)
    hardware.configure_openmp()
    assert hardware.os.environ == {"OMP_NUM_THREADS": "2", "GOMP_SPINCOUNT": "1000"}
    assert (thread_counts, is_team_started.wait(60)) == ([2], True)


def test_openmp_defaults_retain_explicit_settings(write_cgroups):
    write_cgroups({"membership": "0::/\n", "cpu.max": "200000 100000\n"})
    hardware.os.environ.update(settings := {"OMP_NUM_THREADS": "8", "OMP_WAIT_POLICY": "active"})
    hardware.configure_openmp()
    assert hardware.os.environ == settings


def test_libgomp_reads_the_spin_count_when_a_submodule_loads_it():
    variables = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    process = subprocess.run(
        [sys.executable, "-c", "import rehear.models.modeling.batching, torch"],
        env=variables | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert "GOMP_SPINCOUNT = '1000'" in process.stderr
