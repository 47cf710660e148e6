program: train.py
method: random
seed: 0
metric: {name: loss}
parameters:
  x: {min: 0.0, max: 1.0}
points_to_evaluate: [{x: 0.5}, {x: 0.75}, {x: 0.25}]
concurrency: 1
run_cap: 4
