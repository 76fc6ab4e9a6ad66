env: MountainCar-v0
agent: linear-vfa
steps: 300000
