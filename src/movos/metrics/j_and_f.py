"""J and F as a torchmetrics metric."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from movos.errors import MovosError
from movos.metrics.measures import contour_accuracy, region_similarity
from movos.metrics.report import build_report, headline


class JAndF(Metric):
    """J and F with mean, recall and decay over the named sequences.

    Give each sequence's frames in order, and under DDP on one rank only.
    """

    higher_is_better = True
    full_state_update = False
    rows: list[Tensor]

    def __init__(self, sequences: Sequence[str]) -> None:
        super().__init__()
        self.sequences = list(sequences)
        # Flat (sequence, J, F) triples: a rank with no frames then still has the shape and dtype of the others.
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, prediction: Tensor, truth: Tensor, sequence: str) -> None:
        """`prediction` and `truth` are (H, W) or (T, H, W), non-zero on the object."""
        if prediction.shape != truth.shape:
            raise ValueError(f"The shapes {tuple(prediction.shape)} and {tuple(truth.shape)} differ.")
        stacks = (masks.bool().reshape(-1, *truth.shape[-2:]).cpu().numpy() for masks in (prediction, truth))
        for pair in zip(*stacks, strict=True):
            row = [self.sequences.index(sequence), region_similarity(*pair), contour_accuracy(*pair)]
            self.rows.append(torch.tensor(row, dtype=torch.float32, device=self.device))

    def compute(self) -> dict[str, Tensor]:
        if len(self.rows) == 0:
            raise MovosError("No frame was scored. Call update first.")
        rows = dim_zero_cat(self.rows).view(-1, 3).cpu()
        frames = {name: rows[rows[:, 0] == index, 1:].tolist() for index, name in enumerate(self.sequences)}
        report = build_report({name: pairs for name, pairs in frames.items() if pairs})
        return {name: torch.tensor(value) for name, value in headline(report).items()}
