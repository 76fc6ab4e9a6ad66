# Tabular Q-learning. Taxi is deterministic, so large steps are safe.
env: Taxi-v4
agent:
  name: linear-vfa
  method: q-learning
  features: one-hot
  trace_lambda: 0
  lr: 0.9
  epsilon: {start: 0.5, end: 0.1}
steps: 150000
eval: {every: 15000, episodes: 100}
