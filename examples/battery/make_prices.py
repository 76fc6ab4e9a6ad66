"""Writes prices.csv: made-up hourly electricity prices for 120 days of each of four years."""

import numpy as np

rng = np.random.default_rng(0)
hour = np.arange(24)
shape = 20 * np.exp(-((hour - 8) ** 2) / 6) + 45 * np.exp(-((hour - 19) ** 2) / 6)  # morning and evening
sun = 35 * np.exp(-((hour - 13) ** 2) / 10)
with open("prices.csv", "w") as file:
    file.write("year,price\n")
    for year in np.repeat([2022, 2023, 2024, 2025], 120):
        day = rng.normal(60, 15) + rng.uniform(0.4, 1.6) * shape - rng.uniform(0, 1.5) * sun
        file.writelines(f"{year},{price:.0f}\n" for price in day + rng.normal(0, 4, 24))
