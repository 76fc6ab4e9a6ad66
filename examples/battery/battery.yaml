env:
  id: battery.py:Battery
  kwargs: {csv: prices.csv, years: [2022, 2023]}
agent: dqn
eval:
  env: {kwargs: {years: [2024]}}
  episodes: 50
stop: {seconds: 6}
