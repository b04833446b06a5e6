import gzip
import struct
import zlib

import numpy as np
import pytest

from archscout.errors import DataError
from archscout.networks.training._images.data import load_images, load_test_images

Image = pytest.importorskip("PIL.Image", reason="needs the extra torch")


def load(source, **settings):
    return load_images(source, **{"image_size": None, "validation": 0.25, "max_images": None, "seed": 0} | settings)


def same(first, second):
    return all(map(np.array_equal, (*first.train, *first.validation), (*second.train, *second.validation), strict=True))


def everything(data):
    return np.concatenate([data.train.images, data.validation.images])


def contents(images):
    return sorted(image.tobytes() for image in images)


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
        Image.new("L", (side, 50), 20 * index).convert(mode).save(folder / f"{index}.tif")
    assert load(tmp_path).train.images.shape[1:] == (3, 64, 64)
    small = everything(load(tmp_path, image_size=(8, 10)))
    assert small.shape[1:] == (3, 8, 10)
    assert sorted(np.unique(image).tolist() for image in small) == [[level] for level in range(0, 200, 20)]


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    drawing = np.zeros((8, 4, 4, 4), np.uint8)
    drawing[:, 0, :, 3] = 255
    image = load(save_folder(tmp_path, drawing, np.arange(8) % 2)).train.images[0]
    assert (image[:, 0] == 0).all() and (image[:, 1:] == 128).all()


def test_arrays_are_cropped_and_scaled_to_the_size_asked_for(torch):
    images = np.zeros((8, 8, 16), np.uint8)
    images[:, :, 4:12] = 200
    assert np.array_equal(load((images, np.arange(8) % 2), image_size=(4, 4)).train.images, np.full((6, 1, 4, 4), 200))


X, Y = np.random.default_rng(0).integers(0, 256, (8, 6, 6), np.uint8), np.arange(8) % 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pixels": X, "y": Y}, "holds .*pixels.*expected x and y"),
        ({"x_test": X, "y_test": Y}, "expected x and y"),
        ({"x": X, "y": Y, "x_val": X}, "both images and labels"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y + 1}, "validation images have the class 2"),
        ({"x": X, "y": Y, "x_val": X / 255, "y_val": Y}, "validation images are .* float32"),
        ({"x": X / 255, "y": Y, "x_val": X.astype(int), "y_val": Y}, "validation images are .* uint8"),
        ({"x": X.astype(int) * 16, "y": Y, "x_val": X, "y_val": Y}, "validation images are .* uint8"),
        ({"x": X, "y": Y, "x_val": X[::2], "y_val": Y[::2]}, "class 0 is in the validation split too"),
        ({"x": X[Y], "y": Y}, r"8 images \(2 without copies\)"),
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


def save_tree(root, folders):
    """Four images in each folder, whose first pixel is the folder's place in the list."""
    for place, folder in enumerate(folders.split()):
        images = np.random.default_rng(place).integers(0, 256, (4, 3, 3), np.uint8)
        images[:, 0, 0] = place
        save_folder(root, images, [0] * 4, [folder])
    return root


def places(split):
    return sorted(set(split.images[:, 0, 0, 0].tolist()))


@pytest.mark.parametrize(
    ("folders", "held", "test"),
    [
        ("training_set/a training_set/b test_set/a test_set/b", [0, 1], [2, 3]),
        ("TrainData/a TrainData/b valset/a valset/b Testing/a", [2, 3], [4]),
        ("train2017/a train2017/b val2017/b", [2], None),
        ("seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a seg_pred/seg_pred", [0, 1], [2]),
        ("train/a/images train/b/images val/a/images samples", [2], None),
        ("train/a train/b test/a test_old/a test_old/b", [0, 1], [2]),
        ("train_images/a train_images/b test_images", [0, 1], None),
        ("train/a train/b unlabelled", [0, 1], None),
        ("training_set/a training_set/b", [0, 1], None),
    ],
)
def test_splits_are_known_by_a_word_of_their_names(tmp_path, folders, held, test):
    data = load(save_tree(tmp_path, folders))
    assert (data.classes, places(data.train), places(data.validation)) == (["a", "b"], [0, 1], held)
    if test:
        assert places(load_test_images(tmp_path, data, None)) == test
    else:
        with pytest.raises(DataError, match=r"no test split|no images in subfolders"):
            load_test_images(tmp_path, data, None)


