"""Dataclasses as trees."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest

import tiops
from tiops import _trees

pytestmark = pytest.mark.cpu_only


@dataclass(frozen=True, slots=True)
class Layer:
    w: Any
    b: Any
    name: str = field(default="layer", metadata={"static": True})


@dataclass
class Model:
    layers: list[Layer]

    def __post_init__(self):
        assert self.layers

    def __call__(self, x):
        for layer in self.layers:
            x = x * layer.w + layer.b
        return x.sum()


def test_a_gradient_has_its_arguments_classes():
    found = tiops.grad(Model.__call__)(Model([Layer(tiops.ones(2), 0.5, "first")]), tiops.asarray([2.0, 3.0]))
    (layer,) = found.layers
    assert (type(found), layer.w.tolist(), layer.b.item(), layer.name) == (Model, [2, 3], 2, "first")


def test_jit_traces_again_only_for_another_static_field():
    names = []

    @tiops.jit
    def step(layer):
        names.append(layer.name)
        return Layer(layer.w + layer.b, layer.b, layer.name)

    assert step(step(Layer(tiops.ones(2), 2.0))).w.tolist() == [5, 5]
    assert step(Layer(tiops.ones(2), 3.0, "other")).name == "other"
    assert names == ["layer", "other"]


def test_a_hashable_one_without_tensors_is_static():
    choose = tiops.jit(lambda options, x: x if options.w > 0 else -x)
    assert [choose(Layer(w, np.float32(0)), tiops.ones(())).item() for w in (1.0, -1.0)] == [1, -1]


def test_in_axes_may_be_a_dataclass():
    layers = Layer(tiops.asarray([1.0, 2.0]), tiops.ones(3))
    found = tiops.vmap(lambda layer: Layer(layer.w * layer.b, None), (Layer(0, None),), Layer(1, None))(layers)
    assert found.w.tolist() == [[1, 2]] * 3


def test_numpy_arrays_count_in_one_that_cannot_be_static():
    @dataclass
    class Batch:
        x: np.ndarray

    assert tiops.vmap(lambda batch: batch.x.sum())(Batch(np.ones((2, 3), np.float32))).tolist() == [3, 3]


def test_other_attributes_and_cycles():
    @dataclass(eq=False)
    class Node:
        value: Any
        parent: Any = None

    node = Node(tiops.ones(()))
    node.parent, node.doubled = node, node.value * 2
    leaves, structure = _trees.flatten(node)
    copy = _trees.unflatten(structure, leaves)
    assert (copy.parent, copy.doubled.item()) == (node, 2)
