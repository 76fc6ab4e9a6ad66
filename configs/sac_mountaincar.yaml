# Only a push that lasts finds the flag. Without one, the agent learns to save fuel and stand still.
env: MountainCarContinuous-v0
agent:
  name: sac
  gamma: 0.99
  network: {hidden: [64, 64], layer_norm: true}
  batch_size: 64
  n_step: 3
  push: {start: 2.0, end: 0.0, steps: 6000}
steps: 12000
