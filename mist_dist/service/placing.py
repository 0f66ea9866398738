"""Where a command's work runs."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from mist_dist.service.resources import local_device
from mist_dist.settings.service import ClusterSettings
from mist_dist.threads import default_threads, usable_cores


def workers_of(cluster: ClusterSettings) -> AbstractContextManager[ClusterSettings]:
    """Joins Ray if it is needed, and gives the settings with nothing left open."""
    if cluster.uses_ray:
        from mist_dist.service.ray.cluster import connected

        return connected(cluster)
    device = local_device(cluster.device)
    threads = cluster.threads or default_threads(usable_cores())
    return nullcontext(replace(cluster, workers=1, device=device.type, threads=threads))
