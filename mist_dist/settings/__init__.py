"""Every setting's type, default and check. `mist_dist.config` loads them."""

from dataclasses import dataclass, field

from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.settings.service import CheckpointSettings, ClusterSettings, TrackingSettings


@dataclass
class Settings:
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    checkpoint: CheckpointSettings = field(default_factory=CheckpointSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
