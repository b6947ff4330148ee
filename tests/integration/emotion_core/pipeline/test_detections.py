from tests.support.footage import compose_transient_faces, write_video
from tests.support.search_comparison import compare_searches


def test_small_faces_that_appear_mid_shot_are_detected(engine, data, tmp_path, workspace):
    clip = write_video(tmp_path / "small.mp4", compose_transient_faces(data / "videos", 8, seed=1))
    counts = compare_searches(engine, clip, workspace)
    assert counts["faces"] > 260 and counts["matched"] / counts["faces"] >= 0.98
