"""Memory limits under cgroups, on files that are laid out as the kernel's are."""

import os

import pytest

import tiops
from tiops._runtime.memory import cgroups
from tiops._runtime.memory.limits import limits_of

MIB = 1 << 20
PHYSICAL = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
NO_V1_LIMIT = 9223372036854771712
V1 = "31 25 0:27 {root} {folder}/memory rw,nosuid shared:13 - cgroup cgroup rw,hugetlb,memory"
V2 = "30 25 0:26 {root} {folder} rw,nosuid - cgroup2 cgroup2 rw,nsdelegate"
OTHERS = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n32 25 0:28 / {folder}/cpu rw - cgroup cgroup rw,cpu,cpuacct"
V1_FILE = "memory.limit_in_bytes"


@pytest.fixture
def contain(tmp_path, monkeypatch):
    def lay_out(groups, mounts, root, files):
        folder = tmp_path / "c group"
        (tmp_path / "cgroup").write_text(groups + "\n")
        text = "\n".join([OTHERS, *mounts]).format(root=root, folder=str(folder).replace(" ", r"\040"))
        (tmp_path / "mountinfo").write_text(text + "\n")
        for name, value in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"{value}\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.delenv("TIOPS_GPU_MEMORY_MB", raising=False)
    limits_of.cache_clear()
    yield lay_out
    limits_of.cache_clear()


CASES = {
    "v2 in a namespace": ("0::/", [V2], "/", {"memory.max": 64 * MIB}),
    "v2 with a tighter parent": ("0::/a/b:c", [V2], "/", {"a/memory.max": 64 * MIB, "a/b:c/memory.max": 99 * MIB}),
    "v2 with a tighter child": ("0::/a/b", [V2], "/", {"a/memory.max": "max", "a/b/memory.max": 64 * MIB}),
    "v2 beside a sibling": ("0::/a/b", [V2], "/", {"a/memory.max": 64 * MIB, "a/c/memory.max": MIB}),
    "v1 in Docker": ("5:cpu:/x\n4:hugetlb,memory:/docker/f0", [V1], "/docker/f0", {f"memory/{V1_FILE}": 64 * MIB}),
    "v1 on the host": (
        "4:memory:/job/step\n0::/user",
        [V1, V2],
        "/",
        {f"memory/{V1_FILE}": NO_V1_LIMIT, f"memory/job/{V1_FILE}": 64 * MIB},
    ),
    "v1 with a hidden parent": (
        "4:memory:/pod/f0",
        [V1],
        "/pod/f0",
        {f"memory/{V1_FILE}": NO_V1_LIMIT, "memory/memory.stat": f"rss 5\nhierarchical_memory_limit {64 * MIB}"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_tightest_limit_holds(contain, name):
    contain(*CASES[name])
    assert limits_of("cpu").memory == 64 * MIB
    with pytest.raises(MemoryError, match="64 MiB"):
        tiops.full((65 * MIB + 1,), 1, "uint8", device="cpu")


@pytest.mark.parametrize(
    "case",
    [
        ("0::/", [V2], "/", {"memory.max": "max"}),
        ("0::/", [V2], "/", {"memory.max": 2 * PHYSICAL}),
        ("4:memory:/", [V1], "/", {f"memory/{V1_FILE}": NO_V1_LIMIT}),
        ("0::/", [V2], "/", {"memory.max": ""}),
        ("nonsense", ["", "1 - cgroup2", V2], "/", {"memory.max": MIB}),
        None,
    ],
)
def test_without_a_limit_the_machine_counts(contain, case):
    if case:
        contain(*case)
    assert limits_of("cpu").memory == PHYSICAL


@pytest.mark.vulkan_only
def test_a_gpu_that_uses_the_hosts_memory_keeps_to_the_limit(contain):
    contain(*CASES["v2 in a namespace"])
    assert limits_of("vulkan").memory == 48 * MIB
