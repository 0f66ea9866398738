# The Kernel Topic Model on the State of the Union addresses:
#   mist train mist_dist/data/sotu.parquet --out runs/ktm --config conf/ktm.yaml
#   mist effects runs/ktm
data:
  features: [president]
  max_words: 5000
model:
  kind: ktm
  topics: 10
  kernel: rq(time, length=5) + president
