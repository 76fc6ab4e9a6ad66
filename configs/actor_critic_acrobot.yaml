env: {id: Acrobot-v1, num_envs: 8}
agent:
  name: actor-critic
  network: {hidden: [64, 64], activation: tanh, layer_norm: false}
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 8
  gae_lambda: 0.9
  normalize_advantages: false
  entropy: 0
steps: 250000
