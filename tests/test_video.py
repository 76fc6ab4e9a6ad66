import sys
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

import rlcli
from rlcli.evaluation import video


class Ramp(gym.Env):
    """Its picture brightens at each step. Its sides are odd, which H.264 does not allow."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    length, windows = 3, []

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        if self.render_mode == "human":
            self.windows.append(self.time)
        return 0, self.np_random.random() + action, self.time == self.length, False, {}

    def render(self):
        return np.full((201, 211, 3), 50 * self.time % 256, np.uint8)


def variant(**members):
    return type("Variant", (Ramp,), members)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = {"agent": "linear-vfa", "steps": 10, "eval": {"episodes": 1}}
    return rlcli.train(config, env=Ramp, out=tmp_path_factory.mktemp("video") / "run")


@pytest.fixture(autouse=True)
def _no_display(monkeypatch):
    monkeypatch.setattr(video, "_has_display", lambda: False)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "MUJOCO_GL"):
        monkeypatch.setenv(name, "")


def brightness(file):
    frames = imageio_ffmpeg.read_frames(str(file))
    next(frames)
    return [frame[0] for frame in frames]


@pytest.mark.parametrize("name", ["out.gif", "new folder/-a:b %d.MP4"])
def test_the_first_episodes_are_recorded_and_all_are_scored(run, name):
    result = rlcli.evaluate(run, env=Ramp, episodes=8, stochastic=True, video=name)
    assert result.returns == rlcli.evaluate(run, env=Ramp, episodes=8, stochastic=True).returns
    assert (result.video, result.shown) == (Path(name), video.MOST_EPISODES)
    np.testing.assert_allclose(brightness(Path(name).absolute()), [0, 50, 100, 150] * result.shown, atol=4)


def test_an_endless_episode_is_cut_short(run, monkeypatch):
    monkeypatch.setattr(video, "MOST_SECONDS", 2)
    result = rlcli.evaluate(run, env=variant(length=500), episodes=2, video="out.mp4")
    assert (result.shown, result.lengths, len(brightness("out.mp4"))) == (1, [500, 500], 20)


def test_a_small_picture_of_floats_is_enlarged(run):
    rlcli.evaluate(
        run, env=variant(render=lambda self: np.full((10, 10, 3), 0.5)), episodes=1, video="out.gif"
    )
    picture = Image.open("out.gif").convert("RGB")
    assert (picture.size, picture.getpixel((0, 0))) == ((200, 200), (127, 127, 127))


def test_the_command_records_with_no_display(cli):
    rlcli.train(
        {"env": "CartPole-v1", "agent": "linear-vfa", "steps": 10, "eval": {"episodes": 1}}, out="run"
    )
    done = cli("eval", "run", "env.max_episode_steps=5", "--episodes", 2, "--video", "a.gif", "--json")
    frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open("a.gif"))]
    assert done.json["video"] == "a.gif" and len(frames) == 12
    assert frames[0].shape == (400, 600, 3) and (frames[0] != frames[5]).any()


def test_render_draws_to_a_window(run, monkeypatch):
    monkeypatch.setattr(video, "_has_display", lambda: True)
    env = variant(windows=[])
    assert rlcli.evaluate(run, env=env, episodes=2, render=True).shown == 2
    assert env.windows == [1, 2, 3] * 2


def needs_pygame(self):
    raise gym.error.DependencyNotInstalled


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (Ramp, {"video": "out.avi"}, r"\.gif or \.mp4"),
        (Ramp, {"video": "out.gif", "render": True}, "--video or --render"),
        (Ramp, {"video": Path(__file__) / "out.gif"}, "Cannot write"),
        (variant(metadata={}), {}, "render_modes.*needs 'rgb_array'"),
        (variant(__init__=lambda self: None), {}, "must take render_mode"),
        (variant(render=gym.Env.render), {}, r"needs a render\(\)"),
        (variant(render=lambda self: None), {}, r"returned None. It must be \(height, width, 3\)"),
        (variant(mujoco_renderer=None), {}, "apt install libosmesa6"),
        (variant(render=needs_pygame), {}, r"pip install '\.\[video\]'"),
        (variant(render=lambda self: np.zeros((9 + self.time, 9, 3), "u1")), {}, "one size"),
    ],
)
def test_bad_input_leaves_no_file(run, env, options, cause, monkeypatch):
    monkeypatch.setattr(video, "find_library", lambda name: None)
    with pytest.raises(rlcli.InputError, match=cause):
        rlcli.evaluate(run, env=env, **{"video": "out.gif"} | options)
    assert not list(Path().iterdir())


def test_a_missing_extra_or_display_is_reported_before_the_run_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(rlcli.InputError, match=r"pip install '\.\[video\]'"):
        rlcli.evaluate("absent", video="out.gif")
    with pytest.raises(rlcli.InputError, match=r"needs a display.*--video"):
        rlcli.evaluate("absent", render=True)
