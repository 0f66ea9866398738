"""A RUN as a job: resuming, its lock, signals, tracking and Ray."""
