import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from movos.methods.crf.minimisers import graph_cut, icm
from movos.methods.crf.pairwise import Edges


def energy(labels, field, edges):
    return edges.weight[labels[edges.first] != labels[edges.second]].sum() - field[labels].sum()


@st.composite
def graphs(draw):
    """Small graphs with repeated edges, lone nodes and, half of the time, exact ties."""
    rng = np.random.default_rng(draw(st.integers(0, 10**9)))
    nodes, count = draw(st.integers(2, 9)), draw(st.integers(0, 24))
    first = rng.integers(nodes, size=count)
    second = (first + rng.integers(1, nodes, size=count)) % nodes
    field, weight = rng.normal(0, 2, nodes), rng.exponential(draw(st.sampled_from([0.3, 1, 5])), count)
    if draw(st.booleans()):
        field, weight = field.round(), weight.round()
    return field, Edges(first, second, weight), rng.random(nodes) < 0.5


def test_energy_worked_by_hand():
    edges = Edges(np.array([0, 1]), np.array([1, 2]), np.array([0.5, 2.0]))
    assert energy(np.array([True, False, False]), np.array([3.0, 1.0, -1.0]), edges) == 0.5 - 3


@given(graphs())
def test_cut_equals_the_brute_force_minimum(graph):
    field, edges, _ = graph
    least = min(
        energy(np.array(labels), field, edges) for labels in itertools.product([False, True], repeat=len(field))
    )
    assert energy(graph_cut(field, edges), field, edges) == pytest.approx(least, abs=1e-5)


@given(graphs())
def test_icm_never_raises_the_energy_and_ends_in_a_local_minimum(graph):
    field, edges, labels = graph
    for _ in range(40):
        before, labels = labels, icm(labels, field, edges, sweeps=1)
        assert energy(labels, field, edges) <= energy(before, field, edges) + 1e-12
    for flip in np.eye(len(field), dtype=bool):
        assert energy(labels ^ flip, field, edges) >= energy(labels, field, edges) - 1e-9
