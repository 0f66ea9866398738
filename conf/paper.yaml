# The State of the Union experiment of the MIST paper: its likelihood, kernels and sizes.
# On whole speeches its topics are eras more than subjects. The defaults give more readable ones.
#   mist example --out runs/paper --config conf/paper.yaml
data:
  passage: 0  # whole speeches
  max_words: 4583
model:
  topics: 20
  likelihood: product
  word_kernel: squared_exponential
  latent_size: 10
  inducing_words: 200
  topic_kernel: matern32
  topic_knots: 15
  time_grid: 15
  prevalence_kernel: squared_exponential
  prevalence_knots: 20
  correlation_kernel: squared_exponential
  correlation_knots: 15
  anchors: false
  change_points: false
  sharpness: 0  # the paper has no such term
train:
  epochs: 24
  temperature: 0.1
