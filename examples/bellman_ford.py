"""Bellman-Ford: shortest paths from one node, by relaxing every edge until nothing changes."""

import heapq
import math

import numpy as np

import fanfold as ff


def relax(source, target, length, *, distances):
    if source in distances:
        yield source, distances[source]
        yield target, distances[source] + length
    if target in distances:
        yield target, distances[target]


step = ff.Job(relax, ff.by_key(ff.min))


def shortest_paths(sources, targets, lengths, start):
    distances = {start: 0.0}
    for _ in range(len(sources) + 1):
        shorter = step(sources, targets, lengths, params={"distances": distances})
        if shorter == distances:
            return shorter
        distances = shorter
    raise ValueError("the graph has a cycle of negative length")


def dijkstra(sources, targets, lengths, start):
    edges, distances, queue = {}, {}, [(0.0, start)]
    for source, target, length in zip(sources.tolist(), targets.tolist(), lengths.tolist(), strict=True):
        edges.setdefault(source, []).append((target, length))
    while queue:
        distance, node = heapq.heappop(queue)
        if distance < distances.get(node, math.inf):
            distances[node] = distance
            for target, length in edges.get(node, ()):
                heapq.heappush(queue, (distance + length, target))
    return distances


def main(nodes=5_000):
    rng = np.random.default_rng(1)
    sources, targets = rng.integers(0, nodes, (2, 6 * nodes))
    lengths = rng.random(len(sources))
    start = int(sources[0])
    distances = shortest_paths(sources, targets, lengths, start)
    print(f"{len(distances):,} nodes are within {max(distances.values()):.3f} of node {start}")
    assert distances == dijkstra(sources, targets, lengths, start)


if __name__ == "__main__":
    main()
