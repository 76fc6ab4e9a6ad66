env:
  id: gridworld.py:GridWorld
  kwargs: {size: 5, slip: 0.1}
  max_episode_steps: 100
agent: linear-vfa
steps: 10000
