# Tabular Q-learning on the slippery lake.
env: FrozenLake-v1
agent:
  name: linear-vfa
  method: q-learning
  features: one-hot
  trace_lambda: 0
  lr: {start: 0.1, end: 0.002}
  epsilon: {start: 1.0, end: 0.2}
steps: 300000
eval: {episodes: 500}
