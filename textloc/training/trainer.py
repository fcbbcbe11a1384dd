"""The training loop of all networks: seeded, resumable, on the CPU or CUDA."""

import copy
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random
from typing import cast, override

import cv2
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from textloc.core.array_types import Array
from textloc.training.layers import use_half_precision

log = logging.getLogger(__name__)

LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.06
WARM_UP_STEPS = 100
DECAY_FRACTION = 0.65  # the final fraction of a run, in which the learning rate falls linearly to 0
AVERAGING_INTERVAL = 4  # steps
CHECKPOINT_INTERVAL = 250  # steps
ECHO_BUFFER_SIZE = 800
INTERPOLATION_WEIGHT = 0.25  # of the initial weights in a fine-tuned network (Wortsman et al., 2022)

Batch = dict[str, Tensor]


BatchFactory = Callable[..., dict[str, Array]]  # takes a Random and, optionally, a multiple of the batch size


@dataclass(frozen=True, kw_only=True)
class TrainingSchedule:
    steps: float = math.inf
    minutes: float = math.inf  # the run ends at this limit or at `steps`, whichever comes first
    rate: float = LEARNING_RATE
    fine_tuning: bool = False  # limits forgetting of what the dataset lacks
    seed: int = 0
    batch: int = 1  # a multiple of the batch size that suits a CPU
    workers: int = 0  # processes that generate samples; with 0, the training process does
    echoes: int = 0  # steps on earlier batches after each new one, if sampling is slow (Choi et al., 2019)
    device: str = "cuda" if torch.cuda.is_available() else "cpu"

    def compute_remaining_fraction(self, steps: int, seconds: float) -> float:
        """Return the fraction of the run that remains after `steps` and `seconds`."""
        return max(1 - max(steps / self.steps, seconds / (60 * self.minutes)), 0.0)


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made nearly orthogonal (Jordan et al., 2024).

    `torch.optim.Muon` takes no convolution weights, and always works in bfloat16, which is slow on most CPUs.
    """

    @override
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.07)
                update = _orthogonalize_matrix(weight.grad.lerp(momentum, 0.93).flatten(1))
                # Scaled to the magnitude of an AdamW step, so that both use one learning rate.
                size = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.view(weight.shape), alpha=group["lr"] * size
                )


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Apply Newton-Schulz iterations, which bring the singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T.contiguous()
    with use_half_precision(matrix):
        matrix = matrix / matrix.norm().clamp_min(1e-20)
        for _ in range(4):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix.float()


@dataclass
class _BatchDataset(Dataset[dict[str, Array]]):
    """Each step's batch depends on the seed and the step alone, so that a resumed run continues exactly."""

    create_batch: BatchFactory
    schedule: TrainingSchedule

    def __getitem__(self, index: int) -> dict[str, Array]:
        return self.create_batch(Random(f"{self.schedule.seed}/{index}"), self.schedule.batch)


def _echo_batches(batches: Iterable[Batch], schedule: TrainingSchedule) -> Iterator[Batch]:
    random, buffer = Random(schedule.seed), deque[Batch](maxlen=ECHO_BUFFER_SIZE if schedule.echoes else 1)
    for batch in batches:
        buffer.append({name: values.to(schedule.device) for name, values in batch.items()})
        yield buffer[-1]
        yield from random.choices(buffer, k=schedule.echoes)


def _freeze_heads_and_statistics(network: nn.Module) -> None:
    """Freeze the heads and the batch normalization statistics, which represent data that fine-tuning omits."""
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not name.startswith("head"))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()


def fit_network[Network: nn.Module](
    network: Network,
    create_batch: BatchFactory,
    compute_losses: Callable[[Network, Batch], dict[str, Tensor]],
    checkpoint: Path,
    schedule: TrainingSchedule,
) -> Network:
    """Train `network`, resuming from the file `checkpoint` if it exists. Return the moving average of its weights."""
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)
    network.to(schedule.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    initial_network = copy.deepcopy(network)
    if schedule.fine_tuning:
        _freeze_heads_and_statistics(network)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.98), use_buffers=True)
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    hidden = [trained.pop(name) for name in list(trained) if trained[name].ndim > 1 and not name.startswith("head")]
    optimizers = [
        Muon(hidden, {"lr": LEARNING_RATE, "weight_decay": 0.0 if schedule.fine_tuning else WEIGHT_DECAY}),
        torch.optim.AdamW(trained.values(), betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]
    components: list[nn.Module | torch.optim.Optimizer] = [network, average, *optimizers]
    completed_steps, seconds = 0, 0.0
    if checkpoint.exists():
        completed_steps, seconds, *states = torch.load(checkpoint, map_location=schedule.device)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)

    batches = DataLoader(
        _BatchDataset(create_batch, schedule),
        None,
        sampler=count(completed_steps),
        num_workers=schedule.workers,
        multiprocessing_context="fork" if schedule.workers else None,  # to share the dataset
    )
    loss_history: dict[str, list[float]] = defaultdict(list)
    start_time, remaining = time.monotonic() - seconds, schedule.compute_remaining_fraction(completed_steps, seconds)
    for step, batch in enumerate(_echo_batches(batches, schedule) if remaining else (), completed_steps + 1):
        terms = compute_losses(network, batch)
        network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate * min(step / WARM_UP_STEPS, 1, remaining / DECAY_FRACTION)
            optimizer.step()
        for name, term in terms.items():
            loss_history[name].append(term.item())
        remaining = schedule.compute_remaining_fraction(step, seconds := time.monotonic() - start_time)
        if step % AVERAGING_INTERVAL == 1:
            average.update_parameters(network)
        if step % CHECKPOINT_INTERVAL == 0 or not remaining:
            partial_path = checkpoint.with_suffix(".partial")
            torch.save([step, seconds, *(component.state_dict() for component in components)], partial_path)
            partial_path.replace(checkpoint)
            means = "  ".join(f"{name} {sum(values) / len(values):.4f}" for name, values in loss_history.items())
            log.info("step %d  %.0f%%  %.0f s  %s", step, 100 * (1 - remaining), seconds, means)
            loss_history.clear()
        if not remaining:
            break
    if schedule.fine_tuning:
        for parameter, before in zip(average.module.parameters(), initial_network.parameters(), strict=True):
            parameter.data.lerp_(before.data, INTERPOLATION_WEIGHT)
    return cast(Network, average.module)
