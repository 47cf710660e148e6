# A training loop that reports each epoch, with poor trials stopped early.
function: grovetune.workloads.torch_digits:train
metric: {name: loss, goal: minimize}
early_terminate: {type: auto, step: epoch, max_iter: 27}
run_cap: 80
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1}
  momentum: {min: 0.0, max: 0.98}
  weight_decay: {distribution: log_uniform_values, min: 1e-6, max: 1e-1}
  dropout: {min: 0.0, max: 0.8}
  width: {distribution: q_log_uniform_values, min: 8, max: 256, q: 8}
  batch_size: {values: [64, 128, 256]}
