"""node2vec: a vector for each node, such that nodes that walks visit together lie close."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from evenhand.arrays import Floats, Ints
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.executor import threads
from evenhand.io.frames import Frame, Source, to_kind
from evenhand.io.links import read_links
from evenhand.io.roles import Roles
from evenhand.kernels.graph.adjacency import Adjacency
from evenhand.kernels.graph.skipgram import BLOCKS, sorted_pairs, train_cell
from evenhand.kernels.graph.walks import walk
from evenhand.kernels.memory import LANES, aligned_zeros, width_token
from evenhand.progress import track
from evenhand.settings import Settings

STEPS_PER_ROUND = 400_000  # of the walks; only this many are in memory at once
LEAST_ROUNDS = 24  # so that the learning rate falls smoothly on a small graph too
PARTS = 4  # of a round's walks, made side by side
NOISE_PER_NODE = 8  # entries in the table of negatives; more would follow the visits more finely
SMOOTHING = 3  # rounds of averaging with friends, which leave more of the circle and less of the walks' noise


class Node2Vec(Settings):
    dimensions: int = Field(default=64, ge=1, le=512, description="The length of a vector.")
    walks: int = Field(default=10, ge=1, le=1000, description="Walks from each node.")
    length: int = Field(default=40, ge=2, le=1000, description="Nodes in a walk.")
    window: int = Field(default=5, ge=1, le=100, description="How far apart two nodes of a pair may be.")
    p: float = Field(default=1.0, ge=0.01, le=100, description="Above 1, walks seldom turn back.")
    q: float = Field(
        default=1.0, ge=0.01, le=100, description="Above 1, walks stay near; below 1, they roam."
    )
    directed: bool = Field(default=False, description="Follow links only from user to friend.")
    learning_rate: float = Field(default=0.025, gt=0, le=0.5, description="It falls to 0 over the walks.")
    seed: int = Field(default=0, ge=0, lt=2**32)

    def embed(self, graph: Graph, count: int) -> Floats:
        """A row for each of `count` nodes; zeros for one with no links."""
        links, rng = Adjacency.of(graph, count, directed=self.directed), np.random.default_rng(self.seed)
        visits = links.degrees + np.bincount(links.neighbours, minlength=count)
        nodes, contexts = (aligned_zeros((count, -(-self.dimensions // LANES) * LANES)) for _ in range(2))
        start = (rng.random((count, self.dimensions), np.float32) - 0.5) * (2 / self.dimensions)
        nodes[:, : self.dimensions] = start * (visits > 0)[:, None]
        origins = np.concatenate([rng.permutation(np.flatnonzero(links.degrees)) for _ in range(self.walks)])
        rounds = np.array_split(
            origins.astype(np.int32), max(LEAST_ROUNDS, len(origins) * self.length // STEPS_PER_ROUND)
        )
        noise, pool, width = _noise(visits), threads(), width_token(nodes.shape[1])

        def pairs_of(task: tuple[Ints, int]) -> tuple[Ints, Ints]:
            walks = walk(
                links.starts,
                links.neighbours,
                links.cumulative,
                task[0],
                self.length,
                self.p,
                self.q,
                task[1],
            )
            return sorted_pairs(walks, self.window, task[1] + 1)

        def train(lane: Ints, shift: int, parts: list[tuple[Ints, Ints]], rate: float, seeds: Ints) -> None:
            for block in lane:
                other = (block + shift) % BLOCKS
                cell = block * BLOCKS + other
                mine = np.concatenate([pairs[starts[cell] : starts[cell + 1]] for pairs, starts in parts])
                train_cell(nodes, contexts, mine, noise[other], rate, seeds[cell], width)

        lanes = np.array_split(np.arange(BLOCKS), min(pool.count if len(origins) > 50_000 else 1, BLOCKS))
        for done, some in enumerate(track(rounds, "Embedding the graph")):
            seeds = rng.integers(2**62, size=BLOCKS * BLOCKS + PARTS)
            parts = pool.map(pairs_of, list(zip(np.array_split(some, PARTS), seeds[-PARTS:], strict=True)))
            for shift in rng.permutation(BLOCKS):
                pool.map(
                    train, lanes, shift, parts, self.learning_rate * (1 - (done + 0.5) / len(rounds)), seeds
                )
        return nodes[:, : self.dimensions]


def _noise(visits: Ints) -> list[Ints]:
    """For each block, its nodes in proportion to their visits to the power 3/4."""
    weight = visits**0.75
    repeats = np.ceil(weight * NOISE_PER_NODE * np.count_nonzero(visits) / (weight.sum() or 1)).astype(
        np.int64
    )
    return [
        np.arange(block, len(visits), BLOCKS, dtype=np.int32).repeat(repeats[block::BLOCKS])
        for block in range(BLOCKS)
    ]


def node2vec(links: Source, **settings: Any) -> Frame:
    """The columns user and vector, from a table of user, friend and perhaps weight. See `Node2Vec` for the settings."""
    method, table = Node2Vec(**settings), read_links(links, Roles())
    users = Vocabulary.of([table.source, table.target])
    vectors = method.embed(table.graph(users), len(users))
    return to_kind(pl.DataFrame({"user": users.ids, "vector": np.ascontiguousarray(vectors)}), table.kind)


def social_features(graph: Graph, count: int, method: Node2Vec) -> Floats:
    """The embedding as features: smoothed, centred, and of length 1 on average. A user with no friends gets zeros."""
    vectors, links = method.embed(graph, count), Adjacency.of(graph, count)
    for _ in range(SMOOTHING):
        vectors = (vectors + links.mean_of_friends(vectors)) / 2
    linked = np.abs(vectors).sum(axis=1) > 0
    if linked.any():
        vectors = (vectors - vectors[linked].mean(axis=0)) * linked[:, None]
        vectors /= np.sqrt((vectors[linked] ** 2).sum(axis=1).mean()) or 1
    return vectors
