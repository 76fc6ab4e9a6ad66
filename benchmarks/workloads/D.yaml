# A2C: one update for every five steps of eight environments.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: actor-critic
  gamma: 0.99
  lr: 0.0007
  network: {hidden: [64, 64], activation: tanh, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 0.5
  rollout_steps: 5
  gae_lambda: 1.0
  entropy: 0.0
  normalize_advantages: false
steps: 100000
eval: {every: null, episodes: 1}
