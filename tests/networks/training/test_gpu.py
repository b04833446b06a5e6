import gc
from dataclasses import replace

import pytest

import archscout as nas
from archscout.networks.training import ImageTrainer

CELL = "|nor_conv_3x3~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|skip_connect~0|none~1|nor_conv_3x3~2|"


@pytest.fixture
def fitting(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    from archscout.networks.training import _loop

    return _loop


@pytest.fixture
def trainer(stripes):
    return lambda space, **options: ImageTrainer(space, stripes(900), batch_size=32, width=8, **options)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_gives_float32_weights(torch, fitting, trainer, monkeypatch, half, optimizer):
    monkeypatch.setattr(fitting, "half_precision", lambda device: getattr(torch, half))
    seen = set()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, output: seen.add((output.device.type, output.dtype)) if hasattr(module, "groups") else None
    )
    try:
        model, metrics = trainer(nas.EdgeCell(), depth=1, optimizer=optimizer, dropout=0.1).fit(CELL, epochs=4)
    finally:
        hook.remove()
    assert seen == {("cuda", getattr(torch, half))}
    assert metrics["accuracy"] > 90
    assert {(p.device.type, p.dtype) for p in model.parameters()} == {("cpu", torch.float32)}


def test_replayed_steps_train_as_plain_ones_do(torch, fitting, trainer, monkeypatch):
    def plain_gradients(self, images, labels):
        self.model.zero_grad()
        self._gradients(images, labels)

    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replayed = trainer(nas.EdgeCell(), depth=1, augment=False).fit(CELL, epochs=2)[0].state_dict()
    monkeypatch.setattr(fitting.Fitting, "_replayed_gradients", plain_gradients)
    torch.testing.assert_close(
        trainer(nas.EdgeCell(), depth=1, augment=False).fit(CELL, epochs=2)[0].state_dict(), replayed
    )


def test_the_gpu_takes_the_steps_that_the_cpu_takes(torch, fitting, stripes, monkeypatch):
    """With average pools, whose gradients some versions of torch get wrong in the faster layout."""
    monkeypatch.setattr(fitting, "half_precision", lambda device: None)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = {"width": 8, "depth": 1, "batch_size": 32, "augment": False, "activation": "tanh", "epochs": 1}
    cpu, gpu = (
        ImageTrainer(nas.EdgeCell(), stripes(450), device=device, **settings).fit(CELL)[0].state_dict()
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(gpu, cpu, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("body", [nas.NodeCell(), nas.DartsCell(2), nas.Chain(nas.Choice(["mbconv_k3_e3", "skip"]), 3)])
def test_every_skeleton_trains_and_frees_its_memory(torch, fitting, trainer, draw, stripes, body):
    train, held = trainer(body, measure_latency=True, depth=None if isinstance(body, nas.Chain) else 1), []
    for arch in draw(body, 2):
        model, metrics = train.fit(arch, epochs=4)
        assert metrics["latency"] > 0
        assert train.test(model, stripes(90, seed=1))["accuracy"] > 80
        gc.collect()
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= held[0]


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cpu", "cuda"), ("cuda", "cpu")])
def test_a_training_resumes_on_any_device(torch, fitting, trainer, monkeypatch, first, then, half, optimizer):
    monkeypatch.setattr(fitting, "half_precision", lambda device: getattr(torch, half) if device.index == 0 else None)
    study = nas.Study(nas.EdgeCell(), maximize="accuracy", epochs=4)
    study.enqueue(CELL)
    trial, curve = study.ask(), {}

    def report(epoch, metrics):
        assert epoch not in curve
        curve[epoch] = metrics["accuracy"]
        return epoch != 2

    begin, go_on = (trainer(nas.EdgeCell(), depth=1, optimizer=optimizer, device=device) for device in (first, then))
    begin(replace(trial, _report=report))
    go_on(replace(trial, id=1, continues=trial.id, start_epoch=2, _report=report))
    assert list(curve) == [1, 2, 3, 4]
    assert curve[4] > 90
