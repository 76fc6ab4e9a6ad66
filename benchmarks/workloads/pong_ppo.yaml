# PPO on pixels with the Nature CNN, cut short: it measures speed and learns nothing yet.
env: {id: ALE/Pong-v5, num_envs: 8}
agent:
  name: ppo
  gamma: 0.99
  lr: 0.00025
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 0.5
  rollout_steps: 128
  gae_lambda: 0.95
  entropy: 0.01
  normalize_advantages: true
  epochs: 4
  batch_size: 256
  clip: 0.1
steps: 40960
eval: {every: null, episodes: 1}
