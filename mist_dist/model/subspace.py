"""Leading eigenvectors at a fixed cost, however close their eigenvalues are."""

from collections.abc import Callable

from torch import Tensor

type Map = Callable[[Tensor], Tensor]


def leading_subspace(multiply: Map, orthonormalise: Map, start: Tensor, rounds: int) -> Tensor:
    """Subspace iteration: a (size, n) basis for a symmetric matrix's n leading eigenvectors.

    `multiply` applies the matrix, or a power of it, to a basis.
    """
    basis = start
    for _ in range(rounds):
        basis = orthonormalise(multiply(basis))
    return basis
