import linecache
import runpy
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import archscout as nas
from archscout._registered import OPERATIONS
from archscout.cli.app import app
from archscout.networks.export.source import source_of
from archscout.networks.training import ImageTrainer

OPS = """
import math
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn import BatchNorm2d as Norm

import archscout as nas

KERNEL = 3


def convolution(inputs, outputs, stride):
    return nn.Conv2d(inputs, outputs, KERNEL, stride, KERNEL // 2, bias=False)


class Base(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return self.norm(F.glu(self.conv(x), 1)) / math.sqrt(2)


@nas.register_op("gated")
class Gated(Base):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv, self.norm = convolution(inputs, 2 * outputs, stride), Norm(outputs)
"""
SPACE, CELL = nas.EdgeCell(2, ["gated"]), "|gated~0|"


@pytest.fixture
def ops_file(torch, tmp_path, monkeypatch):
    (tmp_path / "my_ops.py").write_text(OPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "my_ops.py"
    sys.modules.pop("my_ops", None)


@pytest.mark.parametrize("space", [SPACE, nas.DartsCell(2, ["gated"]), nas.Chain(nas.Choice(["gated"]), 3)])
def test_an_operation_is_built_counted_and_exported(torch, ops_file, run_source, draw, space):
    runpy.run_path(str(ops_file))
    arch, x = draw(space, 1)[0], torch.randn(2, 3, 9, 9)
    model, source = nas.build(space, arch, width=4).eval(), source_of(space, arch, {"width": 4})
    assert nas.cost(space, arch, width=4).params == sum(p.numel() for p in model.parameters())
    assert "nas" not in source and "my_ops" not in source
    exported = run_source(source)["Model"]().eval()
    exported.load_state_dict(model.state_dict())
    assert torch.equal(exported(x), model(x))


def test_an_operation_is_exported_whatever_its_annotations_name(torch, tmp_path, run_source):
    (tmp_path / "typed.py").write_text("""
import typing
import numpy as np
import archscout as nas
from torch import Size, nn
if typing.TYPE_CHECKING:
    from torch import Tensor
type Width = int

@nas.register_op("gated")
class Typed(nn.Conv2d):
    shape: Size
    def __init__(self, inputs: Width, outputs: np.integer, stride: int):
        super().__init__(inputs, outputs, 1, stride)
    def forward[T: Tensor](self, x: T) -> Tensor:
        return super().forward(x)
""")
    runpy.run_path(str(tmp_path / "typed.py"))
    source = source_of(SPACE, CELL, {})
    assert "import Size" in source and "numpy" not in source
    assert run_source(source)["Model"]()(torch.zeros(2, 3, 8, 8)).shape == (2, 10)


def test_a_declared_cost_equals_the_measured_one_and_makes_no_module(ops_file):
    measured = nas.cost(SPACE, CELL, ops={"gated": "my_ops:Gated"})
    nas.register_op("gated", lambda *_: 1 / 0, cost=lambda i, o, stride: (18 * i * o + 2 * o, 18 * i * o))
    assert nas.cost(SPACE, CELL) == measured


def test_an_operation_from_a_notebook_is_exported(torch, run_source, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(OPS), None, OPS.splitlines(True), "<cell 1>"))
    exec(compile(OPS, "<cell 1>", "exec"), {"__name__": "a_notebook"})
    assert run_source(source_of(SPACE, CELL, {}))["Model"]()(torch.zeros(2, 3, 8, 8)).shape == (2, 10)


def test_export_needs_the_operations_only_where_the_trainer_did_not_save_them(ops_file, stripes, tmp_path):
    runpy.run_path(str(ops_file))
    study = nas.Study(SPACE, "accuracy", path=tmp_path / "run")
    study.run(ImageTrainer(SPACE, stripes(30), epochs=1, width=2, depth=1), budget=1, progress=False)
    OPERATIONS.clear()
    assert CliRunner().invoke(app, ["export", "run"]).exit_code == 0
    assert runpy.run_path("model.py")["load"]().stage1[0].edge_0_1.conv.out_channels == 4
    wider = ["export", "run", "--width", "8", "-o", "wide.py"]
    assert "register_op" in str(CliRunner().invoke(app, wider).exception)
    assert CliRunner().invoke(app, [*wider, "--ops", "my_ops.py"]).exit_code == 0


