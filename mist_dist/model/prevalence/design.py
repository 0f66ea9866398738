"""What drives prevalence: GP features of the facts about documents, and those of time alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.devices import upload
from mist_dist.model.timeline import Timeline

TIME_STEPS = 512  # documents closer than this share of the span are evaluated once
FIRST_SCALE = 0.7  # of a kernel before it is learnt, in logits
FIRST_LENGTH = 0.1  # and its length in time, as a share of the span


class Design(nn.Module):
    """Whitened GP features of the facts about documents. `len` is the number of features."""

    def __len__(self) -> int:
        raise NotImplementedError

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        """Features (sites, len) and residual variances (sites,), and each document's site."""
        raise NotImplementedError


def joint_sites(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One document for each distinct combination of several numberings, and each one's site."""
    sites = np.zeros_like(parts[0])
    for part in parts:
        combined = sites * (part.max(initial=0) + 1) + part
        _, first, sites = np.unique(combined, return_index=True, return_inverse=True)
    return first, sites


class TimeDesign(Design):
    def __init__(self, timeline: Timeline, kernel: str) -> None:
        super().__init__()
        self.timeline = timeline
        self.time = timeline.process(
            timeline.prevalence_knots, kernel, length=FIRST_LENGTH, scale=FIRST_SCALE
        )

    def __len__(self) -> int:
        return len(self.time)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        steps = (self.timeline.scaled(documents.times)[:, 0].numpy() * TIME_STEPS).round()
        distinct, sites = np.unique(steps, return_inverse=True)
        x = upload(distinct / TIME_STEPS, self.time.points.device)[:, None]
        features, residual = self.time(x)
        # No inducing time explains an undated document. The ELBO's penalty on its residual would
        # shrink the kernel's scale, and so flatten the trend of the dated ones.
        residual = torch.where(x[:, 0].isnan(), residual.detach(), residual)
        return features, residual * bool(len(self)), sites
