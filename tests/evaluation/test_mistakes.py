from kcfs.evaluation.mistakes import confusion_matrix, find_mistakes
from kcfs.evaluation.scores import Evaluation
from tests.boxes import lattice
from tests.helpers import make_detections, make_sample, peak_mib


def test_the_confusion_of_ten_thousand_classes_is_as_large_as_what_occurs():
    names, boxes = [str(index) for index in range(10_000)], lattice(4)
    found = make_detections(boxes[1:], [0.9] * 3, [5, 9999, 7], names)
    evaluation = Evaluation([(make_sample(boxes[:3], [1, 5, 6]), found)], names)
    cells, mib = peak_mib(lambda: confusion_matrix(evaluation, find_mistakes(evaluation)))
    assert mib < 10
    assert cells == {(10_000, 1): 1, (5, 5): 1, (9999, 6): 1, (7, 10_000): 1}