def test_a_scripts_operation_is_trained_and_saved_in_a_worker(ops_file, tmp_path):
    search = """
import numpy as np
from archscout.networks.training import ImageTrainer
space = nas.EdgeCell(2, ["gated"])
trainer = ImageTrainer(space, (np.zeros((20, 6, 6)), np.arange(20) % 2), epochs=1, width=2, depth=1, device="cpu")
nas.Study(space, "accuracy", path="run").run(trainer, budget=1, runner="processes")
"""
    ops_file.write_text(OPS + search)
    subprocess.run([sys.executable, ops_file], check=True)
    assert "model.pt" in CliRunner().invoke(app, ["export", "run"]).output
    assert type(runpy.run_path("model.py")["load"]().stage1[0].edge_0_1).__name__ == "Gated"


def test_faulty_operations_say_why(torch):
    def unpadded(inputs, outputs, stride):
        return torch.nn.Conv2d(inputs, outputs, 3, stride)

    def foreign(inputs, outputs, stride):
        return pytest and torch.nn.Identity()

    for factory, message in [
        (unpadded, r"turns \[16, 32, 32\] into \[16, 30, 30\]"),
        (lambda channels: None, "fails on an input"),
        (lambda *_: torch.nn.Identity(), "cannot be copied"),
        (foreign, "uses pytest"),
    ]:
        nas.register_op("gated", factory)
        with pytest.raises(nas.ArchscoutError, match=message):
            source_of(SPACE, CELL, {})
    with pytest.raises(nas.ArchscoutError, match="gives a new module"):
        nas.register_op("gated", torch.nn.ReLU())
    with pytest.raises(nas.ArchscoutError, match="cannot be imported"):
        nas.cost(SPACE, CELL, ops={"gated": "nowhere:Gated"})


@pytest.mark.parametrize(
    "name", ["skip_connect", "identity", "none", "zeroize", "sep_conv_5x5", "mbconv_k3_e6", "relu"]
)
def test_an_understood_name_is_refused_for_an_own_operation(name):
    with pytest.raises(nas.ArchscoutError, match=f"such as 'my_{name}'"):
        nas.register_op(name, lambda *_: None)
    with pytest.raises(nas.ArchscoutError, match=f"such as 'my_{name}'"):
        nas.register_op(name)
    with pytest.raises(nas.ArchscoutError, match=f"such as 'my_{name}'"):
        nas.cost(nas.EdgeCell(2, [name, "conv3x3"]), "|conv3x3~0|", ops={name: "my_ops:Gated"})
    assert name not in OPERATIONS


def test_the_advised_name_keeps_networks_apart_that_a_wire_would_merge():
    space = nas.EdgeCell(3, ["none", "my_skip_connect", "conv3x3"])
    nas.register_op("my_skip_connect", lambda *_: None, cost=lambda *_: (7, 7))
    cells = "|none~0|+|conv3x3~0|none~1|", "|my_skip_connect~0|+|none~0|conv3x3~1|"
    assert space.key(cells[0]) != space.key(cells[1])
    assert nas.cost(space, cells[1]).params - nas.cost(space, cells[0]).params == 15 * 7


def test_a_space_may_describe_an_own_operation_but_not_as_a_wire_or_a_gap():
    def params(op):
        return nas.cost(nas.EdgeCell(2, [op, "conv3x3"]), "|gated~0|").params

    nas.register_op("gated", lambda *_: None, cost=lambda *_: (7, 7))
    assert params(nas.Op("gated", "conv", 5)) == params("gated")
    for kind in ("identity", "zero"):
        with pytest.raises(nas.ArchscoutError, match=f"is your own, but the space gives it the kind '{kind}'"):
            params(nas.Op("gated", kind))
