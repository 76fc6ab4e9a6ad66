"""A network of your own: a residual MLP, for any of the neural agents."""

from pydantic import Field
from torch import Tensor, nn

import rlcli


class Residual(nn.Module):
    class Settings(rlcli.Settings):
        """The config's `agent.network.kwargs`."""

        width: int = Field(64, ge=1)
        blocks: int = Field(2, ge=0)

    def __init__(self, settings: Settings, inputs: int, images: list[tuple[int, ...]], outputs: int) -> None:
        super().__init__()
        width = settings.width
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())
            for _ in range(settings.blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        """`x` is [batch, inputs], already normalised and one-hot. Any images would follow it."""
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)
