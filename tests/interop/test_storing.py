"""`save` and `load`, with NumPy and safetensors on the other side."""

import errno
import io
import json
import os
import re
import resource
import stat
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import DTYPES, ROOT, assert_same, case

import tiops

FIXTURES = ROOT / "tests" / "fixtures"
LACKS = {".npy": None, ".npz": None, ".safetensors": "complex128"}
SUFFIXES = list(LACKS)
KEYED = SUFFIXES[1:]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_bits(actual, expected):
    """Unlike assert_same, this tells one NaN from another."""
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape, actual.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def noise(dtype):
    """Random bits. A float's first value is a signalling NaN with a payload."""
    array = (
        np.random.default_rng(1).integers(0, 2 if dtype == "bool" else 256, 24 * dtype.itemsize, "uint8").view(dtype)
    )
    if tiops.isdtype(dtype, ("real floating", "complex floating")):
        array[0] = -np.inf
        array.view("uint8")[0] |= 5
    return array.reshape(4, 6)


def with_bfloat16(array):
    return array.view(tiops.bfloat16) if array.dtype == "V2" else array


def read_without_tiops(path):
    if path.endswith(".npy"):
        return with_bfloat16(np.load(path, allow_pickle=False))
    if path.endswith(".safetensors"):
        return safetensors.numpy.load_file(path)["arr_0"]
    with np.load(path, allow_pickle=False) as archive:
        assert list(archive) == ["arr_0"]
        return with_bfloat16(archive["arr_0"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "dtype", [case(dtype, quick=dtype.name in ("bool", "bfloat16", "complex128")) for dtype in DTYPES]
)
def test_a_tensor_comes_back_bit_for_bit(dtype, suffix, device):
    array, path = noise(dtype), f"x{suffix}"
    x = tiops.to_tensor(array)
    if dtype.name == LACKS[suffix]:
        with pytest.raises(TypeError, match=rf"{dtype}.*use \.npz"):
            tiops.save(x, path)
        assert os.listdir() == []
        return
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[0, 0, ...], lambda a: a[:0]):
        tiops.save(view(x), path)
        back = tiops.load(path)
        assert (type(back), back.device) == (tiops.Tensor, device)
        assert_bits(back, view(array))
        assert_bits(read_without_tiops(path), view(array))


@pytest.mark.parametrize("suffix", KEYED)
def test_a_dict_keeps_its_keys_and_their_order(suffix):
    keys = ["z", "file", "allow_pickle", "args", "", "a/b", "../up", "c\\d", "dir/", "é😀", "w.npy", "A", "a", " \n"]
    tiops.save({key: tiops.to_tensor(np.int8([n])) for n, key in enumerate(keys)}, f"x{suffix}")
    back = tiops.load(Path(f"x{suffix}"), device="cpu")
    assert [(key, x.item(), x.device) for key, x in back.items()] == [(key, n, "cpu") for n, key in enumerate(keys)]
    if suffix == ".npz":
        with np.load("x.npz", allow_pickle=False) as archive:
            assert [archive[key].item() for key in keys] == list(range(len(keys)))
    for small in ({}, {"arr_0": np.float64(0.1)}):
        tiops.save(small, f"x{suffix}")
        assert {key: x.item() for key, x in tiops.load(f"x{suffix}").items()} == small


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_loaded_is_writable_untracked_and_apart_from_the_file(suffix):
    path = f"X{suffix.upper()}"
    tiops.save(tiops.broadcast_to(tiops.to_tensor([1.0, 2.0], requires_grad=True), (2, 2)), path)
    x = tiops.load(path)
    x += 1
    assert (x.tolist(), x.requires_grad, tiops.load(path).tolist()) == ([[2, 3]] * 2, False, [[1, 2]] * 2)


def test_an_array_of_many_chunks():
    array = np.arange(2_500_000, dtype="int32")
    tiops.save(array, "x.npz")
    assert_same(tiops.load("x.npz"), array)


