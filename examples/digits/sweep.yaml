program: train.py
command: ["${interpreter}", "${program}", "--folder=${trial_dir}", "--seed=${seed}", "${args}"]
metric: {name: val_loss, goal: minimize}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.3, default: 1e-3}
  weight_decay: {distribution: log_uniform_values, min: 1e-6, max: 1, default: 1e-4}
  width: {values: [16, 32, 64, 128], default: 32}
early_terminate: {type: auto, step: epoch}
noisy: true
run_cap: 300
