"""Folders, files and iterables become a model's inputs."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from edgekiln import InputError
from edgekiln.data.samples import Samples
from edgekiln.recipes import Recipe
from tests.frontends.onnx_models import model, node, random
from tests.recipes.kitchen import identity, job

PLAIN = job(identity((1, 3, 4, 4)))
PAIR = job(model([node("Add", "a b", "y")], {"a": ("batch", 5), "b": (1, 1)}))
STACK = random(6, 3, 4, 4)


@pytest.fixture(scope="module")
def through_recipe():
    bare, halves = job(identity((1, 3, 4, 4)), Recipe()).apart()
    return lambda data, **options: Samples(data, bare.source.model.inputs, halves, **options)


def levels(samples):
    return [(x.name, x.size, x.inputs["x"].mean()) for x in samples]


def test_a_folder_of_images_as_people_have_it(tmp_path, through_recipe):
    names = ["2.PNG", "10.jpeg", "cats/a b.BMP", "cats/deep/é.tif", "z.gif"]
    strays = [".DS_Store", "._2.PNG", "Thumbs.db", "a.txt", "a.json", "labels.npy", ".git/a.png"]
    for name in names + strays:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("stray")
    for i, name in enumerate(names):
        Image.new("L", (5 + i, 20), 16 * i).save(tmp_path / name)
    (tmp_path / "cats/loop").symlink_to(tmp_path)
    expected = [(name, (20, 5 + i), 16 * i) for i, name in enumerate(names)]
    assert levels(through_recipe(tmp_path)) == expected
    assert levels(through_recipe(tmp_path, most_files=2)) == [expected[0], expected[2]]
    (tmp_path / "cats/bad.jpg").touch()
    with pytest.raises(InputError, match=r"cannot read the image .*cats/bad\.jpg"):
        list(through_recipe(tmp_path))


def test_with_a_recipe_bytes_are_images_and_floats_are_inputs(tmp_path, through_recipe):
    pixels = np.full((7, 9, 3), 5, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    items = [pixels, {"image": pixels}, Image.new("L", (9, 7), 5), tmp_path / "a.png", [pixels] * 2]
    found = levels(through_recipe([*items[:-1], np.array(items[-1]), np.float32(STACK[:1] > 9)]))
    assert [x[1:] for x in found] == [((7, 9), 5)] * 6 + [(None, 0)]


@pytest.mark.parametrize(
    "stack", [STACK, STACK[:, None], np.asfortranarray(STACK)], ids=["rows", "batches", "fortran"]
)
@pytest.mark.parametrize("name", ["s.npy", "s.npz"])
def test_a_stack_is_read_row_by_row(tmp_path, name, stack):
    (np.save if name == "s.npy" else np.savez_compressed)(tmp_path / name, stack)
    samples = PLAIN.samples(tmp_path)
    assert [x.name for x in samples] == [f"{name}[{i}]" for i in range(6)]
    np.testing.assert_array_equal([x["x"] for x in samples.inputs()], STACK[:, None], strict=True)


def test_single_samples_need_no_batch_axis(tmp_path):
    for i, array in enumerate([STACK[:1], STACK[1], np.asfortranarray(STACK[2])]):
        np.save(tmp_path / f"{i}.npy", array)
    np.save(tmp_path / "labels.npy", [1, 2, 3])
    found = list(PLAIN.samples(tmp_path, ignore=[tmp_path / "labels.npy"]))
    assert [x.name for x in found] == ["0.npy", "1.npy", "2.npy"]
    np.testing.assert_array_equal([x.inputs["x"] for x in found], STACK[:3, None])


def test_several_inputs_go_by_name(tmp_path):
    a, b = random(3, 5), random(3, 1)
    np.savez(tmp_path / "s.npz", labels=[0, 1, 2], b=b, a=a)
    found = list(PAIR.samples(tmp_path / "s.npz").inputs())
    np.testing.assert_array_equal([np.c_[x["a"], x["b"]][0] for x in found], np.c_[a, b])
    (whole,) = PAIR.samples({"a": a, "b": b[:1]})
    assert whole.inputs["a"].shape == (3, 5)


@pytest.mark.parametrize(
    ("declared", "shapes", "expected"),
    [
        (("batch", 5), None, [(1, 5)] * 4),
        (("frames", 5), None, [(4, 5)]),
        (("batch", 5), {"x": (4, 5)}, [(4, 5)]),
    ],
)
def test_only_a_batch_is_cut_up(declared, shapes, expected):
    samples = job(identity(declared), shapes=shapes).samples([random(4, 5)])
    assert [x["x"].shape for x in samples.inputs()] == expected


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_memory_does_not_grow_with_the_stack(tmp_path, save):
    save(tmp_path / "big", np.zeros((400, 25_000), np.float32))
    samples = job(identity((1, 25_000))).samples(tmp_path)
    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in samples), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 2_000_000) == (400, True)


@pytest.mark.parametrize("is_on_disk", [True, False])
def test_a_few_samples_come_from_all_over(tmp_path, is_on_disk):
    np.save(tmp_path / "a.npy", STACK[:4])
    np.save(tmp_path / "b.npy", STACK[4:])
    samples = PLAIN.samples(tmp_path if is_on_disk else iter(STACK))
    np.testing.assert_array_equal([x["x"][0] for x in samples.inputs(3)], STACK[::2])
    assert len(list(samples.inputs(5))) == 5


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "holds no data; fill it with"),
        (lambda path: Image.new("L", (1, 1)).save(f"{path}.png"), "images need a recipe"),
        (lambda path: np.save(path, STACK[:0]), "holds no samples"),
        (lambda path: np.save(path, STACK.astype(float)), "a.npy.*must be float32, not float64"),
        (lambda path: np.save(path, STACK.T), r"a.npy.*\(1, 3, 4, 4\), not \(4, 4, 3, 6\)"),
        (lambda path: np.save(path, np.r_[STACK, STACK * np.nan]), "a.npy.*NaN.* in row 6"),
        (lambda path: np.save(path, {"x": 1}), "a.npy.*pickled"),
        (lambda path: np.savez(path, p=STACK, q=STACK), "called 'x', but it holds 'p', 'q'"),
        (lambda path: path.with_suffix(".npz").write_bytes(b"PK.."), "a.npz.*not a zip"),
        (lambda path: path.with_suffix(".npy").touch(), "a.npy.*neither"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, write, message):
    write(tmp_path / "a")
    with pytest.raises(InputError, match=message):
        list(PLAIN.samples(tmp_path))


def test_a_stack_that_is_cut_short_is_named(tmp_path):
    np.save(path := tmp_path / "a.npy", STACK)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"a\.npy.*cut short"):
        list(PLAIN.samples(path))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "not int"),
        ("absent", "no file or folder 'absent'"),
        ([STACK[0], (STACK[0], 3)], "item 1 .*not tuple"),
        ([Image.new("L", (1, 1))], "item 0 .*need a recipe"),
    ],
)
def test_other_bad_data_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        list(PLAIN.samples(data))