ONE = np.ones(1, "float32")


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("obj", "path", "error", "message"),
    [
        ("x.npy", ONE, TypeError, "unlike in NumPy"),
        (Path("x.npz"), {"a": ONE}, TypeError, "unlike in NumPy"),
        (ONE, io.BytesIO(), TypeError, "string or a Path"),
        (ONE, "x.pt", ValueError, r"\.npy, \.npz, \.safetensors"),
        ({"a": ONE}, "x.npy", ValueError, r"not a dict; use \.npz"),
        ([ONE], "x.npy", ValueError, "not a list"),
        (0.1, "x.npz", TypeError, "is a float"),
        ({"a": [{ONE.size}]}, "x.npz", TypeError, r"obj\['a'\]\[0\] is a set"),
        ({"a": tiops.random.Generator(0)}, "x.npz", TypeError, "save its get_state"),
        ({"a": sys.version_info}, "x.npz", TypeError, "make a dict of it"),
        ({"a": [np.ones(1, complex)]}, "x.safetensors", TypeError, "'a.0' is complex128"),
        ({"a": np.array([None])}, "x.npz", TypeError, "Python objects"),
        (np.ma.masked_array([1], [True]), "x.npy", TypeError, "mask"),
        ({1.5: ONE}, "x.npz", TypeError, "must be strings"),
        ({"__tiops__": ONE}, "x.npz", ValueError, "metadata"),
        ({"__tiops__.npy": ONE}, "x.npz", ValueError, "NumPy would take"),
        ({"a": ONE, "a.npy": ONE}, "x.npz", ValueError, "NumPy would take for 'a'"),
        ({"a\0b": ONE}, "x.npz", ValueError, "NUL"),
        ({"é" * 40_000: ONE}, "x.npz", ValueError, "too long"),
        ({"\ud800": ONE}, "x.safetensors", ValueError, "Unicode"),
        ({"__metadata__": ONE}, "x.safetensors", ValueError, "metadata"),
        (ONE, "missing/x.npy", FileNotFoundError, "missing/x.npy"),
    ],
)
def test_what_cannot_be_saved(obj, path, error, message):
    with pytest.raises(error, match=message):
        tiops.save(obj, path)
    assert os.listdir() == []


def test_safetensors_files_need_no_library(monkeypatch):
    for name in ("safetensors", "safetensors.numpy"):
        monkeypatch.setitem(sys.modules, name, None)
    tiops.save(ONE, "x.safetensors")
    assert_bits(tiops.load("x.safetensors"), ONE)


