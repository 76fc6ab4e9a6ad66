# What `rlcli tune` searches for each agent, unless it is given a space. A file for --space has the
# form of one section. LOW..HIGH is a range and a list is a choice.
dqn:
  agent.lr.start: 2e-4..5e-3
  agent.n_step: [1, 3, 5, 10]
  agent.batch_size: [32, 64, 128]
  agent.train_every: [1, 2, 4, 8]
  agent.target_every: 50..2000
  agent.epsilon.fraction: 0.05..0.45
  agent.gamma: [0.95, 0.98, 0.99, 0.995]
ppo:
  agent.lr.start: 1e-4..5e-3
  agent.rollout_steps: [128, 256, 512, 1024, 2048]
  agent.batch_size: [64, 128, 256]
  agent.epochs: [4, 10, 20]
  agent.gae_lambda: 0.8..1.0
  agent.entropy: [0, 0.001, 0.01]
  agent.gamma: [0.9, 0.98, 0.99, 0.995]
actor-critic:
  agent.lr.start: 2e-4..1e-2
  agent.rollout_steps: [8, 16, 32, 64, 128]
  agent.gae_lambda: 0.7..1.0
  agent.entropy: [0, 0.001, 0.01]
  agent.gamma: [0.9, 0.98, 0.99, 0.995]
reinforce:
  agent.lr.start: 3e-4..2e-2
  agent.episodes: [1, 2, 4, 8]
  agent.entropy: [0, 0.001, 0.01]
  agent.gamma: [0.95, 0.98, 0.99, 0.995]
sac:
  agent.lr.start: 5e-4..5e-3
  agent.n_step: [1, 2, 3, 5]
  agent.tau: 0.005..0.05
  agent.target_std.start: 0.08..0.4
  agent.push.start: 0.0..3.0
  agent.gamma: [0.95, 0.98, 0.99, 0.995]
linear-vfa:
  agent.lr.start: 0.01..1.0
  agent.scale_lr: [true]
  agent.trace_lambda: 0.0..0.95
  agent.epsilon.start: 0.05..1.0
critic:
  agent.lr.start: 2e-4..2e-2
  agent.rollout_steps: [8, 16, 32, 64, 128]
  agent.gae_lambda: 0.0..1.0
