"""Labels as people save them, top-1 by counting, and mAP on cases worked out by hand."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

from edgekiln import InputError
from edgekiln.data.coco import Annotations
from edgekiln.data.labels import read_classes
from edgekiln.data.scoring import Scorer
from tests.recipes.kitchen import constant_model, identity, job

NAMES = ["cats/a, b.jpg", "é 2.png", "x/7.jpg"]
CLASSIFIER = job(identity((1, 4)))


@pytest.mark.parametrize(
    "text",
    [
        "7.jpg 999\na, b.jpg 3\né 2.png   0\n",
        '\ufefffile,label\r\n"a, b.jpg",3\r\né 2.png, 0\r\n\r\n7.jpg,999\r\n,\r\n',
        "My labels;\n\nName;Class\ncats\\a, b.jpg;3,0\ne\u0301 2.png;0\n./x/7.jpg;999\n# The end",
        "3\t/data/cats/a, b.jpg\n5\t/data/dogs/a, b.jpg\n0\té 2.png\n999\t7.jpg",
        ',label_name,path,label\n0,cat,"a, b.jpg",3.0\n1,,é 2.png,0.0\n2,dog,7.jpg,999.0',
        'id,class\n"a, b",3\né 2,0\n7,999',
        "3\n0\n9.990000000000000000e+02\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, "utf-8", newline="")
    assert read_classes(tmp_path / "labels.csv", NAMES) == [3, 0, 999]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a, b.jpg 3\n7.jpg 1\nc.jpg 1", "no label for 'é 2.png'"),
        ("dogs/a, b.jpg;3", "no label for 'cats/a, b.jpg'"),
        ("a, b.jpg;3\na, b.jpg;4", "conflicting labels for 'cats/a, b.jpg'"),
        ("a.jpg,1\nb.jpg,cat", "line 2 .* not 'b.jpg,cat'"),
        ("a.jpg,1\nb.jpg,-1", "line 2"),
        ("a.jpg;1.000", "line 1"),
        ("a.jpg;0.5", "line 1"),
        ("0,a.jpg,1", "line 1 .* head the right ones"),
        ("tench\ngoldfish", "no line with a class index"),
        ("1\n2", "2 labels for 3 samples, so 'x/7.jpg' has none"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_classes(tmp_path / "labels.txt", NAMES)


def echo(inputs):
    return {"y": inputs["x"]}


def test_top_1_from_each_kind_of_label(tmp_path):
    answers, labels = np.eye(4, dtype=np.float32)[[0, 1, 3, 3]], [0, 1, 2, 3]
    np.savez(stack := tmp_path / "stack.npz", x=answers, labels=labels)
    np.save(tmp_path / "labels.npy", np.float32(labels)[:, None])
    for label, answer in zip(labels, answers, strict=True):
        (tmp_path / f"classes/{label:03}").mkdir(parents=True)
        np.save(tmp_path / f"classes/{label:03}/a.npy", answer)
    for data, given in [
        (stack, stack),
        (stack, str(tmp_path / "labels.npy")),
        (tmp_path / "classes", tmp_path / "classes"),
        (iter(answers), labels),
    ]:
        scorer = Scorer(CLASSIFIER.samples(data), given)
        assert (scorer.metric, scorer.count) == ("top-1", 4)
        assert (scorer.score(echo), scorer.score(lambda x: {"y": -x["x"]})) == (0.75, 0)
    for given, message in [
        ([1, 2, 3, 4], r"npz\[3\]' has the label 4, but the model's classes are 0 to 3"),
        ([0, 1, 2, 0.5], "one class index"),
        (tmp_path, "not in a folder named by its class"),
        ("a.json", "need a recipe that decodes boxes"),
    ]:
        with pytest.raises(InputError, match=message):
            Scorer(CLASSIFIER.samples(stack), given).score(echo)


@pytest.fixture
def coco(tmp_path):
    """Ids are out of order, quoted or 0, and one image is not in the folder."""
    file = {
        "images": [{"id": i, "file_name": f"val/{name}.png"} for i, name in enumerate("ab")],
        "categories": [{"id": "90"}, {"id": "100"}, {"id": 3}],
        "annotations": [
            {"id": i, "image_id": i, "category_id": 90, "bbox": [0, 0, 32, 32]} for i in range(2)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(file))
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    return tmp_path / "coco.json"


def test_map_counts_doubtful_boxes_and_prints_nothing(coco, capsys):
    def detector(width, label, score=0.01):
        rows = np.zeros((1, 21, 7), np.float32)
        rows[0, 0, :5] = width / 16, 1, np.log(width / 8), np.log(2), score
        rows[0, 0, 5 + label] = 1
        return {"y": rows}

    samples = job(constant_model((1, 3, 32, 32), **detector(16, 1)), "yolox").samples(coco.parent)
    scorer = Scorer(samples, coco)
    # An overlap of 11.5/16 passes five of the ten thresholds.
    for answer, expected in [((16, 1), 1), ((11.5, 1), 0.5), ((16, 0), 0), ((16, 1, 0), 0)]:
        assert scorer.score(lambda _, a=answer: detector(*a)) == pytest.approx(expected)
    assert (scorer.metric, capsys.readouterr().out) == ("mAP", "")


def test_bad_annotations_are_explained(coco, monkeypatch):
    with pytest.raises(InputError, match=r"no label for 'c\.png'"):
        Annotations(coco, ["a.png", "c.png"])
    result = {"boxes": np.ones((1, 4)), "scores": np.ones(1), "classes": np.array([3])}
    with pytest.raises(InputError, match=r"class 3, but .* only 3 categories"):
        Annotations(coco, ["a.png"]).mean_average_precision([result])
    for text, reason in ("{}", "'images' is missing"), ("[]", ""), ("{", "Expecting"):
        coco.write_text(text)
        with pytest.raises(InputError, match=f"not a file of COCO annotations: {reason}"):
            Annotations(coco, ["a.png"])
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    with pytest.raises(InputError, match=r"pip install 'edgekiln\[coco\]'"):
        Annotations(coco, ["a.png"])