# Atomic saving


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(suffix, monkeypatch):
    path = f"x{suffix}"
    tiops.save(ONE, path)
    old, limits = Path(path).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))  # as a full disk does, this fails a write midway
    try:
        with pytest.raises(OSError, match=path) as caught:
            tiops.save(np.zeros(10_000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    with pytest.raises(tiops.TraceError):
        tiops.jit(lambda x: tiops.save(x, path))(tiops.to_tensor(ONE))

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiops.save(ONE + 1, path)
    assert (os.listdir(), Path(path).read_bytes()) == ([path], old)


@pytest.mark.cpu_only
def test_permissions_and_links(monkeypatch):
    umask = os.umask(0o027)
    try:
        tiops.save(ONE, "x.npy")
    finally:
        os.umask(umask)
    assert stat.S_IMODE(os.stat("x.npy").st_mode) == 0o640
    os.chmod("x.npy", 0o664)
    os.mkdir("folder.npy")
    os.symlink("../x.npy", "folder.npy/link.npy")
    tiops.save(ONE + 1, "folder.npy/link.npy")
    assert (os.path.islink("folder.npy/link.npy"), np.load("x.npy").item()) == (True, 2)
    assert stat.S_IMODE(os.stat("x.npy").st_mode) == 0o664
    with pytest.raises(IsADirectoryError, match=r"folder\.npy"):
        tiops.save(ONE, "folder.npy")
    tiops.save(ONE, "n" * 251 + ".npy")  # the longest name there is
    os.chmod("x.npy", 0o444)
    if os.access("x.npy", os.W_OK):  # root may write anything
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(PermissionError, match=r"x\.npy"):
        tiops.save(ONE, "x.npy")
    assert (len(os.listdir()), np.load("x.npy").item()) == (3, 2)


# Files from elsewhere


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_numpys_own_files(dtype):
    array = noise(np.dtype(dtype))
    swapped = array.byteswap().view(array.dtype.newbyteorder(">"))
    kinds = {"big": swapped, "fortran": np.asfortranarray(array), "both": np.asfortranarray(swapped)}
    for version, stored in enumerate(kinds.values(), 1):
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
        assert_bits(tiops.load("x.npy"), array)
    for write in (np.savez, np.savez_compressed):
        write("x.npz", array, **kinds)
        back = tiops.load("x.npz")
        assert list(back) == [*kinds, "arr_0"]
        for x in back.values():
            assert_bits(x, array)


def test_any_byte_but_zero_is_true():
    np.save("x.npy", np.uint8([0, 1, 2, 255]).view(bool))
    tiops.save(np.load("x.npy"), "x.safetensors")
    for path in os.listdir():
        assert tiops.load(path).numpy().tobytes() == b"\0\1\1\1"


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_that_numpy_has_edited(version):
    with np.load(FIXTURES / f"v{version}-dict.npz") as archive:
        kept = {key: archive[key] for key in ("bfloat16", "__tiops__") if key in archive}
    np.savez("y.npz", **kept, uint16=ONE, new=ONE)
    found = {key: x.dtype.name for key, x in tiops.load("y.npz").items()}
    assert found == {"bfloat16": "bfloat16", "uint16": "float32", "new": "float32"}


def test_numpys_bfloat16():
    array = noise(tiops.bfloat16)
    np.save("x.npy", array), np.savez_compressed("x.npz", a=array.T)
    assert_bits(tiops.load("x.npy"), array)
    assert_bits(tiops.load("x.npz")["a"], array.T)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes().replace(b"<V2", b">V2"))
    assert_bits(tiops.load("x.npy"), array.view("uint16").byteswap().view(array.dtype))


@pytest.mark.parametrize("size", [0, 3, 10_000])
def test_the_first_of_several_arrays_in_an_npy(size):
    with open("x.npy", "wb") as file:
        np.save(file, np.arange(size)), np.save(file, ONE)
    assert_bits(tiops.load("x.npy"), np.load("x.npy"))


def test_the_contents_choose_between_npy_and_npz():
    with open("x.npy", "wb") as archive, open("x.npz", "wb") as lone:
        np.savez(archive, a=ONE), np.save(lone, ONE)
    assert_bits(tiops.load("x.npy")["a"], ONE)
    assert_bits(tiops.load("x.npz"), ONE)


def test_a_folder_that_a_zip_tool_packed():
    os.mkdir("layer"), np.save("layer/w.npy", ONE)
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.comment = b"tiops made these"
        archive.write("layer"), archive.write("layer/w.npy")
    assert {key: x.tolist() for key, x in tiops.load("x.npz").items()} == {"layer/w": [1]}


def test_files_that_mlx_saved():
    lacked = ("complex128", "é/empty")
    expected = {key: array for key, array in stored_values().items() if key not in lacked}
    for name in ("mlx.npz", "mlx-compressed.npz", "mlx.safetensors"):
        found = tiops.load(FIXTURES / name)
        assert set(found) == set(expected) - ({"float64"} if name.endswith("safetensors") else set())
        for key, x in found.items():
            assert_bits(x, expected[key])
    assert_bits(tiops.load(FIXTURES / "mlx-transposed.npy"), expected["bfloat16"].T)


@pytest.mark.cpu_only
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_mlx_opens_the_arrays_and_no_others(suffix):
    mx = pytest.importorskip("mlx.core")  # it has no build for some systems
    lacked = ("complex128", "float64") if suffix == ".safetensors" else ("complex128",)
    arrays = {key: array for key, array in stored_values().items() if key not in lacked}
    tiops.save(arrays["bfloat16"] if suffix == ".npy" else arrays, f"x{suffix}")
    found = {"bfloat16": mx.load("x.npy")} if suffix == ".npy" else mx.load(f"x{suffix}")
    assert suffix == ".npy" or set(found) == set(arrays)
    for key, array in found.items():
        assert_bits(tiops.asarray(array), arrays[key])


@pytest.mark.cpu_only
def test_pytorchs_safetensors_both_ways():
    import safetensors.torch
    import torch

    arrays = {key: array for key, array in stored_values().items() if key != "complex128"}
    tiops.save(arrays, "x.safetensors")
    theirs = safetensors.torch.load_file("x.safetensors")
    assert (set(theirs), theirs["bfloat16"].dtype) == (set(arrays), torch.bfloat16)
    safetensors.torch.save_file(theirs, "y.safetensors", {"format": "pt"})
    tiops.save(theirs, "y.npz")
    for found in tiops.load("y.safetensors"), tiops.load("y.npz"):
        for key, array in arrays.items():
            assert_bits(found[key], array)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.cpu_only
@pytest.mark.parametrize("array", [np.array([Trap()]), np.array(["a"]), np.zeros(1, "M8[s]"), np.zeros(1, "i4,f4")])
def test_other_dtypes_are_refused_and_nothing_is_unpickled(array):
    np.save("x.npy", array)
    np.savez("x.npz", good=ONE, bad=array)
    with pytest.raises(ValueError, match=r"'x\.npy': the array has the dtype"):
        tiops.load("x.npy")
    with pytest.raises(ValueError, match=r"'x\.npz': 'bad' has the dtype"):
        tiops.load("x.npz")
    array.dump("pickle.npy")
    with pytest.raises(ValueError, match=r"not a \.npy file"):
        tiops.load("pickle.npy")
    assert not os.path.exists("unpickled")


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 4}', "version 4.*upgrade tiops"),
        ('{"version": 1, "lone": false, "dtypes": {"a": "float8"}}', "'a' has the dtype float8"),
        ('{"version": 1}', "corrupt"),
        ('{"version": 3, "outline": {"list": []}}', "no place for 'a'"),
        ('{"version": 3, "outline": {"tensor": "b"}}', "corrupt.*'b'"),
        ("{", "corrupt"),
    ],
)
def test_metadata_that_is_newer_or_wrong(text, message):
    np.savez("x.npz", __tiops__=text, a=ONE)
    safetensors.numpy.save_file({"a": ONE}, "x.safetensors", {"__tiops__": text})
    for suffix in KEYED:
        with pytest.raises(ValueError, match=rf"x\{suffix}.*{message}"):
            tiops.load(f"x{suffix}")
    np.savez("x.npz", a=ONE)
    with zipfile.ZipFile("x.npz", "a") as archive:
        archive.comment = f"tiops {text}".encode()
    with pytest.raises(ValueError, match=message):
        tiops.load("x.npz")


