import argparse

import keras
import numpy as np
import truth

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(parser.parse_args().lr), "mse")
x = np.linspace(-1, 1, 64)[:, None]
noting = keras.callbacks.LambdaCallback(
    on_epoch_begin=lambda *_: truth.pause(),
    on_epoch_end=lambda epoch, logs: truth.note(epoch + 1, logs["val_loss"], pausing=False),
)
model.fit(x, 3 * x, epochs=6, validation_data=(x, 3 * x), callbacks=[noting])
