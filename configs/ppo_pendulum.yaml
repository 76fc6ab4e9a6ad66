env: {id: Pendulum-v1, num_envs: 4}
agent:
  name: ppo
  gamma: 0.97
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 256
  gae_lambda: 0.9
  epochs: 10
  batch_size: 64
  initial_std: 1.0
  entropy: 0.03  # without it the spread collapses before the swing-up is found
steps: 100000
