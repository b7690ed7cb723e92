"""The layers and networks as their formulas read, in float64: the oracle for the fast forms.

Each function takes its weights from the Keras layer that it mirrors, and nothing else.
"""

import numpy as np
import tensorflow as tf


def w(variable):
    return tf.cast(variable.value, tf.float64)


def cat(*tensors):
    return tf.concat([tf.cast(x, tf.float64) for x in tensors], axis=-1)


def take(features, indices):
    return tf.gather(features, indices, batch_dims=1)


def knn(points, k, queries=None):
    points = np.asarray(points, float)
    queries = points if queries is None else np.asarray(queries, float)
    distances = np.linalg.norm(queries[:, :, None] - points[:, None], axis=-1)
    return np.argsort(distances, axis=-1, kind="stable")[..., :k]


def farthest_points(points, count):
    picks = []
    for cloud in np.asarray(points, float):
        chosen = [np.linalg.norm(cloud, axis=1).argmax()]
        while len(chosen) < count:
            chosen.append(np.linalg.norm(cloud[:, None] - cloud[chosen], axis=-1).min(1).argmax())
        picks.append(chosen)
    return np.array(picks)


def eigh(matrices):
    values, vectors = np.linalg.eigh(matrices)
    values, vectors = values[..., ::-1], vectors[..., ::-1]
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2)
    return values, vectors * np.sign(largest)


def eigen_graph(points, k):
    local = knn(points, k)
    offsets = np.asarray(take(points, local) - points[:, :, None])
    values, vectors = eigh(np.einsum("bnki,bnkj->bnij", offsets, offsets))
    return local, knn(values, k), values, vectors


def patch_shape(points, indices):
    patches = np.asarray(take(points, indices))
    covariance = np.array([[np.cov(patch.T, bias=True) for patch in cloud] for cloud in patches])
    variances = eigh(covariance)[0] + 1e-6
    upper = covariance[:, :, *np.triu_indices(3)]
    return np.sqrt(variances), upper / variances.sum(-1, keepdims=True)


def norm(layer, x, training):
    mean, variance = w(layer.moving_mean), w(layer.moving_variance)
    if training:
        axes = list(range(len(x.shape) - 1))
        mean = tf.reduce_mean(x, axes)
        variance = tf.reduce_mean((x - mean) ** 2, axes)
    return (x - mean) / tf.sqrt(variance + 1e-5) * w(layer.gamma) + w(layer.beta)


def leaky(x):
    return tf.maximum(x, 0.2 * x)


def mlp(layer, x, training):
    return leaky(norm(layer.norm, x @ w(layer.dense.kernel), training))


def edge_feature(features, indices):
    centres = tf.tile(features[:, :, None], [1, 1, indices.shape[-1], 1])
    return cat(centres, take(features, indices) - centres)


def edge_mlp(layer, features, indices, training):
    products = edge_feature(features, indices) @ w(layer.kernel)
    return leaky(norm(getattr(layer, "norm", layer), products, training))


def edge_conv(layer, features, indices, training):
    return tf.reduce_max(edge_mlp(layer, features, indices, training), axis=2)


def eigen_feature_conv(layer, points, values, vectors, training):
    return mlp(
        layer.mlp, cat(points, values, tf.reshape(vectors, (*values.shape[:2], 9))), training
    )


def interaction_block(layer, features, graphs, previous, training, interaction=True):
    branches = [
        edge_mlp(b, features, g, training) for b, g in zip(layer.branches, graphs, strict=True)
    ]
    for i, earlier in enumerate(previous or []):
        same = earlier.shape == branches[i].shape
        branches[i] += earlier if same else earlier @ w(layer.shortcuts[i].kernel)
    mixed = branches
    if interaction and len(graphs) == 2:
        mixed = [branches[i] + mlp(layer.crossings[i], branches[1 - i], training) for i in (0, 1)]
    return tf.reduce_max(mlp(layer.aggregation, cat(*mixed), training), axis=2), branches


def pooled_edges(layer, features, indices, centres, training):
    offsets = take(features, indices) - centres[:, :, None]
    return norm(layer.norm, tf.reduce_max(offsets @ w(layer.dense.kernel), axis=2), training)


def pooled_block(layer, features, points, graphs, training):
    placed = cat(features, points)
    pairs = zip(layer.branches, graphs, strict=True)
    pooled = [pooled_edges(branch, placed, graph, placed, training) for branch, graph in pairs]
    mixed = mlp(layer.mlp, cat(features, *pooled), training)
    return features + norm(layer.norm, mixed @ w(layer.dense.kernel), training)


def fusion(layer, levels, training, per_point=False):
    mapped = tf.stack([mlp(m, x, training) for m, x in zip(layer.mlps, levels, strict=True)], -2)
    scores = w(layer.omega) + (tf.reduce_sum(mapped * w(layer.scores), -1) if per_point else 0)
    shares = tf.exp(scores) / tf.reduce_sum(tf.exp(scores), -1, keepdims=True)
    return tf.reduce_sum(shares[..., None] * mapped, axis=-2)


