import gc

import pytest

import archscout as nas
from archscout.networks.training import ImageTrainer

CELL = "|nor_conv_3x3~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|skip_connect~0|none~1|nor_conv_3x3~2|"


@pytest.fixture
def fitting(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    from archscout.networks import _fitting

    return _fitting


@pytest.fixture
def trainer(stripes):
    return lambda space, **options: ImageTrainer(space, stripes(900), batch_size=32, width=8, depth=1, **options)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_gives_float32_weights(torch, fitting, trainer, monkeypatch, half, optimizer):
    monkeypatch.setattr(fitting, "half_precision", lambda device: getattr(torch, half))
    seen = set()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, output: seen.add((output.device.type, output.dtype)) if hasattr(module, "groups") else None
    )
    try:
        model, metrics = trainer(nas.EdgeCell(), optimizer=optimizer, dropout=0.1).fit(CELL, epochs=4)
    finally:
        hook.remove()
    assert seen == {("cuda", getattr(torch, half))}
    assert metrics["accuracy"] > 90
    assert {(p.device.type, p.dtype) for p in model.parameters()} == {("cpu", torch.float32)}


def test_replayed_steps_train_as_plain_ones_do(torch, fitting, trainer, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replayed = trainer(nas.EdgeCell(), augment=False).fit(CELL, epochs=2)[0].state_dict()
    nas.register_op("unused", torch.nn.Conv2d)
    torch.testing.assert_close(trainer(nas.EdgeCell(), augment=False).fit(CELL, epochs=2)[0].state_dict(), replayed)


@pytest.mark.parametrize("space", [nas.NodeCell(), nas.DartsCell(), nas.Chain(nas.Choice(["mbconv_k3_e3", "skip"]), 3)])
def test_every_skeleton_trains_and_frees_its_memory(torch, fitting, trainer, draw, stripes, space):
    train, held = trainer(space, measure_latency=True), []
    for arch in draw(space, 3):
        model, metrics = train.fit(arch, epochs=4)
        assert metrics["latency"] > 0
        assert train.test(model, stripes(90, seed=1))["accuracy"] > 80
        gc.collect()
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= held[0]
