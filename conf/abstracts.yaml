# A spreadsheet of papers with its own column names, and phrases such as "neural network".
#   mist train papers.xlsx --out runs/papers --config conf/abstracts.yaml
data:
  text: abstract
  time: year
  id: doi
  phrases: 2
model:
  topics: 30
