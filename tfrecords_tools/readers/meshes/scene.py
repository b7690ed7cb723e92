"""Places the parts of a glTF or 3MF scene, in which one part may stand many times."""

import graphlib
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from tfrecords_tools.conventions import check_count
from tfrecords_tools.errors import InputError

MAX_PLACEMENTS = 1_000_000
"""How often a scene may place its parts, counted at each level of nesting."""


type Children[Key: Hashable] = Sequence[tuple[Key, np.ndarray]]
"""Each child of a node, with `(k, 4, 4)` matrices that place it k times."""


def place_parts[Key: Hashable](
    root: Key, children_of: Callable[[Key], Children[Key]], size_of: Callable[[Key], int]
) -> list[tuple[Key, np.ndarray]]:
    """Lists each part with its 4 x 4 matrix, once for each place where it stands.

    The limits are checked first, since a small file can describe a vast scene.

    Args:
        root: the node that stands for the whole scene.
        children_of: what a node holds.
        size_of: a node's own vertices or faces, whichever are more. A part is a node that has some.
    """
    graph: dict[Key, Children[Key]] = {}
    waiting = [root]
    while waiting:
        if (node := waiting.pop()) not in graph:
            graph[node] = children_of(node)
            waiting += [child for child, _ in graph[node]]
    sorter = graphlib.TopologicalSorter({n: [c for c, _ in graph[n]] for n in graph})
    try:
        nodes = list(sorter.static_order())
    except graphlib.CycleError:
        raise InputError("has a part that contains itself") from None
    sizes = {node: size_of(node) for node in nodes}
    _check_limits(nodes, graph, sizes)

    parts: dict[Key, list[Key]] = {}
    matrices: dict[Key, np.ndarray] = {}
    for node in nodes:
        parts[node] = [node] if sizes[node] else []
        blocks = [np.eye(4)[None][: len(parts[node])]]
        for child, places in graph[node]:
            parts[node] += parts[child] * len(places)
            blocks.append((places[:, None] @ matrices[child]).reshape(-1, 4, 4))
        matrices[node] = np.concatenate(blocks)
    return list(zip(parts[root], matrices[root], strict=True))


def _check_limits[Key: Hashable](
    nodes: Sequence[Key], graph: Mapping[Key, Children[Key]], sizes: Mapping[Key, int]
) -> None:
    """`nodes` lists children before their parents."""
    totals, counts, placements = dict(sizes), {node: int(sizes[node] > 0) for node in nodes}, 0
    for node in nodes:
        for child, places in graph[node]:
            totals[node] += len(places) * totals[child]
            counts[node] += len(places) * counts[child]
        check_count(totals[node], "vertices or faces")
        check_placements(placements := placements + counts[node])


def check_placements(count: int) -> None:
    """Refuses a count past `MAX_PLACEMENTS`."""
    if count > MAX_PLACEMENTS:
        raise InputError(f"places its parts more often than the limit of {MAX_PLACEMENTS:,} times")
