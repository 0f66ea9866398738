"""A diffusion kernel on the links between documents, which extends to new documents.

Links count in both directions. With the adjacency A, the degrees D and their mean τ, let u_j and
λ_j be the leading eigenvectors and eigenvalues of P = (D + τ)⁻¹ A. Without τ, they would be spent
on the smallest components. Any document x, new or not, gets its place from its neighbours:

    p_j(x) = Σ_{n linked to x} u_j(n) / (degree(x) + τ),   which is λ_j u_j(x) inside the graph
    y_j(x) = √w_j p_j(x),   w_j ∝ exp(t λ_j / λ_1), for a learnt time t
    ψ(x)   = y(x) / √(|y(x)|² + FAINT)

The kernel is the inner product ψ(x)·ψ(z), so it is positive semi-definite on any graph.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from scipy import sparse
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import from_lists
from mist_dist.corpus.read.links import NEIGHBOURS, link_ends
from mist_dist.gp.parameters import KERNEL_RATE, slowed
from mist_dist.model.prevalence.factors import Scaled
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.model.subspace import leading_subspace
from mist_dist.streams import repeatable

FAINT = 0.05  # of the mean |y|²: below this, links say little and the prior's variance takes over
MOST_VALUES = 2**24  # of the eigenvectors, in every checkpoint; but at least `FEWEST_MODES`
FEWEST_MODES = 16
SPARE_MODES = 16  # iterated beside the wanted ones, which then converge sooner
ROUNDS, POWERS = 8, 5  # of subspace iteration, and products with the graph in each


class Graph(Scaled):
    keys: Tensor  # (nodes,) ascending hashes of the linked documents' ids
    vectors: Tensor  # (nodes, modes) u, each with a mean square of 1
    eigenvalues: Tensor  # (modes,) descending, with 0 for the negative ones
    mean_degree: Tensor

    def __init__(self, column: KernelInput, nodes: int, modes: int) -> None:
        super().__init__()
        self.column = column
        self.register_buffer("keys", torch.zeros(nodes, dtype=torch.int64))
        self.register_buffer("vectors", torch.zeros(nodes, modes))
        self.register_buffer("eigenvalues", torch.zeros(modes))
        self.register_buffer("mean_degree", torch.zeros(()))
        self.raw_time = slowed(torch.tensor(1.0), KERNEL_RATE)

    @staticmethod
    def arguments_for(links: pa.Table, points: int) -> dict[str, Any]:
        nodes = len(link_ends(links))
        return {
            "nodes": nodes,
            "modes": min(points, nodes, max(FEWEST_MODES, MOST_VALUES // nodes)),
        }

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def embed(self, links: pa.Table) -> None:
        """Fill the buffers from the training links."""
        hashes = np.concatenate([_hashes(links[end]) for end in ("source", "target")])
        keys, ends = np.unique(hashes, return_inverse=True)
        entries = np.ones(len(ends), bool), (ends, np.roll(ends, len(links)))
        adjacency = sparse.csr_array(entries, (len(keys), len(keys))).astype(np.float32)
        degrees = adjacency.sum(1)
        root = sparse.diags_array((degrees + degrees.mean()) ** -0.5)
        eigenvalues, vectors = _leading_modes(root @ adjacency @ root, len(self))
        vectors = root @ vectors
        self.keys.copy_(torch.from_numpy(keys))
        self.vectors.copy_(torch.from_numpy(vectors / np.sqrt(np.square(vectors).mean(0))))
        self.eigenvalues.copy_(torch.from_numpy(eigenvalues).clamp(min=0))
        self.mean_degree.fill_(float(degrees.mean()))

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        assert documents.metadata is not None, "a corpus with links has metadata"
        nodes, known = self._find(documents.metadata["id"])
        places = self.vectors[nodes] * self.eigenvalues * known[:, None]
        if NEIGHBOURS in documents.metadata.column_names:
            placed = self._beside(*from_lists(documents.metadata[NEIGHBOURS]))
            places = torch.where(known[:, None], places, placed)
        eigenvalues = self.eigenvalues
        weights = (self.raw_time.exp() * (eigenvalues / eigenvalues[0] - 1) / 2).exp()
        y = places * (weights * (eigenvalues > 0) / (weights * eigenvalues).norm())
        features = y * (y.square().sum(1, keepdim=True) + FAINT).rsqrt()
        return *self.scaled(features), np.arange(len(documents))

    def _beside(self, neighbours: pa.Array, offsets: np.ndarray) -> Tensor:
        """p(x) of documents with these neighbours, of which only those in the graph count."""
        nodes, known = self._find(neighbours)
        starts, weights = torch.as_tensor(offsets[:-1], device=nodes.device), known.float()
        sums, degrees = (
            nn.functional.embedding_bag(
                nodes, table, starts, mode="sum", per_sample_weights=weights
            )
            for table in (self.vectors, self.vectors.new_ones(len(self.vectors), 1))
        )
        return sums / (degrees + self.mean_degree)

    def _find(self, ids: pa.Array | pa.ChunkedArray) -> tuple[Tensor, Tensor]:
        """Each id's node, and whether it has one."""
        hashes = torch.as_tensor(_hashes(ids), device=self.keys.device)
        nodes = torch.searchsorted(self.keys, hashes).clamp(max=len(self.keys) - 1)
        return nodes, self.keys[nodes] == hashes


def _hashes(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """SipHash under a fixed key: the same in every process."""
    return pd.util.hash_array(ids.to_numpy(False), categorize=False).view(np.int64)


def _leading_modes(matrix: sparse.sparray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The greatest eigenvalues of a symmetric matrix with a spectrum in (-1, 1), with vectors.

    Subspace iteration has a fixed cost, and does not mind the repeated eigenvalues of graphs.
    Adding 1/2 makes every positive eigenvalue larger in size than every negative one.
    """
    size = matrix.shape[0]
    start = repeatable().standard_normal((size, min(size, count + SPARE_MODES)), np.float32)

    def multiply(vectors: Tensor) -> Tensor:
        product = vectors.numpy()
        for _ in range(POWERS):
            product = matrix @ product + product / 2
        return torch.from_numpy(product)

    def orthonormalise(vectors: Tensor) -> Tensor:
        return torch.linalg.qr(vectors)[0].contiguous()

    basis = leading_subspace(multiply, orthonormalise, torch.from_numpy(start), ROUNDS).numpy()
    eigenvalues, rotation = np.linalg.eigh(basis.T @ (matrix @ basis))
    leading = np.argsort(-eigenvalues)[:count]
    return eigenvalues[leading], basis @ rotation[:, leading]
