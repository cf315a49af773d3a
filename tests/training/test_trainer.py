import kcfs


def test_patience_stops_a_run(quick, monkeypatch):
    falling = iter(range(100, 0, -1))
    monkeypatch.setattr("kcfs.evaluation.scores.Scores.fitness", property(lambda _: next(falling)))
    assert kcfs.train(**quick | {"epochs": 50}, patience=2).metrics["epochs"] == 3
