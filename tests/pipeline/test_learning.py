from support.pipeline import frcnn, read


def test_a_short_demo_learns_to_find_held_out_shapes(tmp_path):
    assert frcnn("demo", "--out", tmp_path, "--steps", 150) == 0
    scores = read(tmp_path / "scores.json")
    # A detector that found every shape but guessed its class would score about a third.
    assert scores["figures"]["AP50"] > 0.7
    assert len(list((tmp_path / "pictures").glob("*.jpg"))) == 12