# Damage


@pytest.mark.cpu_only
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_truncation_is_an_error(suffix):
    path = Path(f"x{suffix}")
    tiops.save(np.arange(5.0), path)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ValueError, match=re.escape(f"load: 'x{suffix}' is truncated")):
            tiops.load(path)
    with pytest.raises(FileNotFoundError, match=f"y{suffix}"):
        tiops.load(f"y{suffix}")


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("compressed", [False, True])
def test_no_damaged_byte_of_an_npz_changes_what_is_loaded(compressed):
    arrays, path = {"a": np.arange(3, dtype="int8"), "b": np.ones(2, "float16" if compressed else "bfloat16")}, "x.npz"
    np.savez_compressed(path, **arrays) if compressed else tiops.save(arrays, path)
    good, messages = Path(path).read_bytes(), []
    for place in range(len(good)):
        for flip in (0x01, 0x80):
            Path(path).write_bytes(good[:place] + bytes([good[place] ^ flip]) + good[place + 1 :])
            try:
                back = tiops.load(path)
            except ValueError as error:
                messages.append(str(error))
                continue
            assert list(back) == list(arrays), place
            for key, array in arrays.items():
                assert_bits(back[key], array)
    assert len(messages) > len(good)
    assert all("'x.npz'" in message for message in messages)


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(2**40,), (2**62, 4), (10**30, 0), (-1,), (-1, -2), (3,)])
def test_a_header_that_claims_another_size(shape):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        file.write(bytes(8))
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("x.npy")
    header = json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, 8]}}).encode()
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    Path("y.safetensors").write_bytes((2**60).to_bytes(8, "little") + header)
    Path("y.npy").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\xff{}")
    for path in os.listdir():
        with pytest.raises(ValueError, match=f"'{path}' is truncated, corrupt"):
            tiops.load(path)


# Stored files


def stored_values():
    values = {"bool": np.array([[True, False, True]])}
    for bits in (8, 16, 32, 64):
        values[f"int{bits}"] = np.array([-(2 ** (bits - 1)), -1, 2 ** (bits - 1) - 1], f"int{bits}")
        values[f"uint{bits}"] = np.array([0, 1, 2**bits - 1], f"uint{bits}")
    for name in ("float16", "bfloat16", "float32", "float64"):
        values[name] = np.array([[1.5, -0.0], [-np.inf, 0.1]], name)
    for name in ("complex64", "complex128"):
        values[name] = np.array([1 - 2j, 0.1j], name)
    return {**values, "0-d": np.array(7, "int32"), "é/empty": np.zeros((0, 3), "float32")}


@pytest.mark.parametrize(("version", "suffix"), [(1, ".npz"), (1, ".safetensors"), (2, ".npz")])
def test_stored_dicts_open(version, suffix):
    expected = {key: array for key, array in stored_values().items() if array.dtype.name != LACKS[suffix]}
    found = tiops.load(FIXTURES / f"v{version}-dict{suffix}")
    assert list(found) == list(expected)
    for key, array in expected.items():
        assert_bits(found[key], array)


@pytest.mark.parametrize("name", ["v1-lone.npy", "v1-lone.npz", "v1-lone.safetensors", "v2-lone.npy", "v2-lone.npz"])
def test_stored_tensors_open(name):
    found = tiops.load(FIXTURES / name)
    assert type(found) is tiops.Tensor
    assert_bits(found, np.array([[1, 2, 3], [-4, 0.5, 6]], "float64" if name == "v1-lone.npy" else "bfloat16"))
