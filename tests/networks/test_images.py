import gzip

import numpy as np
import pytest

from archscout.errors import DataError
from archscout.networks.images import load_images, load_test_images

Image = pytest.importorskip("PIL.Image", reason="needs the extra torch")


def load(source, **settings):
    return load_images(source, **{"image_size": None, "validation": 0.25, "max_images": None, "seed": 0} | settings)


def same(first, second):
    return all(map(np.array_equal, (*first.train, *first.validation), (*second.train, *second.validation)))


def save_folder(folder, images, labels, names=("a", "b", "c"), suffix="png"):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[label] / f"{index:03}.{suffix}")
    return folder


def save_idx(file, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    file.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def test_the_split_is_seeded_disjoint_and_in_proportion():
    labels = np.repeat([0, 1, 2], [80, 40, 1])
    source = np.arange(121, dtype=np.uint8).reshape(-1, 1, 1), labels
    data = load(source)
    assert np.bincount(data.validation.labels).tolist() == [20, 10]
    assert sorted([*data.train.images.ravel(), *data.validation.images.ravel()]) == list(range(121))
    assert all((labels[split.images.ravel()] == split.labels).all() for split in (data.train, data.validation))
    assert same(data, load(source)) and not same(data, load(source, seed=1))
    capped = load(source, max_images=30)
    assert np.bincount(capped.train.labels).tolist() == [20, 10]
    assert np.array_equal(capped.validation.images, data.validation.images)


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: {"x": x, "y": y},
        lambda x, y: {"X": x.astype(int), "Y": y.astype(float)},
        lambda x, y: {"images": x[..., None], "labels": np.array(["a", "b", "c"])[y]},
        lambda x, y: {"x_train": x[:, None], "y_train": np.eye(3)[y], "x_test": x[:1], "y_test": y[:1]},
        lambda x, y: {"train_images": x, "train_labels": 10 * y[:, None] + 1},
    ],
)
def test_the_usual_forms_of_npz_read_alike(tmp_path, stripes, form):
    np.savez(tmp_path / "data.npz", **form(*stripes(24)))
    assert same(load(tmp_path / "data.npz"), load(stripes(24)))


def test_colour_may_come_first_or_last():
    images, labels = np.random.default_rng(0).random((8, 3, 6, 5)), np.arange(8) % 2
    assert same(load((images, labels)), load((images.transpose(0, 2, 3, 1), labels)))
    assert load((images, labels)).train.images.shape[1:] == (3, 6, 5)


def test_a_test_split_is_read_only_on_request(tmp_path, stripes):
    (x, y), (x_test, y_test) = stripes(24), stripes(6, seed=1)
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    save_folder(tmp_path / "folder" / "train", x, y)
    save_folder(tmp_path / "folder" / "Test", x_test, y_test)
    (tmp_path / "idx").mkdir()
    for name, array in {"train-images-idx3": x, "train-labels-idx1": y}.items():
        save_idx(tmp_path / "idx" / f"{name}-ubyte.gz", array)
    for name, array in {"t10k-images-idx3": x_test, "t10k-labels-idx1": y_test}.items():
        save_idx(tmp_path / "idx" / f"{name}-ubyte.gz", array)

    def pairs(*splits):
        return {(image.tobytes(), label) for split in splits for image, label in zip(*split, strict=True)}

    for source in (tmp_path / "data.npz", tmp_path / "folder", tmp_path / "idx"):
        data = load(source)
        assert pairs(data.train, data.validation) == pairs((x, y))
        assert pairs(load_test_images(source, data, None)) == pairs((x_test, y_test))


def test_a_validation_split_of_the_data_is_used_as_it_is(tmp_path, stripes):
    save_folder(tmp_path / "train", *stripes(12))
    save_folder(tmp_path / "val", stripes(2, seed=1)[0], [2, 2])
    data = load(tmp_path)
    assert (len(data.train.labels), data.validation.labels.tolist()) == (12, [2, 2])


