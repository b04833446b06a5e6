"""A dense network for a table, trained by your own function: python examples/dense_table.py [budget]"""

import sys

import torch
from sklearn.datasets import load_breast_cancer

import archscout as nas

x, y = (torch.tensor(array) for array in load_breast_cancer(return_X_y=True))
x, network = x.float(), {"input_shape": [30], "classes": 2, "normalize": True}
layer = nas.Product(width=nas.Ordinal([8, 16, 32, 64]), activation=nas.Choice(["relu", "tanh"]))
space = nas.Product(layers=nas.Chain(layer, depth=(1, 3)), lr=nas.Float(1e-4, 1e-1, log=True))


def train(trial):
    torch.manual_seed(trial.seed)
    model = nas.build(space, trial.arch, **network)
    optimizer = torch.optim.Adam(model.parameters(), trial.arch["lr"])
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[:400]), y[:400]).backward()
        optimizer.step()
    return {"loss": torch.nn.functional.cross_entropy(model.eval()(x[400:]), y[400:]).item()}


study = nas.Study(space, minimize="loss", limits={"params": 3000}, path="runs/table", seed=0, network=network)
study.run(train, budget=int(sys.argv[1]) if sys.argv[1:] else 30)
print(study.best.arch, study.best.metrics)
