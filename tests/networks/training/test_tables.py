import csv
import json
import runpy

import numpy as np
import pytest

import archscout as nas

torch = pytest.importorskip("torch", reason="needs the extra torch")
pd = pytest.importorskip("pandas")

SPACE = nas.Chain(nas.Ordinal([16]), (0, 1))


@pytest.fixture
def houses():
    rng, n = np.random.default_rng(0), 300
    area, town = rng.uniform(30, 200, n).round(2), rng.choice(["Ås", "None", "Bergen, west"], n)
    return pd.DataFrame(
        {
            "id": rng.permutation(n) + 1000,
            "sold": pd.date_range("2020-01-01", periods=n),
            "notes": [f"viewed by visitor {row}" for row in range(n)],
            "area": area,
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.integers(0, 90, n)),
            "town": np.where(rng.random(n) < 0.1, None, town),
            "garden": rng.random(n) < 0.5,
            "price": 1e5 + 2e3 * area + 1e5 * (town == "Ås"),
        }
    )


def trainer(data, model=SPACE, **options):
    return nas.Trainer(model, data, **{"target": "price", "epochs": 5, "lr": 0.03} | options)


def test_ids_dates_and_text_are_left_out_and_the_rest_is_fitted_on_the_training_split(houses, caplog):
    data = trainer(houses).data
    assert "'id' (ids), 'sold' (dates), 'notes' (ids or free text)" in caplog.text
    area, age, town, garden = data.columns
    training = houses[np.isin(houses["area"].astype(np.float32), data.train.inputs[0][:, 0])]
    assert len(training) < 280
    assert area["mean"] == pytest.approx(data.train.inputs[0][:, 0].mean()) != pytest.approx(houses["area"].mean())
    assert (age["median"], age["has_missing"]) == (np.nanmedian(data.train.inputs[0][:, 1]), True)
    assert (town["categories"], garden["name"]) == (["Bergen, west", "None", "Ås"], "garden")
    assert data.preparation["target"]["mean"] == pytest.approx([data.train.targets.mean()])
    assert data.input_shapes == [(1 + 2 + 4 + 1,)]


def test_nothing_is_learnt_from_the_validation_rows(houses):
    odd = houses[250:].assign(area=1e6, town="Oslo", price=1.0)
    assert (
        trainer(houses[:250], validation=odd).data.preparation
        == trainer(houses[:250], validation=houses[250:]).data.preparation
    )
    towns = houses.assign(town=[f"town {row}" if row % 3 == 0 else "Oslo" for row in range(300)])
    data = trainer(towns).data
    assert len(data.columns[2]["categories"]) == len(np.unique(data.train.inputs[0][:, 2])) < 101
    assert set(data.validation.inputs[0][:, 2]) == {-1, 0}


def test_every_form_of_a_table_is_the_same_data(houses, tmp_path):
    pytest.importorskip("pyarrow")
    houses.to_csv(tmp_path / "plain.csv")
    houses.to_csv(tmp_path / "excel.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    houses.to_parquet(tmp_path / "typed.parquet")
    forms = [*tmp_path.iterdir(), houses.convert_dtypes(), houses.astype({"town": "category"}), houses.to_dict("list")]
    expected = trainer(houses).identity
    assert [trainer(form).identity for form in forms] == [expected] * len(forms)
    pair = trainer((houses.drop(columns="price"), houses["price"]), target=None)
    assert pair.identity["data"] == expected["data"]
    assert trainer(houses.assign(area=houses["area"] + (houses.index == 7))).identity["data"] != expected["data"]


def test_copies_under_other_ids_stay_on_one_side(houses):
    data = trainer(pd.concat([houses, houses.assign(id=houses["id"] + 5000)]), columns={"notes": "ignore"}).data
    assert len(data.validation.targets) == 60
    assert not set(data.train.fingerprints()) & set(data.validation.fingerprints())


def test_rows_without_a_target_are_left_out(houses, caplog):
    classes = np.where(houses["area"] > 100, "None", "small").astype(object)
    classes[[3, 9]] = None, "NA"
    data = trainer(houses.assign(price=classes)).data
    assert (data.classes, len(data.train.targets) + len(data.validation.targets)) == (["None", "small"], 298)
    assert "left out 2 rows of the table with no target, from row 3 on" in caplog.text


@pytest.mark.parametrize(
    ("target", "options", "classes"),
    [
        (lambda n: n % 3, {}, [0, 1, 2]),
        (lambda n: n % 3, {"task": "regression"}, None),
        (lambda n: n % 60, {}, None),
        (lambda n: n % 30, {"task": "classification"}, list(range(30))),
        (lambda n: pd.Categorical(n % 30), {}, list(range(30))),
        (lambda n: n % 2 == 0, {}, [False, True]),
    ],
)
def test_the_target_decides_the_task(houses, target, options, classes):
    found = trainer(houses.assign(price=target(np.arange(300))), **options).data.classes
    assert json.dumps(found) == json.dumps(classes)


@pytest.mark.parametrize("is_own", [False, True])
def test_every_export_takes_raw_columns_and_gives_prices(houses, tmp_path, monkeypatch, is_own):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    onnxruntime = pytest.importorskip("onnxruntime")
    model = nas.Model(lambda arch: torch.nn.Linear(8, 1), torch.zeros(1, 8))
    train = trainer(houses, model if is_own else SPACE)
    study = nas.Study(SPACE, minimize="rmse", seed=0)
    study.run(train, budget=1, progress=False)
    net = study.best.load()
    assert train.test(net, houses)["r2"] > 0.9
    new = [
        {"area": 100, "age": None, "town": "Ås", "garden": True},
        {"area": 50, "age": 3, "town": "Oslo", "garden": False},
        {"area": 150, "age": 3, "town": None, "garden": False},
    ]
    rows = net.encode(new)
    np.testing.assert_array_equal(rows, [[100, np.nan, 2, 1], [50, 3, -1, 0], [150, 3, np.nan, 0]])
    expected = net(rows).detach()
    assert expected[0].item() == pytest.approx(4e5, rel=0.1) and expected.isfinite().all()

    for name in ("net.onnx", "net.pt2", "net.py"):
        study.export(tmp_path / name)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: rows.numpy()})[0], expected, rtol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["archscout"])["columns"][2]["categories"][2] == "Ås"
    torch.testing.assert_close(torch.export.load(tmp_path / "net.pt2").module()(rows), expected)
    load = runpy.run_path(str(tmp_path / "net.py"))["load"]
    exported = load(model.build) if is_own else load()
    torch.testing.assert_close(exported(exported.encode(pd.DataFrame(new))), expected)


