"""The one training loop: seeded, stopped early, and resumable."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from evenhand.data.audience import PRIVATE, PUBLIC
from evenhand.errors import InputError
from evenhand.io.writing import replacing
from evenhand.methods.neural.pytorch.embedding import Embedding, RowAdagrad
from evenhand.methods.neural.pytorch.networks import Labels, Single
from evenhand.methods.pytorch.runtime import Tensor, nn, threads_for, torch
from evenhand.progress import track

JUDGED_AT_ONCE = 16_384  # bounds the memory of the held-out loss
SLOWDOWN = 0.35  # of the learning rates, after an epoch that brings nothing


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    patience: int
    learning_rate: float
    embedding_rate: float
    ridge: float
    seed: int
    checkpoint: Path | None
    identity: str  # of the settings and the log, so that a checkpoint of another run is refused


class Trainer:
    def __init__(self, model: Any, data: dict[str, Tensor], schedule: Schedule) -> None:
        """`data` has these columns: user, item, the context's index and weight, click, slot, conversion, held."""
        embedding, network = model["embedding"], model["network"]
        self.model, self.data, self.schedule = model, data, schedule
        self.embedding: Embedding = embedding
        self.network: Single = network
        self.held, self.taught = data["held"].nonzero()[:, 0], (~data["held"]).nonzero()[:, 0]
        uses: Any = sum(
            torch.bincount(self._slots(rows)[2].flatten(), minlength=len(embedding.linear))
            for rows in self.taught.split(2**16)
        )
        uses = self.summed(uses)
        generator = torch.Generator().manual_seed(schedule.seed)
        start = torch.randn(embedding.vectors.shape, generator=generator).to(embedding.vectors.device)
        embedding.vectors.copy_(0.01 * start * (uses > 0)[:, None])
        self.rows = RowAdagrad(embedding, uses, schedule.ridge)
        self.adam = torch.optim.Adam(network.parameters(), fused=True)
        self.epoch, self.stalls, self.best_loss = 0, 0, self._held_out_loss()
        self.best = self._copy()

    def run(self) -> dict[str, Any]:
        schedule = self.schedule
        if schedule.checkpoint and schedule.checkpoint.exists():
            self._resume(schedule.checkpoint)
        for _ in track(range(self.epoch, schedule.epochs), "Training"):
            if self.stalls > schedule.patience:
                break
            self.epoch += 1
            self._pass()
            loss = self._held_out_loss()
            if not self.judged or loss < self.best_loss - 1e-5:
                self.best_loss, self.best = loss, self._copy()
            else:
                self.stalls += 1
                self.model.load_state_dict(self.best)
            if schedule.checkpoint:
                self._save(schedule.checkpoint)
        self.model.eval()
        if not all(tensor.isfinite().all() for tensor in self.model.state_dict().values()):
            raise InputError("Training diverged. Lower learning_rate or embedding_rate.")
        return {"epochs": self.epoch, "held_out_loss": self.best_loss if self.judged else None}

    def batches(self) -> list[Tensor]:
        return list(self.taught[self._shuffled(len(self.taught), self.epoch)].split(self.schedule.batch))

    def summed(self, tensor: Tensor) -> Tensor:
        """Over all workers, for a trainer that shares its work."""
        return tensor

    def after_step(self, done: int, steps: int) -> None:
        """For a trainer that shares its work."""

    def _pass(self) -> None:
        schedule, batches = self.schedule, self.batches()
        self.model.train()
        torch.manual_seed(schedule.seed + self.epoch)  # for dropout in a backbone of the user's own
        for done, rows in enumerate(batches):
            # The rates fall within each epoch, so that it ends, and is judged, free of most gradient noise.
            pace = SLOWDOWN**self.stalls * min(1.0, 2.05 * (1 - done / len(batches)))
            user, item, index, weight = self._slots(rows)
            vectors, linear = (part.requires_grad_() for part in self.embedding.rows(index))
            loss = self.network.losses(
                self.embedding.pooled(user, item, weight, vectors, linear), self._labels(rows)
            )[0]
            self.adam.zero_grad()
            (loss * len(rows)).backward()
            self.adam.param_groups[0]["lr"] = schedule.learning_rate * pace
            self.adam.step()
            with torch.no_grad():
                self.network.log_seen.clamp_(max=0)
            self.rows.step(index, vectors, linear, schedule.embedding_rate * pace)
            self.after_step(done + 1, len(batches))

    @torch.no_grad()
    def _held_out_loss(self) -> float:
        self.model.eval()
        total = 0.0
        for rows in self.held.split(JUDGED_AT_ONCE) if len(self.held) else ():
            user, item, index, weight = self._slots(rows)
            embedded = self.embedding.pooled(user, item, weight, *self.embedding.rows(index))
            total += float(self.network.losses(embedded, self._labels(rows))[1]) * len(rows)
        total, self.judged = self.summed(
            torch.tensor([total, len(self.held)], dtype=torch.float64, device=self.held.device)
        ).tolist()
        return total / max(self.judged, 1)

    def _slots(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        user, item, index, weight = (
            self.data[name].index_select(0, rows) for name in ("user", "item", "index", "weight")
        )
        return user, item, *self.embedding.slots(user, item, index, weight)

    def _labels(self, rows: Tensor) -> Labels:
        return Labels(*(self.data[name].index_select(0, rows) for name in ("click", "slot", "conversion")))

    def _shuffled(self, count: int, epoch: int) -> Tensor:
        generator = torch.Generator().manual_seed(self.schedule.seed * 10_007 + epoch)
        return torch.randperm(count, generator=generator).to(self.data["user"].device)

    def _copy(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _save(self, path: Path) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in self.best.items()}
        tensors |= {f"rows/{name}": tensor for name, tensor in self.rows.state.items()}
        for number, state in self.adam.state_dict()["state"].items():
            tensors |= {f"adam/{number}/{name}": tensor for name, tensor in state.items()}
        tensors["progress/"] = torch.tensor([self.epoch, self.stalls, self.best_loss], dtype=torch.float64)
        with replacing(path, audience=PUBLIC if path.exists() else PRIVATE) as draft:
            save_file(tensors, draft, {"version": "1", "identity": self.schedule.identity})

    def _resume(self, path: Path) -> None:
        try:
            with safe_open(path, "pt", str(self.data["user"].device)) as file:
                matches = file.metadata() == {"version": "1", "identity": self.schedule.identity}
                parts: dict[str, dict[str, Tensor]] = {"model": {}, "rows": {}, "adam": {}, "progress": {}}
                for key in file.keys() if matches else ():
                    parts[key.partition("/")[0]][key.partition("/")[2]] = file.get_tensor(key).clone()
        except SafetensorError:
            matches = False
        if not matches:
            raise InputError(f"{path} is not a checkpoint of this log and these settings. Name another file.")
        self.best, self.rows.state = parts["model"], parts["rows"]
        self.model.load_state_dict(self.best)
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in parts["adam"].items():
            state.setdefault(int(key.partition("/")[0]), {})[key.partition("/")[2]] = tensor
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
        epoch, stalls, self.best_loss = parts["progress"][""].tolist()
        self.epoch, self.stalls = int(epoch), int(stalls)


def has_settings(checkpoint: Path, identity: str) -> bool:
    """Whether this file is a checkpoint of a run with these settings."""
    try:
        with safe_open(checkpoint, "pt") as file:
            saved = (file.metadata() or {}).get("identity", "")
    except (SafetensorError, OSError):
        return False
    return saved.partition("-")[0] == str(zlib.crc32(identity.encode()))


def trained(
    modules: nn.ModuleDict,
    data: dict[str, Any],
    schedule: Schedule,
    device: str,
    trainer: type[Trainer] = Trainer,
) -> dict[str, Any]:
    """Train the embedding and the network in place, and leave them on the CPU."""
    if schedule.checkpoint:
        parts = (
            schedule.identity.encode(),
            *data.values(),
            *(t.numpy() for t in modules["embedding"].state_dict().values()),
        )
        schedule = replace(schedule, identity="-".join(str(zlib.crc32(part)) for part in parts))
    tensors = {name: torch.from_numpy(column).to(device) for name, column in data.items()}
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    precision, matmul.fp32_precision = matmul.fp32_precision, "bf16"  # where the processor has it
    try:
        with threads_for(schedule.batch):
            return trainer(modules.to(device), tensors, schedule).run()
    finally:
        matmul.fp32_precision = precision
        modules.cpu()