@pytest.mark.parametrize(
    "folders",
    [
        "cat/images dog/images",
        "cat/siamese cat/manx dog/pug dog/boxer",
        "cat/1/frames cat/2/frames dog/3/frames dog/4/frames",
        "bullet_train test_tube flask",
        "bullet_train/a bullet_train/b bus/c bus/d car",
    ],
)
def test_classes_may_have_subfolders_and_any_names(tmp_path, folders):
    assert load(save_tree(tmp_path, folders)).classes == sorted({folder.split("/")[0] for folder in folders.split()})


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("learn/a learn/b check/a check/b", "'check', 'learn'.* as splits do"),
        ("1/a 1/b 2/a 2/b 3/a 3/b", "as splits do"),
        ("one/a one/b two/B two/c", "as splits do"),
        ("one/a one/b two/a unlabelled", "as splits do"),
        ("one/x/a one/x/b two/y/z/a two/y/z/b", "as splits do"),
        ("a/train a/test b/train b/test", "as splits do"),
        ("train/a train/b holdout/a holdout/b", "as splits do"),
        ("train/day/a train/day/b train/night/a train/night/b", "'day', 'night'.* as splits do"),
        ("train/a train/b train_extra/a train_extra/b", "training splits"),
        ("train/a train/b val1/a val2/a", "validation splits"),
        ("labelled/a labelled/b test_images", "but no 'train'"),
        ("train_images test_images", "no images in subfolders"),
        ("train/steam train/diesel bus car", "may be a class or a split"),
    ],
)
def test_folders_that_may_be_splits_are_never_taken_for_classes(tmp_path, folders, message):
    with pytest.raises(DataError, match=message):
        load(save_tree(tmp_path, folders))


def test_links_are_followed_but_not_in_circles(tmp_path):
    save_tree(tmp_path / "store", "a b")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "train").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "a" / "up").symlink_to(tmp_path / "store")
    assert same(load(tmp_path / "data"), load(save_tree(tmp_path / "plain", "a b")))