def test_encode_agrees_with_the_reader(houses, tmp_path):
    houses["zone"] = np.where(houses["garden"], np.nan, houses.index % 3)
    train = trainer(houses, epochs=1, columns={"zone": "category"})
    net = train.fit([])[0]
    houses.to_csv(tmp_path / "houses.csv", na_rep="")
    expected = train.data.test_batches(houses, torch.device("cpu")).rows(torch.arange(300))[0]
    with (tmp_path / "houses.csv").open(encoding="utf-8") as file:
        for rows in (houses, houses.convert_dtypes(), list(csv.DictReader(file))):
            np.testing.assert_array_equal(net.encode(rows), expected)
    assert trainer(tmp_path / "houses.csv", epochs=1, columns={"zone": "category"}).identity == train.identity


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"target": "prize"}, "unknown target column 'prize' .did you mean 'price'"),
        (None, {"target": None}, "no target; expected target= with one of"),
        (None, {"target": "notes"}, "300 classes in 300 examples"),
        (None, {"target": "town", "task": "regression"}, "expected numbers for regression"),
        (None, {"columns": {"twon": "ignore"}}, "did you mean 'town'"),
        (None, {"columns": {"town": "number"}}, r"row \d: town is"),
        (None, {"model": nas.Model(len, np.zeros((1, 4)))}, r"expected \[1, 8\], as the table gives"),
        (lambda h: h.assign(price=np.nan), {}, "no value in 'price'"),
        (lambda h: h.assign(area=h["area"].astype(object).where(h.index != 5, "12 m2")), {}, "row 5: area is '12 m2'"),
        (lambda h: h.assign(area=h["area"].where(h.index != 5, np.inf)), {}, "row 5: area is inf"),
        (lambda h: h[["id", "price"]], {}, "only 'id' .ids. besides the target"),
        (lambda h: h[:0], {}, "has no rows"),
    ],
)
def test_a_mistake_is_named(houses, change, options, message):
    with pytest.raises(nas.ArchscoutError, match=message):
        trainer(change(houses) if change else houses, **options)


def test_a_row_of_totals_and_other_spellings_are_pointed_out(houses, tmp_path, caplog):
    houses.loc[::10, "town"] = "ÅS"
    houses["fee"] = [f"${row}.50" for row in range(300)]
    (tmp_path / "sheet.csv").write_text(houses.to_csv(index=False) + "Total,,,9,9,,,9e9,\n", "utf-8")
    assert trainer(tmp_path / "sheet.csv").identity == trainer(houses).identity
    for words in ("left out line 302", "count as different values", "'fee' (numbers with a unit"):
        assert words in caplog.text


def test_a_search_file_trains_its_own_model_on_a_table(houses, tmp_path):
    from archscout.config import read_search

    houses[:250].to_csv(tmp_path / "train.csv")
    houses[250:].to_csv(tmp_path / "held.csv")
    (tmp_path / "house_net.py").write_text("import torch\nbuild = lambda arch: torch.nn.Linear(8, 1)")
    (tmp_path / "search.toml").write_text("""
        maximize = "r2"
        model = { build = "house_net.py:build", example = [1, 8] }
        train = { table = "train.csv", target = "price", validation = "held.csv", epochs = 3 }
        space.lr = [0.05]
    """)
    search = read_search(tmp_path / "search.toml")
    study = search.open_study()
    study.run(search.train, budget=1, progress=False)
    assert study.best.metrics["r2"] > 0.9 and len(search.train.data.validation.targets) == 50
