"""What `test_distribution` runs in new processes: TensorFlow fixes its devices when it starts."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

import pc_lnl
from pc_lnl.distribute.cluster import Cluster
from pc_lnl.models import accurate, dgcnn, fast, paper
from pc_lnl.training.callbacks import StopAfter
from pc_lnl.training.defaults import configure
from pc_lnl.training.entry import train_on
from pc_lnl.training.partition import Partition
from tfrecords_tools import open_data

NETWORKS = {
    "fast": {"centres": 16},
    "accurate": {"centres": 16, "drop_path": 0},
    "paper": {"num_blocks": 2},
    "dgcnn": {},
}
STILL = {"stretch": 1, "shift": 0, "jitter": 0, "mixed_precision": False}
SMALL = {"num_points": 48, "k": 6, "num_blocks": 1, "width": 0.1, "batch_size": 8, "epochs": 2}
SGD = {"optimizer": "sgd", "learning_rate": 0.003, "warmup_share": 0, "validation_share": 0.25}


def train_each(names, out, replicas=None, pause=False):
    """Four SGD steps without randomness. With `pause`, dgcnn stops half way and resumes."""
    cluster, records = Cluster.join(replicas), open_data("data")
    accurate.HEAD_DROPOUT = fast.HEAD_DROPOUT = paper.HEAD_DROPOUT = dgcnn.HEAD_DROPOUT = 0
    for name in names:
        config = configure({"model": name, **STILL, **SMALL, **SGD, **NETWORKS[name]})
        arguments = (records, Partition.of(records, config.recipe), config, out / name, cluster)
        if pause and name == "dgcnn":
            assert train_on(*arguments, [StopAfter(1)]) is None
        np.savez(f"{out}-{name}.npz", *train_on(*arguments).model.get_weights())


def draws(strategy):
    """Whether each random layer treats the same clouds differently on the two replicas."""
    clouds = np.random.default_rng(0).normal(size=(32, 20, 3)).astype("float32")
    with strategy.scope():
        names = [name for name in pc_lnl.layers.__all__ if name.startswith("Random")]
        layers = [getattr(pc_lnl.layers, name)() for name in names]
        layers.append(pc_lnl.layers.Dropout(0.5))
    pairs = strategy.experimental_local_results(
        strategy.run(
            lambda: [keras.tree.flatten(layer(clouds, training=True))[0] for layer in layers]
        )
    )
    return [not np.allclose(a, b) for a, b in zip(*pairs, strict=True)]


def own_fit(names, cluster):
    """A user's script whose last batch has one cloud, which leaves a replica with none."""
    clouds = np.random.default_rng(0).normal(size=(5, 40, 3)).astype("float32")
    labels, report = np.arange(5) % 3, {}
    for name in names:
        with cluster.strategy.scope():
            model = pc_lnl.build_model(
                name, 3, k=4, width=0.1, **{"num_blocks": 1} | NETWORKS[name]
            )
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile("sgd", loss, metrics=["accuracy"])
        model.fit(cluster.share((clouds, labels), 4), verbose=0, shuffle=False)
        report[name] = all(np.isfinite(weights).all() for weights in model.get_weights())
    return report


if __name__ == "__main__":
    form, *names = sys.argv[1:]
    if form == "mirrored":
        train_each(names, Path(form), replicas=2)
        cluster = Cluster.join(2)
        print(json.dumps({"draws": draws(cluster.strategy), "own_fit": own_fit(names, cluster)}))
    else:
        train_each(names, Path(form), pause=form != "single")
