# True online SARSA(lambda) with tile coding.
env: {id: MountainCar-v0, num_envs: 1}
agent:
  name: linear-vfa
  method: sarsa
  traces: true-online
  trace_lambda: 0.9
  gamma: 1.0
  lr: 0.0125
  epsilon: 0.0
  features: {name: tiles, tilings: 8, tiles: 8}
steps: 50000
eval: {every: null, episodes: 1}
