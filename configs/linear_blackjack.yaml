# Tabular Q-learning.
env: Blackjack-v1
agent:
  name: linear-vfa
  method: q-learning
  features: one-hot
  gamma: 1.0
  trace_lambda: 0
  lr: {start: 0.02, end: 0.001}
  epsilon: {start: 1.0, end: 0.3}
steps: 300000
eval: {episodes: 2000}
