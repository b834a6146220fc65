"""The label step of Algorithm 1.

Both solvers lower E(x) = -sum_i field[i] x[i] + sum_e weight[e] [x[first[e]] != x[second[e]]] over bool labels.
`field` is how much less label 1 costs than label 0, so this is equation 12 up to a constant.
"""

import numpy as np
from scipy import sparse

from movos.methods.crf.pairwise import Edges


def icm(labels: np.ndarray, field: np.ndarray, edges: Edges, sweeps: int) -> np.ndarray:
    """Iterated conditional modes, from `labels`.

    Neighbours that flip together can raise the energy, so of two that both want to, only the keener one does.
    """
    # With each edge in this order, ties go to the lower index, and no ring of equals can block itself.
    first, second = np.minimum(edges.first, edges.second), np.maximum(edges.first, edges.second)
    for _ in range(sweeps):
        spins = np.where(labels, 1.0, -1.0)
        gain = -spins * (field + _from_neighbours(spins, edges))
        flips = gain > 0
        if not flips.any():
            break
        rivals = flips[first] & flips[second]
        flips[np.where(gain[first[rivals]] < gain[second[rivals]], first[rivals], second[rivals])] = False
        labels = labels ^ flips
    return labels


def graph_cut(field: np.ndarray, edges: Edges) -> np.ndarray:
    """The labels of least energy, to the precision of 30-bit capacities."""
    labels, nodes = field > 0, np.arange(len(field))
    # A node whose field outweighs all its edges has its label whatever the others do. That settles most of a video.
    while (settled := np.abs(field) >= _from_neighbours(np.ones(len(field)), edges)).any():
        labels[nodes[settled]] = field[settled] > 0
        field = (field + _from_neighbours(np.where(field > 0, 1.0, -1.0) * settled, edges))[~settled]
        kept, renumbered = ~(settled[edges.first] | settled[edges.second]), np.cumsum(~settled) - 1
        edges = Edges(renumbered[edges.first[kept]], renumbered[edges.second[kept]], edges.weight[kept])
        nodes = nodes[~settled]
        if settled.mean() < 0.05:
            break
    if len(nodes):
        labels[nodes] = _minimum_cut(field, edges)
    return labels


def _from_neighbours(values: np.ndarray, edges: Edges) -> np.ndarray:
    """For each node, the weighted sum of its neighbours' values."""
    first, second, weight = edges
    count = len(values)
    return np.bincount(first, weight * values[second], count) + np.bincount(second, weight * values[first], count)


def _minimum_cut(field: np.ndarray, edges: Edges) -> np.ndarray:
    count = len(field)
    nodes, source, sink = np.arange(count), count, count + 1
    tails = np.concatenate([edges.first, edges.second, np.where(field > 0, source, nodes)])
    heads = np.concatenate([edges.second, edges.first, np.where(field > 0, nodes, sink)])
    costs = np.concatenate([edges.weight, edges.weight, np.abs(field)])
    graph = sparse.coo_array((costs, (tails.astype(np.int32), heads.astype(np.int32))), (count + 2, count + 2)).tocsr()
    # SciPy's capacities are 32-bit integers, and the whole flow must fit in one too.
    graph.data *= 2**30 / max(np.abs(field).sum(), 2 * graph.data.max(), 1e-12)
    graph = graph.rint().astype(np.int32)
    residual = graph - sparse.csgraph.maximum_flow(graph, source, sink).flow
    labels = np.zeros(count + 2, bool)
    labels[sparse.csgraph.breadth_first_order(residual > 0, source, return_predecessors=False)] = True
    return labels[:count]
