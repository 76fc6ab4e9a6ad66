import numpy as np
from battery import BUY, HOLD, SELL


def timer(observation: np.ndarray) -> int:
    """Buy in the midday sun, and sell in the evening peak."""
    hour = observation[0]
    if 11 <= hour < 15:
        return BUY
    return SELL if hour >= 17 else HOLD
