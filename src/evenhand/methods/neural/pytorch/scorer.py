"""Scores from a trained click model."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError
from evenhand.kernels.solver.grid import USERS, Side
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.methods.neural.fields import OWNERS, SLOT_FIELD, Layout
from evenhand.methods.neural.pytorch.embedding import Embedding
from evenhand.methods.neural.pytorch.networks import NETWORKS, Single
from evenhand.methods.pytorch.runtime import nn, threads_for, torch
from evenhand.scoring.batch import PAIRS_AT_ONCE, BatchScorer, Queries
from evenhand.scoring.capabilities import HasHabits
from evenhand.scoring.link import Link
from evenhand.scoring.registry import own_code
from evenhand.scoring.saving import restored_fields, saved_fields
from evenhand.scoring.scorer import State

SCORED_AT_ONCE = 8192  # so that the layers stay in the cache
# Means over so many are within a tenth of the logits' own spread, and cost little.
REFERENCE_ITEMS = 128
REFERENCE_USERS = 1000
MODULES = ("embedding", "network")  # the fields that PyTorch saves


@dataclass(eq=False)
class ClickScorer(BatchScorer):
    """σ(served logit). If centred, less the user's mean over the reference items, plus one level for all."""

    kind: ClassVar[str] = "clicks"

    layout: Layout
    embedding: Embedding
    network: Single
    base: FactorScorer | None
    details: dict[str, Any] = field(default_factory=dict)
    reference: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    level: float = 0.0
    fixed_means: Floats | None = None  # each user's, from before a reference item was dropped. NaN if unknown

    def __post_init__(self) -> None:
        self.embedding.set_base(self.base.vectors if self.base else None)
        self.uses_context = any(
            one.field and one.field.name != SLOT_FIELD for one in self.layout.of_owner("context")
        )
        self._means: Floats = np.full(len(self.embedding.user_index), np.nan)
        if self.fixed_means is not None:
            self._means[:] = self.fixed_means

    def centre(self, users: Ints, items: Ints, rng: np.random.Generator) -> None:
        """From now on, score as for a user of average habit among these."""
        self.reference = np.sort(rng.permutation(items)[:REFERENCE_ITEMS]).astype(np.int32)
        self.level = float(self._keenness(rng.permutation(users)[:REFERENCE_USERS]).mean())

    def offsets(self, users: Ints) -> Floats:
        """What centring adds to each user's logits. A user's mean is worked out when first needed."""
        if not len(self.reference):
            return np.zeros(len(users))
        new = np.unique(users[np.isnan(self._means[users])])
        for some in (
            np.array_split(new, 1 + len(new) * len(self.reference) // PAIRS_AT_ONCE) if len(new) else ()
        ):
            self._means[some] = self._against(some, self.reference, None).mean(axis=1)
        return self.level - self._means[users]

    def raw(self, queries: Queries, items: Ints) -> Floats:
        return self._logits(queries.users, items, queries.context) + self.offsets(queries.users)

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return Link.sigmoid()(self.raw(queries, items))

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        if queries.context is not None and len(queries.context) > 1:
            return super().score_table(queries, items)
        items = np.arange(queries.item_count, dtype=np.int32) if items is None else items
        logits = self._against(queries.users, items, queries.context)
        return Link.sigmoid()(logits + self.offsets(queries.users)[:, None])

    @property
    def knows_slots(self) -> bool:
        names = [placed.field.name for placed in self.layout.of_owner("context") if placed.field]
        return super().knows_slots or SLOT_FIELD in names

    def expect(self, queries: Queries, items: Ints, slots: Ints | None = None) -> Floats:
        users, context = queries.users, queries.context
        if slots is not None:
            context = pl.DataFrame([*(() if context is None else context), pl.Series(SLOT_FIELD, slots)])
        logits = self._logits(users, items, context) + self._logits(users, items, context, "habit")
        return Link.sigmoid()(logits) * self.examination(slots)

    def offers(self, capability: type) -> bool:
        if capability is HasHabits:
            return len(self.reference) > 0 or self.network.spec["network"] == "disentangled"
        return super().offers(capability)

    def habits(self, users: Ints) -> Floats:
        if len(self.reference):
            return self._keenness(users) - self.level
        habit = self._logits(users, users * 0, None, "habit")
        return habit - habit.mean()

    def write_onnx(self, path: Path) -> dict[str, Any]:
        from evenhand.methods.neural.pytorch.serving import ClickGraph
        from evenhand.methods.pytorch.onnx import write_graph

        offsets, no_context = (
            self.offsets(np.arange(len(self.embedding.user_index))),
            self.context_slots(None),
        )
        graph = ClickGraph(self.embedding, self.network, offsets, no_context)
        write_graph(graph, path, no_context if self.uses_context else ())
        fields = [placed.model_dump(mode="json") for placed in self.layout.of_owner("context")]
        return {"context": fields} if self.uses_context else {}

    def item_vectors(self) -> Floats:
        index, weight = self.embedding.item_index[:-1], self.embedding.item_weight[:-1]
        vectors = nn.functional.embedding_bag(
            index, self.embedding.vectors, per_sample_weights=weight, mode="sum"
        )
        learned = (vectors - vectors.mean(0)).numpy()
        return learned if self.base is None else np.hstack([self.base.item_vectors(), learned])

    @property
    def drops_ids(self) -> bool:
        return True

    @property
    def reads_histories(self) -> bool:
        return False

    @property
    def ignores_history(self) -> bool:
        return True

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> ClickScorer:
        reference = self.reference
        means = self.fixed_means
        if side == USERS and means is not None:
            means = np.append(np.where(old >= 0, means[old], np.nan), means[-1])
        if side != USERS:
            reference = np.flatnonzero(np.isin(old, self.reference)).astype(np.int32)
            if len(reference) < len(self.reference):
                means = self.level - self.offsets(np.arange(len(self._means)))
        return replace(
            self,
            embedding=self._reindexed_embedding(side, old, features),
            base=self.base and self.base.reindexed(side, old, features),
            reference=reference,
            fixed_means=means,
        )

    def _reindexed_embedding(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Embedding:
        owner = OWNERS[side]
        new = np.flatnonzero(old < 0)
        encoded = self.layout.encode(owner, None if features is None else features[new], old[new])
        embedding = copy(self.embedding)
        embedding._buffers = dict(self.embedding._buffers)  # the large tables stay shared
        for name, fresh in zip((f"{owner}_index", f"{owner}_weight"), encoded, strict=True):
            table = getattr(self.embedding, name).numpy()[np.append(old, -1)]
            table[new] = fresh
            setattr(embedding, name, torch.from_numpy(table))
        # An id's first slot names its own row of the tables.
        had, has = (getattr(one, f"{owner}_index")[:, 0].numpy() for one in (self.embedding, embedding))
        if len(dropped := np.setdiff1d(had, has)):
            rows = torch.from_numpy(dropped).long()
            embedding.vectors = embedding.vectors.index_fill(0, rows, 0)
            embedding.linear = embedding.linear.index_fill(0, rows, 0)
        return embedding

    def state(self) -> State:
        spec, arrays = saved_fields(self, without=MODULES)
        backbone = self.network.spec["backbone"]
        spec["network"] = self.network.spec | {"backbone": backbone if isinstance(backbone, str) else None}
        tensors = nn.ModuleDict({"embedding": self.embedding, "network": self.network}).state_dict()
        return spec, arrays | {name: tensor.numpy() for name, tensor in tensors.items()}

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Any]) -> ClickScorer:
        settings = spec["network"] | {"backbone": spec["network"]["backbone"] or own_code().backbone}
        if settings["backbone"] is None:
            raise InputError(
                "This model has a backbone of its own. Open it with eh.load(path, backbone=...)."
            )
        own = restored_fields(cls, spec, arrays, without=MODULES)
        tensors = {
            name: torch.tensor(array) for name, array in arrays.items() if name.partition(".")[0] in MODULES
        }
        names = [f"{owner}_{part}" for owner in OWNERS[:2] for part in ("index", "weight")]
        embedding = Embedding(
            own["layout"], settings["embedding"], {name: tensors[f"embedding.{name}"] for name in names}
        )
        with torch.random.fork_rng([]):
            network = NETWORKS[settings["network"]](settings).eval()
        try:
            nn.ModuleDict({"embedding": embedding, "network": network}).load_state_dict(tensors)
        except RuntimeError as error:
            raise InputError(f"The saved weights do not fit this backbone: {error}") from error
        return cls(embedding=embedding, network=network, **own)

    def context_slots(self, context: pl.DataFrame | None) -> tuple[Ints, Floats]:
        """A position that was a feature in training is fixed at the top, unless the context gives it."""
        height = 1 if context is None else len(context)
        columns = {SLOT_FIELD: pl.Series(["0"] * height)} | ({} if context is None else context.to_dict())
        frame = pl.DataFrame(columns)
        return self.layout.encode("context", frame, np.zeros(height, np.int32))

    def _keenness(self, users: Ints) -> Floats:
        """All that a user adds to every logit alike."""
        return self.level - self.offsets(users) + self._logits(users, users * 0, None, "habit")

    def _against(self, users: Ints, items: Ints, context: pl.DataFrame | None) -> Floats:
        return self._logits(users.repeat(len(items)), np.tile(items, len(users)), context).reshape(
            len(users), -1
        )

    @torch.inference_mode()
    def _logits(self, user: Ints, item: Ints, context: pl.DataFrame | None, head: str = "serve") -> Floats:
        """`context` has a row for each pair, or one for all."""
        embedding, result = self.embedding, np.empty(len(user))
        codes = [user % len(embedding.user_index), item % len(embedding.item_index)]
        slots = [torch.from_numpy(part).expand(len(user), -1) for part in self.context_slots(context)]
        columns = [*(torch.from_numpy(code.astype(np.int64)) for code in codes), *slots]
        with threads_for(min(len(user), SCORED_AT_ONCE)):
            for start in range(0, len(user), SCORED_AT_ONCE):
                part = slice(start, start + SCORED_AT_ONCE)
                result[part] = getattr(self.network, head)(
                    embedding(*(column[part] for column in columns))
                ).numpy()
        return result
