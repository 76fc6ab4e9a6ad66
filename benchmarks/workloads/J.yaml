# Recurrent PPO on CartPole without its velocities.
env: {id: ../environments.py:cartpole_without_velocities, num_envs: 8}
agent:
  name: ppo
  memory: 64
  gamma: 0.98
  lr: 0.001
  network: {hidden: [64], activation: relu, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 0.5
  rollout_steps: 32
  gae_lambda: 0.8
  epochs: 10
  batch_size: 256
  clip: 0.2
  entropy: 0.0
  normalize_advantages: true
steps: 25600
eval: {every: null, episodes: 1}
