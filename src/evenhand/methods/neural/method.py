"""What all click models share. A method itself only names its network."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt, field_serializer, field_validator

from evenhand.arrays import Mask
from evenhand.data.log import BaseLog, ShardedLog
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback
from evenhand.errors import InputError
from evenhand.executor import cluster
from evenhand.kernels.solver.losses import logit
from evenhand.methods.factor.naive import Naive
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.methods.neural.fields import Layout, Owner
from evenhand.methods.rankers.linear import Linear
from evenhand.methods.rankers.trees import Trees
from evenhand.model.method import Method, Standings
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.scorer import Scorer

# For early stopping. A small share costs little training, and 50,000 rows tell one epoch from the next.
HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 50_000
LEAST_NEURAL_ROWS = 5000  # with fewer, a network adds nothing to the factor fit that it starts from
# With fewer rows there are too few steps to unlearn the slots' raw rates, and the curve is quick to fit.
FITTED_CURVE_ROWS = 50_000


def is_worth_a_network(data: PreparedLog) -> bool:
    log = data.log
    # From ids alone it learns nothing that the factor fit which it starts from has missed.
    has_features = bool(log.schema.features or log.schema.user_features or log.schema.item_features)
    is_enough = log.schema.has_impressions and has_features and len(log) >= LEAST_NEURAL_ROWS
    return is_enough and find_spec("torch") is not None


class ClickMethod(Method):
    reads: ClassVar[tuple[Feedback, ...]] = ("impressions",)
    priority: ClassVar[int] = 90
    is_costly: ClassVar[bool] = True
    trials_in_auto: ClassVar[int] = 1
    averaged_unasked: ClassVar[bool] = False  # an average with a network could not be exported

    embedding: int = Field(default=16, ge=1, le=1024, description="The width of each field's embedding.")
    hidden: tuple[PositiveInt, ...] = Field(default=(128, 64), description="The widths of the MLP's layers.")
    backbone: Literal["deepfm", "mlp"] | Callable[..., Any] = Field(
        default="deepfm",
        description="Or your nn.Module, or a function of (fields, embedding) that makes one.",
    )
    batch: int | None = Field(
        default=None, ge=1, description="Rows in a step. Left out, it grows with the log."
    )
    epochs: int = Field(default=20, ge=1, le=10_000, description="The most passes over the log.")
    patience: int = Field(
        default=2, ge=0, description="Fruitless epochs to bear. 0 turns early stopping off."
    )
    learning_rate: float = Field(default=0.003, gt=0, description="Adam's, for the towers.")
    embedding_rate: float = Field(default=0.08, gt=0, description="Adagrad's, for the embeddings.")
    regularization: float = Field(default=30.0, ge=0, description="The precision of an embedding's prior.")
    warm_start: bool | None = Field(default=None, description="Build on a factor fit. That is the default.")
    centre: bool = Field(
        default=False, description="Treat each user's overall keenness as habit, and remove it."
    )
    features: bool = Field(
        default=True, description="Use the user and item tables, and the log's named features."
    )
    device: str = Field(default="cpu", description="cpu or cuda, for training. Scoring is on the CPU.")
    checkpoint: Path | None = Field(
        default=None, description="A file that `fit` saves each epoch to, and resumes from."
    )

    @field_validator("hidden", mode="before")
    @classmethod
    def _widths(cls, given: Any) -> Any:
        if isinstance(given, str):
            return given.replace("-", ",").split(",")
        return [given] if isinstance(given, int) else given

    @field_serializer("backbone", when_used="json")
    def _named(self, backbone: Any) -> str:
        return (
            backbone if isinstance(backbone, str) else getattr(backbone, "__name__", type(backbone).__name__)
        )

    def head(self, log: BaseLog) -> dict[str, Any]:
        """The network's name in `networks.NETWORKS`, and its own settings."""
        return {"network": "single"}

    def base(self, data: PreparedLog, taught: Callable[[Rows], Mask]) -> FactorScorer | None:
        """Ids are sparse, and the solver's learned ridge fits them better than gradient steps do."""
        if self.warm_start is False or self._resumes_cold_run():
            return None
        method = Naive(
            factors=self.embedding, features=self.features, position=self.models_position(), seed=self.seed
        )
        return method.fit_scorer(data.part(data.log.where(taught)))

    def _identity(self, *, is_cold: bool) -> str:
        """What a checkpoint must agree on. Version 1 checkpoints hold a checksum of this very text."""
        return self.model_dump_json(exclude={"epochs", "device", "checkpoint", "calibrate"}) + str(is_cold)

    def _resumes_cold_run(self) -> bool:
        from evenhand.methods.neural.pytorch.trainer import has_settings

        return self.checkpoint is not None and has_settings(self.checkpoint, self._identity(is_cold=True))

    def runs_on_shards(self) -> bool:
        return True

    def reason_to_skip(self, log: BaseLog, standings: Standings) -> str | None:
        # With no users, all that a network can add to a linear ranker is what trees can: curves and crosses.
        if log.anonymous and standings.has_tried(Trees) and not standings.clearly_beats(Trees, Linear):
            why = "decision trees found nothing that a weighted sum of the features misses"
        elif standings.has_tried(ClickMethod) and not standings.likely_beats_cheap_methods(ClickMethod):
            why = "another did no better than the simpler models"
        else:
            return None
        return f"The neural network {self.name} was not tried, since {why}."

    def uses_row_features(self) -> bool:
        return self.features

    def models_position(self) -> bool:
        return False

    def context(self, rows: Rows) -> pl.DataFrame | None:
        return rows.context if self.features else None

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"regularization": 8.0}]

    def trials(self, log: BaseLog) -> list[Any]:
        """Trials see other rows than the final fit, so they leave its checkpoint alone."""
        return [trial.changed(checkpoint=None) if self.checkpoint else trial for trial in super().trials(log)]

    def check(self, data: PreparedLog) -> None:
        super().check(data)
        from evenhand.methods.pytorch.runtime import torch

        # On a cluster the workers train, so the driver needs no GPU.
        has_gpu = cluster().resource("GPU") > 0 if cluster() else torch.cuda.is_available()
        if self.device != "cpu" and not (self.device.startswith("cuda") and has_gpu):
            raise InputError(f"PyTorch finds no device {self.device!r} here. Use device=cpu.")

    def fit_scorer(self, data: PreparedLog) -> Scorer:
        from evenhand.methods.neural.pytorch.embedding import Embedding
        from evenhand.methods.neural.pytorch.networks import NETWORKS
        from evenhand.methods.neural.pytorch.scorer import ClickScorer
        from evenhand.methods.neural.pytorch.trainer import Schedule, trained
        from evenhand.methods.pytorch.runtime import torch

        log = data.log
        layout, tables = self._layout(log)
        share = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(log)) if self.patience and self.epochs > 1 else 0

        def held(rows: Rows) -> Mask:
            count = int(share * len(rows))
            return (
                np.random.default_rng(self.seed).permutation(len(rows)) < count
                if count
                else np.zeros(len(rows), bool)
            )

        def columns(rows: Rows) -> dict[str, Any]:
            return self._columns(layout, rows) | {"held": held(rows)}

        base = self.base(data, lambda rows: ~held(rows))
        spec: dict[str, Any] = self._spec(data, layout) | ({"level": 0.0} if base else {})
        if base and "seen" in base.details:
            spec["seen"] = base.details["seen"]
        schedule = Schedule(
            self.epochs,
            self.batch or int(np.clip(len(log) // 200, 128, 4096)),
            self.patience,
            self.learning_rate,
            self.embedding_rate,
            self.regularization,
            self.seed,
            self.checkpoint,
            self._identity(is_cold=base is None),
        )
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            embedding, network = Embedding(layout, self.embedding, tables), NETWORKS[spec["network"]](spec)
            embedding.set_base(base.vectors if base else None)
            modules = torch.nn.ModuleDict({"embedding": embedding, "network": network})
            if isinstance(log, ShardedLog):
                details = log.train_together(modules, columns, schedule, self.device)
            else:
                details = trained(modules, columns(data.rows), schedule, self.device)
            modules.eval().requires_grad_(False)
        if len(network.log_seen):
            details["seen"] = [spec["seen"][0], *network.log_seen.exp().tolist()]
        scorer = ClickScorer(
            layout,
            embedding,
            network,
            base,
            details | ({"target": "conversion"} if self.converts(log) else {}),
        )
        if self.centre:
            active = (np.flatnonzero(counts) for counts in (log.user_counts, log.item_counts))
            scorer.centre(next(active), next(active), np.random.default_rng(self.seed))
        return scorer

    def _layout(self, log: BaseLog) -> tuple[Layout, dict[str, Any]]:
        profiles = log.user_profiles, log.item_profiles
        people, things = (
            one.take(np.append(np.arange(len(one.frame)), -1)).frame if one and self.features else None
            for one in profiles
        )
        frames: dict[Owner, pl.DataFrame | None] = {
            "user": people,
            "item": things,
            "context": self.context(log.subsample if isinstance(log, ShardedLog) else log.local().rows),
        }
        layout = Layout.of(log, frames)
        tables: dict[str, Any] = {}
        owners: tuple[Owner, Owner] = "user", "item"
        for owner, counts in zip(owners, (log.user_counts, log.item_counts), strict=True):
            codes = np.append(np.arange(len(counts)), -1)
            tables[f"{owner}_index"], tables[f"{owner}_weight"] = layout.encode(owner, frames[owner], codes)
        return layout, tables

    def _columns(self, layout: Layout, rows: Rows) -> dict[str, Any]:
        index, weight = layout.encode("context", self.context(rows), rows.user)
        data = {
            "user": rows.user,
            "item": rows.item,
            "index": index,
            "weight": weight,
            "click": rows.outcome,
            "slot": rows.slot_codes().astype(np.int32),
            "conversion": rows.outcome if rows.conversion is None else rows.conversion * rows.outcome,
        }
        return {name: np.require(column, requirements=["C", "W"]) for name, column in data.items()}

    def _spec(self, data: PreparedLog, layout: Layout) -> dict[str, Any]:
        log, rows, seen = data.log, data.log.subsample, np.ones(1)
        if self.models_position() and rows.position is not None:
            clicks, shown = (
                np.bincount(rows.position, part, len(log.schema.slots)) for part in (rows.outcome, None)
            )
            rates = (clicks + 5 * rows.outcome.mean() + 1e-9) / (shown + 5)
            # Training keeps the top slot's chance fixed, so that must be right if the curve rises.
            needs_curve = len(log) < FITTED_CURVE_ROWS or rates.argmax() > 0
            seen = np.array((needs_curve and data.examination_by_slot) or np.minimum(rates / rates[0], 1))
        level = rows.outcome.mean() / (seen[rows.position].mean() if len(seen) > 1 else 1)
        shape = {
            "fields": len(layout.fields),
            "user_fields": len(layout.of_owner("user")),
            "embedding": self.embedding,
        }
        start = {"seen": seen.tolist(), "level": float(logit(min(level, 0.99)))}
        return shape | start | {"backbone": self.backbone, "hidden": list(self.hidden)} | self.head(log)
