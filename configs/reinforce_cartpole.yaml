env: CartPole-v1
agent:
  name: reinforce
  lr: {start: 3e-3, end: 1e-4}
  episodes: 2
  credit: discounted
  baseline: value
steps: 100000
