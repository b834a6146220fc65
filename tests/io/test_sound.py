import av
import numpy as np
import pytest
from support import make_video, scene

from movos.io.sources import open_source
from movos.io.video_writer import write_video

IMAGES = scene(5, 48)[0] * 5


def converted(path, suffix):
    source = open_source(path)
    write_video(output := path.with_name(f"out{suffix}"), source, source.frames)
    return output


def sound_of(path, **options):
    """The first channel at 48 kHz, and the layout."""
    with av.open(str(path), options=options) as container:
        resampler = av.AudioResampler("fltp", rate=48000)
        frames = [each for frame in container.decode(audio=0) for each in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].layout.name


def times_of(path):
    return [float(frame.time) for frame in open_source(path).frames]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_what_an_edit_trimmed_off_is_neither_played_nor_stored(suffix, tmp_path):
    whole, trimmed = make_video(tmp_path / "whole.mp4", IMAGES, sound="aac"), tmp_path / "trimmed.mp4"
    # As editors trim without encoding again: every packet stays, and the first 0.6 s get negative times.
    with av.open(str(whole)) as source, av.open(str(trimmed), "w") as output:
        streams = [output.add_stream_from_template(each) for each in source.streams]
        for packet in source.demux():
            if packet.size:
                shift, packet.stream = round(0.6 / packet.time_base), streams[packet.stream.index]
                packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
                output.mux(packet)
    assert len(sound_of(trimmed, ignore_editlist="1")[0]) > 0.9 * 48000
    result = converted(trimmed, suffix)
    assert len(sound_of(result, ignore_editlist="1")[0]) / 48000 == pytest.approx(0.42, abs=0.04)
    assert times_of(result) == pytest.approx(np.arange(10) / 25, abs=0.002)


def test_a_sound_track_that_is_switched_off_stays_out(tmp_path):
    data = bytearray((path := make_video(tmp_path / "a.mp4", IMAGES, sound="aac")).read_bytes())
    data[data.rindex(b"tkhd") + 7] = 0
    path.write_bytes(data)
    with av.open(str(converted(path, ".mp4"))) as container:
        assert not container.streams.audio


@pytest.mark.parametrize(
    ("name", "sound", "tone", "suffix"),
    [
        ("a.wmv", "wmav2", {"rate": 44100, "bit_rate": 64000}, ".mp4"),
        ("a.mkv", "mp3", {"rate": 11025}, ".mp4"),
        ("a.mkv", "mp3", {}, ".m4v"),
        ("a.mkv", "ac3", {"layout": "5.1(side)"}, ".mp4"),
    ],
)
def test_sound_that_cannot_be_copied_is_encoded_whole(name, sound, tone, suffix, tmp_path):
    samples, layout = sound_of(converted(make_video(tmp_path / name, IMAGES, sound=sound, tone=tone), suffix))
    assert len(samples) / 48000 == pytest.approx(1, abs=0.15)
    assert layout == ("5.1" if sound == "ac3" else "mono")


@pytest.mark.parametrize(("sound", "second_layout"), [("aac", "mono"), ("ac3", "5.1(side)")])
def test_recordings_that_were_joined_stay_in_step(sound, second_layout, tmp_path, caplog):
    layouts = ["mono", second_layout] * 3
    parts = [make_video(tmp_path / "a.ts", IMAGES, sound=sound, tone={"layout": x}).read_bytes() for x in layouts]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    result = converted(tmp_path / "joined.ts", ".mp4")
    times, (samples, _) = times_of(result), sound_of(result)
    assert (len(times), caplog.text) == (150, "")
    assert len(samples) / 48000 == pytest.approx(times[-1] + 0.04, abs=0.06)
