"""Settings of where a run trains, how often it saves and where it is tracked."""

from dataclasses import dataclass

from mist_dist.errors import require, require_choice


@dataclass
class ClusterSettings:
    """Where the workers run.

    Attributes:
        workers: One by default. On a joined cluster, one per GPU, else one per node.
        min_workers: The fewest that a run goes on with on a joined cluster, until there are more.
        device: `auto` takes CUDA where there is a GPU.
        threads: CPU threads per worker. By default `OMP_NUM_THREADS`, else a machine's workers
            share its cores, up to 8.
        address: A running Ray cluster to join, such as `auto`. Without it, several workers get
            a private cluster on this machine.
        retries: How often training restarts from its last checkpoint after a worker dies.
        timeout_seconds: The longest wait for another worker, or for the cluster to free resources.
    """

    workers: int | None = None
    device: str = "auto"
    threads: int | None = None
    address: str | None = None
    retries: int = 3
    timeout_seconds: int = 600
    min_workers: int = 1

    def __post_init__(self) -> None:
        require_choice("cluster.device", self.device, "auto", "cpu", "cuda")
        for name in ("workers", "min_workers", "threads", "timeout_seconds"):
            value = getattr(self, name)
            require(value is None or value >= 1, f"cluster.{name}", "at least 1", value)
        require(self.retries >= 0, "cluster.retries", "at least 0", self.retries)

    @property
    def uses_ray(self) -> bool:
        return self.address is not None or (self.workers or 1) > 1


@dataclass
class CheckpointSettings:
    """How often an unfinished run saves, and how many whole checkpoints it keeps."""

    every_seconds: float = 120.0
    keep: int = 2

    def __post_init__(self) -> None:
        require(
            self.every_seconds >= 0, "checkpoint.every_seconds", "at least 0", self.every_seconds
        )
        require(self.keep >= 1, "checkpoint.keep", "at least 1", self.keep)


@dataclass
class TrackingSettings:
    """Where MLflow records the run.

    Attributes:
        uri: By default `MLFLOW_TRACKING_URI`, else `mlflow.db` in the working directory.
        name: The MLflow run's name; by default the name of the RUN folder.
        parent: The id of an MLflow run to nest this one under.
        wait_seconds: How long an ended run waits for MLflow to take its last metrics.
    """

    enabled: bool = True
    uri: str | None = None
    experiment: str = "mist"
    name: str | None = None
    parent: str | None = None
    wait_seconds: float = 90.0

    def __post_init__(self) -> None:
        require(bool(self.experiment), "tracking.experiment", "a name", self.experiment)
        require(self.wait_seconds >= 0, "tracking.wait_seconds", "at least 0", self.wait_seconds)
