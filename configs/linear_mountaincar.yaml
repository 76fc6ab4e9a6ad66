# True online SARSA(lambda) with tile coding. Weights of 0 are optimistic here, which is all the exploring it needs.
env: MountainCar-v0
agent:
  name: linear-vfa
  method: sarsa
  features: {name: tiles, tilings: 16, tiles: 8}
  traces: true-online
  trace_lambda: 0.9
  gamma: 1.0
  lr: {start: 0.5, end: 0.01}
  scale_lr: true
  epsilon: 0.0
steps: 300000
