import json

from tests.helpers import scenes, write, write_dataset

LABELS = scenes(4)


def test_every_problem_is_listed_in_one_pass(cli, tmp_path):
    write_dataset(tmp_path, LABELS)
    write(tmp_path / "labels/scene0.txt", "0 1 2\n9 0.5 0.5 0.1 0.1\n")
    write(tmp_path / "labels/scene1.txt", "0 0.5 0.5 0.1 0.1\n0 0.5 x 0.1 0.1\n")
    write(tmp_path / "images/scene2.png", "")
    problems = json.loads(cli("dataset", "--data", ".", "--json", status=1).out)["problems"]
    found = [(problem["file"].rpartition("scene")[2], problem["line"]) for problem in problems]
    assert found == [("0.txt", 1), ("0.txt", 2), ("1.txt", 2), ("2.png", None)]
    assert "Errors: 4" in cli("dataset", "--data", ".", status=1).out
    assert (tmp_path / "runs/dataset/exp/samples.jpg").exists()
    assert "Errors: 4. Warnings: 0" in cli("dataset", "--data", ".", status=1).out
