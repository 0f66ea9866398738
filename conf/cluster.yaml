# A large vocabulary on a Ray cluster. docs/scale.md says how to size one.
#   mist submit s3://bucket/corpus --out s3://bucket/runs/first --address URL --config conf/cluster.yaml
data:
  min_df: 2
  max_words: 10000000
model:
  topics: 30
train:
  epochs: 2
  micro_batches: 8  # in a step, so that up to eight workers all have work after a resume
cluster:
  workers: 4
  retries: 5
checkpoint:
  every_seconds: 300
tracking:
  experiment: large-vocabulary
