# A conditional space: only some kernels have a degree or an offset.
function: grovetune.workloads.sklearn_models:svm
metric: {name: error, goal: minimize}
run_cap: 60
parameters:
  kernel: {values: [rbf, poly, sigmoid]}
  C: {distribution: log_uniform_values, min: 1e-2, max: 1e4}
  gamma: {distribution: log_uniform_values, min: 1e-6, max: 1}
  degree: {min: 2, max: 5, when: {kernel: poly}}
  coef0: {min: -1.0, max: 2.0, when: {kernel: [poly, sigmoid]}}
