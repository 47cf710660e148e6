# Tunes gradient boosting on scikit-learn's diabetes data.
name: demo
function: grovetune.workloads.sklearn_models:boosting
metric: {name: error, goal: minimize}
strategy: treebo
options: {initial: 16, leaf_size: 40}  # small, so that a short sweep grows a tree
run_cap: 100
seed: 0
parameters:
  learning_rate: {distribution: log_uniform_values, min: 3e-3, max: 1, default: 0.1}
  max_iter: {distribution: q_log_uniform_values, min: 5, max: 150, default: 100}
  max_leaf_nodes: {distribution: q_log_uniform_values, min: 2, max: 32, default: 31}
  min_samples_leaf: {distribution: q_log_uniform_values, min: 2, max: 120, default: 20}
  l2_regularization: {min: 0.0, max: 100.0, default: 0.0}
  max_features: {min: 0.1, max: 1.0, default: 1.0}
