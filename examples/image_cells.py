"""Search NAS-Bench-201's cells by really training them, on the digits that come with scikit-learn.

python examples/image_cells.py [budget]; then: archscout export runs/digits
"""

import sys

from sklearn.datasets import load_digits

import archscout as nas
from archscout.networks.training import ImageTrainer

digits = load_digits()
space = nas.EdgeCell(nodes=4, ops=["none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"])
trainer = ImageTrainer(space, (digits.images, digits.target), epochs=4, validation=0.3, width=8, depth=1, stages=2)

study = nas.Study(space, maximize="accuracy", path="runs/digits", seed=0, network=trainer.network)
study.run(trainer, budget=int(sys.argv[1]) if sys.argv[1:] else 30)
print(study.best.arch, study.best.metrics)
