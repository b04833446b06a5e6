"""A training script that knows nothing of archscout: JSON comes in, and lines of JSON go out."""

import json
import sys

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

arch, seed = json.load(sys.stdin), int(sys.argv[1])
x, y = load_digits(return_X_y=True)
x, x_valid, y, y_valid = train_test_split(x / 16, y, random_state=0)
model = MLPClassifier(arch["layers"], arch["activation"], learning_rate_init=arch["lr"], random_state=seed)
for epoch in range(1, 11):
    accuracy = 100 * model.partial_fit(x, y, classes=range(10)).score(x_valid, y_valid)
    print(json.dumps({"epoch": epoch, "accuracy": accuracy}), flush=True)
print(json.dumps({"accuracy": accuracy}))