def dgcnn(get, points, cloud, training, o):
    levels, space = [cloud], points
    for i in range(1, o.num_blocks + 1):
        space = edge_conv(get(f"block_{i}"), levels[-1], knn(space, o.k), training)
        levels.append(space)
    return mlp(get("global_features"), cat(*levels[1:]), training)


def paper(get, points, cloud, training, o):
    local, non_local, values, vectors = eigen_graph(points, o.k)
    graphs = [graph for graph, on in ((local, o.local), (non_local, o.non_local)) if on]
    levels = [eigen_feature_conv(get("eigen_features"), cloud, values, vectors, training)]
    branches = None
    for i in range(1, o.num_blocks + 1):
        previous = branches if o.residual else None
        features, branches = interaction_block(
            get(f"block_{i}"), levels[-1], graphs, previous, training, o.interaction
        )
        levels.append(features)
    fused = (
        fusion(get("fusion"), levels, training, o.per_point_fusion) if o.fusion else cat(*levels)
    )
    return mlp(get("global_features"), fused, training)


def fast(get, points, cloud, training, o):
    near, alike = round(0.6 * o.k), round(0.4 * o.k)

    def stage(features, centres, shapes, blocks):
        graphs = [knn(centres, near)] * o.local + [knn(shapes, alike)] * o.non_local
        for i in blocks:
            features = pooled_block(get(f"block_{i + 1}"), features, centres, graphs, training)
        return features

    sample = take(cloud, farthest_points(points, o.centres))
    centres = sample[..., :3]
    patches = knn(points, o.k, centres)
    shapes, directions = patch_shape(points, patches)
    features = cat(
        pooled_edges(get("patch_reach"), cloud, patches, sample, training),
        norm(get("patch_norm"), cat(sample, shapes, directions), training),
    )
    features = mlp(get("stem_2"), mlp(get("stem_1"), features, training), training)
    placed = cat(stage(features, centres, shapes, range(o.num_blocks // 2)), centres)

    own, fewer = placed[:, : o.centres // 4], centres[:, : o.centres // 4]
    patches = knn(centres, near, fewer)
    pooled = pooled_edges(get("pool"), placed, patches, own, training)
    first = mlp(get("widen"), cat(pooled, own), training)
    shapes, _ = patch_shape(centres, patches)
    last = stage(first, fewer, shapes, range(o.num_blocks // 2, o.num_blocks))
    if not o.fusion:
        return mlp(get("global"), cat(first, last), training)
    return fusion(get("fusion"), [first, last], training, o.per_point_fusion)


def network(model, cloud, training, options):
    get = model.get_layer("backbone").get_layer
    points = cloud[..., :3]
    if cloud.shape[-1] > 3:
        cloud = cat(points, norm(get("attribute_norm"), cloud[..., 3:], training))
    backbone = {"dgcnn": dgcnn, "paper": paper, "fast": fast}[options.model]
    features = backbone(get, points, cloud, training, options)
    x = cat(tf.reduce_max(features, axis=1), tf.reduce_mean(features, axis=1))
    for name in ["head_1"] if options.model == "fast" else ["head_1", "head_2"]:
        x = mlp(model.get_layer(name), x, training)
    return x @ w(model.get_layer("logits").kernel) + w(model.get_layer("logits").bias)


def scramble(layer, seed=0):
    """Gives every weight a telling value: negative scales, unequal fusion weights and so on."""
    random = np.random.default_rng(seed)
    for weight in layer.weights:
        if weight.name in ("moving_variance", "gamma"):
            signs = random.choice([-1, 1], weight.shape) if weight.name == "gamma" else 1
            weight.assign(signs * random.uniform(0.5, 1.5, weight.shape))
        elif weight.name != "kernel":
            weight.assign(random.normal(0, 0.3, weight.shape))
    return layer


def assert_same_function(fast_form, plain_form, inputs, weights):
    """Compares values, and gradients with respect to the float inputs and the weights."""
    results = []
    for function, dtype in ((plain_form, tf.float64), (fast_form, tf.float32)):
        tensors = [tf.constant(np.float32(x), dtype) for x in inputs]
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            outputs = tf.nest.flatten(function(*tensors))
            random = np.random.default_rng(0)
            loss = sum(tf.reduce_sum(y * random.normal(size=y.shape)) for y in outputs)
        gradients = tape.gradient(loss, [*tensors, *(weight.value for weight in weights)])
        results.append([np.asarray(tf.convert_to_tensor(x)) for x in (*outputs, *gradients)])
    largest = max(np.abs(x).max() for x in results[0])
    for expected, actual in zip(*results, strict=True):
        tolerance = 3e-4 * np.abs(expected).max() + 2e-6 * largest
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