def test_a_folder_as_people_keep_it(tmp_path, stripes):
    images, labels = stripes(12)
    clean, untidy = (save_folder(tmp_path / name, images, labels, ("bus", "car", "train")) for name in ("a", "b"))
    for junk in ("bus/._000.png", "bus/Thumbs.db", ".ipynb_checkpoints/0.png", "__MACOSX/bus/0.png", "README.txt"):
        (untidy / junk).parent.mkdir(parents=True, exist_ok=True)
        (untidy / junk).write_text("not an image")
    (untidy / "car" / "001.png").rename(untidy / "car" / "001.PNG")
    Image.fromarray(images[0].astype(np.uint16) * 257).save(untidy / "bus" / "000.png")
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(images[3])).save(untidy / "bus" / "003.png", exif=exif)
    assert load(untidy).classes == ["bus", "car", "train"]
    assert same(load(untidy), load(clean))


def test_mixed_sizes_and_modes_are_brought_to_one(tmp_path):
    for index, (mode, side) in enumerate([("RGB", 200), ("L", 20), ("RGBA", 64), ("P", 30), ("CMYK", 99)] * 2):
        (folder := tmp_path / "ab"[index // 5]).mkdir(exist_ok=True)
        Image.new("RGB", (side, 50), "white").convert(mode).save(folder / f"{index}.tif")
    assert load(tmp_path).train.images.shape[1:] == (3, 64, 64)
    small = load(tmp_path, image_size=(8, 10)).train.images
    assert small.shape[1:] == (3, 8, 10) and (small == 255).all()


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    drawing = np.zeros((8, 4, 4, 4), np.uint8)
    drawing[:, 0, :, 3] = 255
    image = load(save_folder(tmp_path, drawing, np.arange(8) % 2)).train.images[0]
    assert (image[:, 0] == 0).all() and (image[:, 1:] == 128).all()


def test_arrays_are_cropped_and_scaled_to_the_size_asked_for(torch):
    images = np.zeros((8, 8, 16), np.uint8)
    images[:, :, 4:12] = 200
    assert np.array_equal(load((images, np.arange(8) % 2), image_size=(4, 4)).train.images, np.full((6, 1, 4, 4), 200))


X, Y = np.zeros((8, 6, 6), np.uint8), np.arange(8) % 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pixels": X, "y": Y}, "holds .*pixels.*expected x and y"),
        ({"x_test": X, "y_test": Y}, "expected x and y"),
        ({"x": X, "y": Y, "x_val": X}, "both images and labels"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y + 1}, "validation images have the class 2"),
        ({"x": X, "y": Y, "x_val": X / 255, "y_val": Y}, "validation images are .* float32"),
        ({"x": X, "y": Y[:5]}, "8 images and 5 labels"),
        ({"x": X.reshape(8, -1), "y": Y}, r"are \[8, 36\]"),
        ({"x": X * np.nan, "y": Y}, "image 0 .* NaN"),
        ({"x": X, "y": Y / 2}, "label 1 is 0.5"),
        ({"x": X, "y": Y * 0}, "at least two"),
        ({"x": X, "y": np.arange(8)}, "leaves none for validation"),
        ({"x": X, "y": Y.astype(object)}, "cannot be read"),
    ],
)
def test_a_bad_npz_says_why(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(DataError, match=message):
        load(tmp_path / "data.npz")


def test_a_bad_folder_says_why(tmp_path):
    with pytest.raises(DataError, match="there is nothing at"):
        load(tmp_path / "missing")
    with pytest.raises(DataError, match="a subfolder for each class"):
        load(tmp_path)
    broken = save_folder(tmp_path / "outer" / "test", X, Y) / "a" / "000.png"
    with pytest.raises(DataError, match="split 'test' but no 'train'"):
        load(tmp_path / "outer")
    with pytest.raises(DataError, match=r"so try .*outer"):
        load(tmp_path)
    broken.write_bytes(broken.read_bytes()[:45])
    with pytest.raises(DataError, match=r"000\.png cannot be read"):
        load(tmp_path / "outer" / "test")
    with pytest.raises(DataError, match=r"not an \.npz"):
        load(broken)


def test_images_beyond_memory_are_refused_before_they_are_read(tmp_path):
    with pytest.raises(DataError, match="smaller image_size"):
        load(save_folder(tmp_path, X, Y), image_size=(10**6, 10**6))
