data:
  text: text
  time: time
  id: id
  features:
  - author
  list_separators: {}
  links: links.csv
  encoding: utf-8
  sheet: null
  date_format: null
  day_first: null
  decimal: null
  language: none
  stop_words: []
  keep_words: []
  phrases: 1
  min_df: 2
  max_words: null
  passage: 100
  holdout: 0.02
model:
  kind: ktm
  topics: 3
  likelihood: mixture
  word_kernel: linear
  latent_size: 6
  inducing_words: 200
  word_sharing: true
  embeddings: null
  time_grid: 1
  topic_kernel: matern32
  topic_knots: null
  prevalence_kernel: matern32
  prevalence_knots: 8
  kernel: null
  correlations: true
  correlation_kernel: squared_exponential
  correlation_knots: 8
  sharpness: 0.04
train:
  epochs: 6.0
  seed: 0
  batch_tokens: 1000
  micro_batches: 1
  drawn_words: 512
  sweeps: 3
  overshoot: 5.0
  rate: 0.07
  word_rate: 0.2
  temperature: 0.2
  precision: float32
cluster:
  workers: 1
  device: cpu
  threads: 1
  address: null
  retries: 3
  timeout_seconds: 600
checkpoint:
  every_seconds: 120.0
  keep: 2
tracking:
  enabled: false
  uri: null
  experiment: mist
  name: null
  parent: null
  wait_seconds: 90.0