def png(levels):
    """Of 16 bits, since Pillow writes those only in grey."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels))
    parts = [b"IHDR" + header, b"IDAT" + rows, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts
    )


def tiff(levels, order="<", deflate=False, planar=1):
    height, width, channels = levels.shape
    strip = levels.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 1 if channels == 1 else 2}
    tags |= {273: 256, 277: channels, 278: height, 279: len(strip), 284: planar}
    head = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags))
    head += b"".join(struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    return head.ljust(256, b"\0") + strip


def netpbm(levels):
    height, width, channels = levels.shape
    return f"P{5 if channels == 1 else 6} {width} {height} 65535 ".encode() + levels.astype(">u2").tobytes()


WRITERS = {
    "png": png,
    "tif": tiff,
    "big.tif": lambda levels: tiff(levels, ">"),
    "deflated.tif": lambda levels: tiff(levels, deflate=True),
    "big.deflated.tif": lambda levels: tiff(levels, ">", deflate=True),
    "ppm": netpbm,
}


def save_deep(folder, images, suffix="png"):
    for index, levels in enumerate(images):
        (folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        (folder / "ab"[index % 2] / f"{index}.{suffix}").write_bytes(WRITERS[suffix](levels))
    return folder


def deep_images(bits, channels, seed=0):
    return np.random.default_rng(seed).integers(0, 2**bits, (8, 5, 6, channels))


def levels_of(images, white):
    return contents((images * float(white)).round().astype(int).transpose(0, 2, 3, 1))


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_files_keep_every_level(tmp_path, suffix, channels, bits):
    data = load(save_deep(tmp_path, deep_images(bits, channels), suffix))
    assert levels_of(everything(data), 2**bits - 1) == contents(deep_images(bits, channels))
    assert f"divided by {2**bits - 1}" in data.describe_input()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_deep_file_may_be_transparent(tmp_path, channels):
    images = deep_images(12, channels + 1)
    images[..., -1] = 65535
    images[:, 0, :, -1] = 0
    expected = images[..., :-1].copy()
    expected[:, 0] = round(4095 * 128 / 255)
    assert levels_of(everything(load(save_deep(tmp_path, images))), 4095) == contents(expected)


def test_deep_files_are_scaled_without_losing_levels(tmp_path):
    images = np.broadcast_to(np.arange(40000, 40008).reshape(8, 1, 1, 1), (8, 9, 12, 3))
    small = everything(load(save_deep(tmp_path, images), image_size=(4, 4)))
    assert levels_of(small, 65535) == contents(images[:, :4, :4])


@pytest.mark.parametrize("factor", [1, 257])
def test_bytes_in_deep_files_read_as_bytes(tmp_path, factor):
    images = deep_images(6, 3)
    shallow = save_folder(tmp_path / "shallow", images.astype(np.uint8), Y)
    assert load(save_deep(tmp_path / "deep", images * factor)).digest == load(shallow).digest


def test_files_of_mixed_depths_share_one_scale_with_the_test_split(tmp_path):
    deep, dark = deep_images(12, 1), deep_images(7, 1, seed=1)
    save_folder(save_deep(tmp_path / "train", deep), X[:, :5], Y)
    save_deep(tmp_path / "test", dark)
    data = load(tmp_path)
    assert levels_of(everything(data), 4095) == contents([*deep, *(X[:, :5, :, None] / 255 * 4095).round().astype(int)])
    for source in (tmp_path, (dark, ["a"] * 8)):
        assert levels_of(load_test_images(source, data, None).images, 4095) == contents(dark)


def test_deep_colour_that_would_be_misread_is_refused(tmp_path):
    (save_deep(tmp_path, deep_images(12, 3)) / "a" / "planes.tif").write_bytes(tiff(deep_images(12, 3)[0], planar=2))
    with pytest.raises(DataError, match=r"planes\.tif .* not interleaved"):
        load(tmp_path)


def test_a_dark_split_of_deep_arrays_is_not_taken_for_bytes(tmp_path):
    bright, dark = (deep_images(bits, 1).astype(np.uint16) for bits in (12, 7))
    for train, other in ((bright, dark), (dark, bright)):
        np.savez(tmp_path / "data.npz", x=train, y=Y, x_val=other, y_val=Y, x_test=dark, y_test=Y)
        data = load(tmp_path / "data.npz")
        test = load_test_images(tmp_path / "data.npz", data, None)
        for split, given in ((data.train, train), (data.validation, other), (test, dark)):
            assert split.images.dtype == np.float32
            assert levels_of(split.images, 1) == contents(given.astype(int))


@pytest.mark.parametrize("seed", range(30))
def test_copies_stay_on_one_side_whatever_their_labels(seed):
    rng = np.random.default_rng(seed)
    originals = rng.integers(0, 60, 150)
    labels = np.where(rng.random(150) < 0.9, originals % 3, rng.integers(0, 8, 150))
    data = load((originals.reshape(-1, 1, 1), labels), seed=seed)
    train, held = (split.images.ravel().tolist() for split in (data.train, data.validation))
    assert not set(train) & set(held)
    assert sorted(train + held) == sorted(originals)
    assert set(data.train.labels) == set(range(len(data.classes)))
    assert 0.1 < len(held) / 150 < 0.4


def test_a_placeholder_with_many_copies_is_not_held_out():
    source = np.arange(100).clip(40).reshape(-1, 1, 1), np.arange(100) % 2
    assert all(40 not in load(source, seed=seed).validation.images for seed in range(20))


def test_without_copies_the_split_is_the_one_that_earlier_results_had():
    data = load((np.arange(12).reshape(-1, 1, 1), np.arange(12) % 2))
    assert (data.train.images.ravel().tolist(), data.validation.images.ravel().tolist()) == (
        [0, 5, 6, 11, 10, 3, 8, 1],
        [2, 9, 4, 7],
    )


def test_copies_are_found_across_formats_and_taken_out_of_a_given_training_split(tmp_path, stripes):
    images, labels = stripes(24)
    save_folder(save_folder(tmp_path / "train", images, labels), images, labels[::-1], suffix="bmp")
    data = load(tmp_path)
    assert not set(contents(data.train.images)) & set(contents(data.validation.images))
    save_folder(tmp_path / "val", images[:6], labels[:6], suffix="tif")
    data = load(tmp_path)
    assert contents(data.validation.images) == contents(images[:6])
    assert contents(data.train.images) == contents([*images[6:], *images[6:]])
