"""`rlcli eval --video` and `--render`: an evaluation whose first episodes are recorded or shown."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from ctypes.util import find_library
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlcli.envs.making import Recipe
from rlcli.errors import InputError, JobError, import_extra, missing_extra
from rlcli.evaluation.baselines import Rule
from rlcli.evaluation.policy import PathLike
from rlcli.evaluation.scoring import Evaluation, Player, evaluate
from rlcli.store.outputs import writing

MOST_EPISODES = 5
ENOUGH_SECONDS = 20  # of footage, after which no episode begins
MOST_SECONDS = 120  # of footage, at which an episode is cut short

_DEFAULT_FPS = 30
_SMALLEST_SIDE = 200  # pixels; a smaller picture is enlarged
# For each format: ffmpeg's codec, pixel format, filters and other options. A palette for each frame lets a
# GIF stream, but then ffmpeg's differences between frames are wrong, so they are off. Browsers slow down
# a GIF of more than 50 frames a second.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_ENCODINGS = {
    ".mp4": ("libx264", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2", ["-f", "mp4"]),
    ".gif": ("gif", "pal8", f"fps=min(source_fps\\,50),{_PALETTES}", ["-f", "gif", "-gifflags", "0"]),
}
_OFFSCREEN_OPENGL = {"osmesa": "OSMesa", "egl": "EGL"}  # MuJoCo's name for each, and its library's


class _Enough(Exception):
    """Ends the showing."""


def watch(
    path: PathLike | Rule, *, video: PathLike | None = None, render: bool = False, **options: Any
) -> Evaluation:
    """`evaluate`, with its first episodes saved as a .gif or .mp4, or shown in a window. All are scored."""
    if video is None and not render:
        return evaluate(path, **options)
    if video is not None and render:
        raise InputError("An environment draws either to a window or to a file. Give --video or --render.")
    file = None if video is None else Path(video).expanduser()
    if file and file.suffix.lower() not in _ENCODINGS:
        raise InputError(f"Cannot save a video as {file}. End its name with .gif or .mp4.")
    if file:
        import_extra("imageio_ffmpeg", "video", "--video")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not _has_display():
        if render:
            raise InputError("--render needs a display, and there is none here. Use --video out.gif instead.")
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    mode, shown = "rgb_array" if file else "human", 0

    def preview(recipe: Recipe, play: Player) -> None:
        nonlocal shown
        with closing(recipe.make(render_mode=mode)) as env:
            _require_drawable(env, recipe, mode)
            fps = env.metadata.get("render_fps") or _DEFAULT_FPS
            if file is None:  # an environment in human mode draws each step by itself
                shown = _show(env, play, fps, lambda: None)
            else:
                with writing(file) as partial, _recorder(env, fps, partial, file.suffix.lower()) as record:
                    shown = _show(env, play, fps, record)

    result = evaluate(path, preview=preview, **options)
    return replace(result, video=file, shown=shown)


def _has_display() -> bool:
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _require_drawable(env: gym.Env, recipe: Recipe, mode: str) -> None:
    """Draw one picture, and explain a failure to."""
    name = recipe.settings.id
    if mode not in (modes := env.metadata.get("render_modes", [])):
        raise InputError(
            f"{name} cannot be drawn: its metadata['render_modes'] is {list(modes)}. It needs '{mode}' "
            "there, and a render() that does so."
        )
    if hasattr(env.unwrapped, "mujoco_renderer") and not (_has_display() or os.environ.get("MUJOCO_GL")):
        if not (
            found := [backend for backend, library in _OFFSCREEN_OPENGL.items() if find_library(library)]
        ):
            raise InputError(
                f"With no display, {name} needs OSMesa or EGL to be drawn. On Debian: apt install libosmesa6"
            )
        os.environ["MUJOCO_GL"] = found[0]
    try:
        env.reset(seed=0)
        _frame(env) if mode == "rgb_array" else env.render()
    except gym.error.DependencyNotInstalled:
        raise missing_extra(f"Drawing {name}", "video") from None
    except NotImplementedError:
        raise InputError(f"{name} cannot be drawn: it needs a render() method.") from None
    except Exception as error:
        if recipe.is_users or isinstance(error, InputError):
            raise
        raise InputError(f"{name} cannot be drawn here: {error!r}. Check the graphics libraries.") from None


def _frame(env: gym.Env) -> np.ndarray:
    frame = np.asarray(drawn := env.render())
    if frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        found = f"shape {frame.shape}" if frame.ndim else repr(drawn)
        raise InputError(f"The environment's render() returned {found}. It must be (height, width, 3) bytes.")
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    return np.ascontiguousarray(frame, np.uint8)


def _show(env: gym.Env, play: Player, fps: float, record: Callable[[], None]) -> int:
    """Play the first episodes, and return how many were begun."""
    frames = begun = 0

    def on_step(episode: int) -> None:
        nonlocal frames, begun
        is_new = episode == begun
        if episode == MOST_EPISODES or frames >= fps * (ENOUGH_SECONDS if is_new else MOST_SECONDS):
            raise _Enough
        frames, begun = frames + 1, episode + 1
        record()

    with suppress(_Enough):
        play(env, on_step)
    return begun


@contextmanager
def _recorder(env: gym.Env, fps: float, file: Path, kind: str) -> Iterator[Callable[[], None]]:
    """Yield a function that sends the environment's picture to ffmpeg, so that no frame is kept."""
    import imageio_ffmpeg

    height, width, _ = shape = _frame(env).shape
    codec, pixels, filters, options = _ENCODINGS[kind]
    zoom = -(-_SMALLEST_SIDE // max(height, width))
    filters = f"scale=iw*{zoom}:ih*{zoom}:flags=neighbor,{filters}"
    encoder = imageio_ffmpeg.write_frames(
        str(file.absolute()), (width, height), fps=fps, codec=codec, pix_fmt_out=pixels, quality=None,
        macro_block_size=1, ffmpeg_log_level="error", output_params=["-vf", filters, *options],
    )  # fmt: skip

    def record() -> None:
        if (frame := _frame(env)).shape != shape:
            raise InputError(f"render() returned shape {shape}, then {frame.shape}. A video needs one size.")
        encoder.send(frame)

    with closing(encoder):
        encoder.send(None)
        yield record
    if not file.stat().st_size:
        raise JobError("ffmpeg wrote no video. Its own message is above.")
