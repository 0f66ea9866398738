"""Kernels on one column, each as a `Design`: features ψ with ψ(x)·ψ(z) ≈ scale² k(x, z).

Each class has a `arguments_for`, which turns a sample into the JSON arguments of its constructor.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.stretches import Stretches
from mist_dist.errors import InputError
from mist_dist.gp.inducing import InducingFeatures
from mist_dist.gp.kernels import Stationary
from mist_dist.gp.parameters import KERNEL_RATE, slowed
from mist_dist.model.prevalence.design import (
    FIRST_LENGTH,
    FIRST_SCALE,
    TIME_STEPS,
    Design,
    joint_sites,
)
from mist_dist.model.prevalence.formula import Factor
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.model.timeline import spread_points

FIRST_LENGTHS = {
    "time": FIRST_LENGTH,
    "point": 0.2,
}  # before they are learnt, in spans of the sample
USUAL_LENGTH = 0.3  # the same for numbers and dates
LINEAR_GAIN = 3  # gives a number spread evenly over its span about unit variance
HEAVY_TAIL = 20  # a range of this many interquartile ranges


@dataclass(frozen=True)
class Ruler:
    """Puts numbers or points on a scale on which the sample's extent is about 1.

    Attributes:
        globe: The points are latitudes and longitudes. They go onto a sphere, on which short
            distances are degrees of arc and a kernel of the chord is positive semi-definite.
        knee: With a heavy tail, x becomes asinh((x - origin) / knee): logarithmic far out.
        stretches: For times and dates, the ends of those between long gaps, which are closed up.
    """

    origin: list[float]
    span: float
    globe: bool = False
    knee: float | None = None
    stretches: list[float] = field(default_factory=list)

    @staticmethod
    def of(
        numbers: np.ndarray, may_bend: bool, stretches: Sequence[float] = (), globe: bool = False
    ) -> Ruler:
        """For (n, 1) or (n, 2) numbers of which none is missing."""
        low, origin, high = np.quantile(
            _on_globe(numbers) if globe else numbers, [0.25, 0.5, 0.75], 0
        )
        knee = float(high[0] - low[0])
        bent = may_bend and 0 < HEAVY_TAIL * knee < np.ptp(numbers)
        ruler = Ruler(origin.tolist(), 1.0, globe, knee if bent else None, list(stretches))
        return replace(ruler, span=float(np.ptp(ruler(numbers), axis=0).max()) or 1.0)

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        numbers = Stretches(self.stretches).closed_up(numbers)
        centred = (_on_globe(numbers) if self.globe else numbers) - self.origin
        return (np.arcsinh(centred / self.knee) if self.knee else centred) / self.span


class Scaled(Design):
    """A kernel with explicit features, and a learnt scale."""

    def __init__(self) -> None:
        super().__init__()
        self.raw_scale = slowed(torch.tensor(math.log(FIRST_SCALE)), KERNEL_RATE)

    def scaled(self, features: Tensor, variance: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """The scaled features, and the part of the prior `variance` that they do not explain.

        That residual is detached. The ELBO penalises it, so its gradient would shrink the scale
        on account of, say, rare categories, and with it the effects of the common ones.
        """
        scale = self.raw_scale.exp()
        residual = (variance - features.square().sum(1)).clamp(min=0) * scale.square()
        return features * scale, residual.detach()


class Smooth(Design):
    """A stationary kernel on a number, date or point, through inducing points.

    Missing values, if the sample has any, get an inducing point and so an effect of their own.
    """

    def __init__(
        self,
        column: KernelInput,
        kernel: str,
        ruler: dict[str, Any],
        knots: list[list[float]],
        missing: bool,
        length: float,
    ) -> None:
        super().__init__()
        self.column, self.ruler = column, Ruler(**ruler)
        points = torch.tensor(knots + [[math.nan] * len(self.ruler.origin)] * missing)
        self.process = InducingFeatures(Stationary(kernel, length), points, FIRST_SCALE)

    @staticmethod
    def arguments_for(
        column: KernelInput, factor: Factor, sample: Documents, points: int
    ) -> dict[str, Any]:
        present, missing = _present(column, sample)
        ends: list[float] = []
        if column.kind in ("time", "date"):
            stretches = Stretches.of(np.sort(present[:, 0]))
            present, ends = present[stretches.hold(present[:, 0])], stretches.ends
        if factor.globe and not (column.kind == "point" and (np.abs(present) <= [90, 360]).all()):
            raise InputError(
                f"model.kernel puts {column.name!r} on the globe, so it must hold pairs of a "
                "latitude within ±90 and a longitude within ±360"
            )
        may_bend = column.kind == "number" and factor.length is None
        ruler = Ruler.of(present, may_bend, ends, factor.globe)
        x = _rounded(ruler(present))
        distinct, counts = np.unique(x, axis=0, return_counts=True)
        if x.shape[1] == 1:
            quantiles = np.quantile(x, np.linspace(0, 1, 257))
            knots = [[knot] for knot in spread_points(quantiles, distinct[:, 0], points)]
        else:
            knots = _far_apart(distinct, counts, points).tolist()
        length = FIRST_LENGTHS.get(column.kind, USUAL_LENGTH)
        if factor.length:
            length = float(np.clip(factor.length / ruler.span, 1 / TIME_STEPS, 100))
        facts = {"ruler": asdict(ruler), "knots": knots, "missing": missing, "length": length}
        return {"kernel": factor.kernel, **facts}

    def __len__(self) -> int:
        return len(self.process)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        x, sites = _distinct(self.ruler(self.column.numbers(documents)))
        features, residual = self.process(x.to(self.process.points))
        return features, residual, sites


class Linear(Scaled):
    """k(x, z) = x z on a centred number. A second feature marks a missing one."""

    def __init__(self, column: KernelInput, ruler: dict[str, Any]) -> None:
        super().__init__()
        self.column, self.ruler = column, Ruler(**ruler)

    @staticmethod
    def arguments_for(
        column: KernelInput, factor: Factor, sample: Documents, points: int
    ) -> dict[str, Any]:
        return {"ruler": asdict(Ruler.of(_present(column, sample)[0], may_bend=False))}

    def __len__(self) -> int:
        return 2

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        x, sites = _distinct(self.ruler(self.column.numbers(documents)))
        features = torch.cat([LINEAR_GAIN * x.nan_to_num(), x.isnan()], 1).to(self.raw_scale)
        return *self.scaled(features, 0.0), sites


class Levels(Scaled):
    """k(x, z) = |x ∩ z| / √(|x| |z|) on sets of items: 1 for the same category, else 0.

    Each of the commonest items has a feature. Any other, seen or not, has the prior's variance.
    """

    def __init__(self, column: KernelInput, levels: list[str | None], left_out: int) -> None:
        super().__init__()
        self.column, self.levels, self.left_out = column, pa.array(levels, pa.string()), left_out

    @staticmethod
    def arguments_for(
        column: KernelInput, factor: Factor, sample: Documents, points: int
    ) -> dict[str, Any]:
        """Items are ranked by their documents, so that one long text does not outweigh many."""
        documents = sample.take(np.unique(sample.sources, return_index=True)[1])
        _, codes, names = column.items(documents)
        counted = pa.table({"name": names, "count": np.bincount(codes, minlength=len(names))})
        kept = counted.sort_by([("count", "descending"), ("name", "ascending")])["name"][:points]
        return {"levels": kept.sort().to_pylist(), "left_out": len(names) - len(kept)}

    def __len__(self) -> int:
        return len(self.levels)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        owners, codes, names = self.column.items(documents)
        levels = pc.index_in(names, self.levels).fill_null(len(self)).to_numpy()[codes]
        keys = np.zeros(len(documents), np.uint64)  # equal for equal sets
        np.add.at(keys, owners, pd.util.hash_array(levels + 1))
        distinct, sites = np.unique(keys, return_inverse=True)
        features = np.zeros((len(distinct), len(self) + 1), np.float32)
        features[sites[owners], levels] = np.bincount(owners)[owners] ** -0.5
        return *self.scaled(torch.from_numpy(features[:, :-1]).to(self.raw_scale)), sites


def _present(column: KernelInput, sample: Documents) -> tuple[np.ndarray, bool]:
    """The sample's numbers that are not missing, or else one zero; and whether any is missing."""
    numbers = column.numbers(sample)
    missing = np.isnan(numbers[:, 0])
    return np.zeros_like(numbers[:1]) if missing.all() else numbers[~missing], bool(missing.any())


def _on_globe(points: np.ndarray) -> np.ndarray:
    latitude, longitude = np.radians(points).T
    ring = np.cos(latitude)
    return np.degrees([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]).T


def _rounded(x: np.ndarray) -> np.ndarray:
    """Close inputs are evaluated once. Far enough out, all look the same to a kernel."""
    return (x.clip(-1e3, 1e3) * TIME_STEPS).round() / TIME_STEPS


def _distinct(x: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The distinct rows after rounding, and each row's place among them."""
    x = _rounded(x)
    first, sites = joint_sites([np.unique(axis, return_inverse=True)[1] for axis in x.T])
    return torch.from_numpy(x[first]), sites


def _far_apart(points: np.ndarray, counts: np.ndarray, wanted: int) -> np.ndarray:
    """Greedily, the point with the greatest count × squared distance from those chosen."""
    chosen, gaps = [], np.full(len(points), 1e9)
    for _ in range(min(wanted, len(points))):
        chosen.append(points[(counts * gaps).argmax()])
        gaps = np.minimum(gaps, np.square(points - chosen[-1]).sum(1))
    return np.array(chosen)
