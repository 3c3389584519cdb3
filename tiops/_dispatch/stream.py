"""The state behind random numbers, and its stored form."""

import operator
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tiops._dispatch import interpreters
from tiops._errors import TraceError
from tiops._runtime.process import locks
from tiops._tensor.tensor import Tensor

S = TypeVar("S", bound="Stream")

BLOCKS_A_CALL = 3  # of four words each: what PaddlePaddle's CUDA kernels reserve
_MOST_CALLS = 2**62  # so that the block offset fits 64 bits
_FORMAT = {"algorithm": "philox4x32-10", "version": 1}


def natural(op: str, number: Any) -> int:
    try:
        value = operator.index(number)
    except TypeError:
        raise TypeError(f"{op}: needs an integer, got {number!r}") from None
    if not 0 <= value < 2**64:
        raise ValueError(f"{op}: {value} is outside [0, 2**64)")
    return value


def _parsed(state: Mapping[str, Any]) -> tuple[int, int, int]:
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state: needs a dict from get_state, got a {type(state).__name__}")
    if (found := {name: state.get(name) for name in _FORMAT}) != _FORMAT:
        raise ValueError(f"set_state: this release reads states with {_FORMAT}, got {found}")
    key, calls, spawned = (state.get(name) for name in ("key", "calls", "spawned"))
    if not (isinstance(key, str) and re.fullmatch("[0-9a-f]{16}", key)):
        raise ValueError(f"set_state: the state's key must be 16 hexadecimal digits, got {key!r}")
    if not (type(calls) is int and type(spawned) is int and 0 <= calls < _MOST_CALLS and spawned >= 0):
        raise ValueError(f"set_state: the state's calls and spawned must be counts, got {calls!r} and {spawned!r}")
    return int(key, 16), calls, spawned


class Stream:
    """A Philox key, how many draws have been made with it, and how many streams have been spawned from it.

    Every change goes through `interpreters.perform`, so a jitted function makes it at each call, as an eager one does.
    """

    def __init__(self, seed: int | None = None) -> None:
        key = None if seed is None else natural(type(self).__name__, seed)
        self._key = self._calls = self._spawned = 0
        interpreters.perform(partial(self._reset, key))

    def seed(self, n: int) -> None:
        """Restart from an integer in [0, 2**64)."""
        interpreters.perform(partial(self._reset, natural("seed", n)))

    def get_state(self) -> dict[str, Any]:
        """Return the state, as a dict of strings and small integers that later releases will read."""
        if interpreters.evaluator().is_cached:
            raise TraceError("get_state: the state changes with each call of a jitted function; read it outside")
        with locks.brief:  # the key is text, since many readers of JSON round a 64-bit number
            return {**_FORMAT, "key": f"{self._key:016x}", "calls": self._calls, "spawned": self._spawned}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from where `get_state` was called."""
        interpreters.perform(partial(self._reset, *_parsed(state)))

    def spawn(self: S, count: int) -> list[S]:
        """Return new generators, independent of this one and of all that it has spawned, such as one for each worker.

        They follow from the seed and from how many were spawned before. This one's own draws are not affected.
        """
        children = [type(self)(0) for _ in range(natural("spawn", count))]
        interpreters.perform(partial(self._key_children, children))
        return children

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (0,), self.get_state()

    __setstate__ = set_state

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with seed {self._key}, after {self._calls} draws>"

    def _reset(self, key: int | None, calls: int = 0, spawned: int = 0) -> None:
        with locks.brief:
            self._key, self._calls, self._spawned = secrets.randbits(64) if key is None else key, calls, spawned
            self._seeded = key is not None

    def _key_children(self, children: Sequence["Stream"]) -> None:
        with locks.brief:
            key, first = self._key, self._spawned
            self._spawned += len(children)
        for number, child in enumerate(children, first):
            child._reset(int(np.random.SeedSequence(key, spawn_key=[number]).generate_state(1, np.uint64)[0]))

    def _advance(self, count: int = 1) -> tuple[int, int]:
        """Return the key and the block offset for the first of some draws."""
        with locks.brief:
            self._calls += count
            return self._key, (self._calls - count) * BLOCKS_A_CALL


def _key_of(seed: Any) -> int:
    """Hash a seed as NumPy does, or take a key from another generator."""
    if isinstance(seed, np.random.Generator | np.random.RandomState | np.random.BitGenerator):
        return int.from_bytes(np.random.default_rng(seed).bytes(8), "little")
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return int(sequence.generate_state(1, np.uint64)[0])


def _on_host(seed: Any) -> Any:
    if isinstance(seed, list | tuple):
        return [*map(_on_host, seed)]
    return seed.tolist() if isinstance(seed, Tensor) else seed


class BitGenerator(Stream):
    """The stream of a generator from `default_rng`. It takes the same seeds."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__()
        if isinstance(seed, Stream):
            interpreters.perform(partial(seed._key_children, [self]))
        elif seed is not None:
            entropy = _on_host(seed)
            interpreters.perform(lambda: self._reset(_key_of(entropy)))

    @property
    def state(self) -> dict[str, Any]:
        """What `get_state` gives and `set_state` takes."""
        return self.get_state()

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self.set_state(state)


default = Stream()


def _part_from_parent() -> None:
    """Without a seed, forked workers would all go on with the key that their parent took."""
    if not default._seeded:
        default._reset(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)


def stream_of(op: str, generator: object) -> Stream:
    if not isinstance(generator, Stream | None):
        raise TypeError(f"{op}: generator must be a tiops.random.Generator, got a {type(generator).__module__} object")
    return default if generator is None else generator
