env: CartPole-v1
agent:
  name: cross_entropy.py:CrossEntropy
  lr: 0.01
  episodes: 16
steps: 50000
