# Double DQN with 5-step returns. Observations and rewards are normalised by default.
# Exploring to the end keeps failures in view, and so keeps the greedy policy steady.
env: CartPole-v1
agent:
  name: dqn
  gamma: 0.995
  lr: {start: 3e-3, end: 2e-5}
  network: {hidden: [64, 64]}
  epsilon: {start: 1.0, end: 0.3, fraction: 0.2}
  batch_size: 64
  learning_starts: 1000
  train_every: 4
  target_every: 100
  n_step: 5
  double: true
steps: 30000
eval: {every: 15000, episodes: 10}
