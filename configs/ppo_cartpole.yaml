env: CartPole-v1
agent:
  name: ppo
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 1e-3, end: 1e-5}
  rollout_steps: 1024
  gae_lambda: 0.95
  epochs: 10
  batch_size: 64
  entropy: 0.01
steps: 50000
