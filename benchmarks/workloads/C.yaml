# PPO with many epochs over short rollouts.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: ppo
  gamma: 0.98
  lr: 0.001
  network: {hidden: [64, 64], activation: tanh, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 0.5
  rollout_steps: 32
  gae_lambda: 0.8
  entropy: 0.0
  normalize_advantages: true
  epochs: 20
  batch_size: 256
  clip: 0.2
steps: 100000
eval: {every: null, episodes: 1}
