# True online Expected SARSA(lambda) with tile coding.
env: MountainCar-v0
agent:
  name: linear-vfa
  method: expected-sarsa
  features: {name: tiles, tilings: 32, tiles: 12}
  traces: true-online
  trace_lambda: 0.7
  gamma: 1.0
  lr: {start: 0.8, end: 0.01}
  scale_lr: true  # alpha is lr / tilings
  epsilon: {start: 0.1, end: 0.0, fraction: 0.7}
steps: 300000
