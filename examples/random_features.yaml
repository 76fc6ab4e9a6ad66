env: MountainCar-v0
agent:
  name: linear-vfa
  method: sarsa
  features:
    name: random_features.py:RandomFeatures
    kwargs: {count: 200, frequency: 6}
steps: 50000
