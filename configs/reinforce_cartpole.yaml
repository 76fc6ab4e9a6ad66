env: CartPole-v1
agent:
  name: reinforce
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 3e-3, end: 1e-4}
  episodes: 2
  credit: discounted
  baseline: value
  entropy: 0.01
steps: 150000
