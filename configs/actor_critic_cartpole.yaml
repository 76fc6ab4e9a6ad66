env: {id: CartPole-v1, num_envs: 8}
agent:
  name: actor-critic
  network: {hidden: [64, 64], activation: tanh, layer_norm: false}
  gamma: 0.995
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 16
  gae_lambda: 0.95
  normalize_advantages: true
  entropy: 0.01
steps: 150000
