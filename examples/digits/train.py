"""Train a small network on handwritten digits. It knows nothing of grovetune."""

import argparse
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--weight_decay", type=float, default=1e-4)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--folder", type=Path, default=Path("run"))
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x, val_x, y, val_y = train_test_split(images / 16, labels, random_state=0)
model = MLPClassifier(
    [args.width], learning_rate_init=args.lr, alpha=args.weight_decay, random_state=args.seed
)

args.folder.mkdir(exist_ok=True)
checkpoint, draft = args.folder / "model.pkl", args.folder / "model.new"
done = 0
if checkpoint.exists():
    done, model = pickle.loads(checkpoint.read_bytes())

for epoch in range(done + 1, args.epochs + 1):
    model.partial_fit(x, y, classes=range(10))
    print(f"epoch={epoch} val_loss={log_loss(val_y, model.predict_proba(val_x))}")
    draft.write_bytes(pickle.dumps((epoch, model)))
    draft.replace(checkpoint)
