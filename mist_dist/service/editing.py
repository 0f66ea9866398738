"""The whole of `mist edit`."""

from dataclasses import replace

from mist_dist import storage
from mist_dist.model.edits import Edits
from mist_dist.service.recipe import Recipe
from mist_dist.service.run import attach_results
from mist_dist.service.tracking.tracker import Tracker
from mist_dist.settings.service import TrackingSettings
from mist_dist.training.fitted import Fitted
from mist_dist.training.layout import RunFolder


def edit_run(fitted: Fitted, edits: Edits, out: storage.Url, tracking: TrackingSettings) -> None:
    """Save a loaded model with other edits as the RUN `out`, and as a new run in MLflow."""
    assert fitted.run is not None
    run, base = RunFolder(storage.absolute(out)), storage.redact(storage.absolute(fitted.run.url))
    replace(fitted, edits=edits).save(run.url)
    if recipe := Recipe.load(fitted.run.record):  # which leads the report to the dataset
        replace(recipe, base=base, dataset=None).save(run.record)
    if tracking.enabled:
        with Tracker(tracking, run.name, run.tracking) as tracker:
            tracker.begin({"run": str(run), "base": base, "edits": edits.to_json()})
            attach_results(tracker, run)
