"""The layers and networks as their formulas read, in float64: the oracle for the fast forms.

Each function takes its weights from the Keras layer that it mirrors, and nothing else.
"""

import math

import numpy as np
import tensorflow as tf

QUARTERS = (1, 1j, -1, -1j)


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


def approximate_knn(points, k, queries=None):
    """The nearest of each bucket's nearest. Distances tie when only their index's bits differ."""
    points = np.asarray(points, "float32")
    queries = points if queries is None else np.asarray(queries, "float32")
    count, buckets = points.shape[1], next(2**n for n in range(9) if 2**n >= 2.5 * k)
    distances = np.square(queries[:, :, None] - points[:, None]).sum(-1)
    ranked = np.argsort(distances.view("int32") >> (count - 1).bit_length(), kind="stable")

    def search(order):
        candidates = {i % buckets: i for i in order[::-1]}.values()
        spare = sorted(i % count for i in range(count, buckets))
        return [*(i for i in order if i in candidates), *spare][:k]

    return np.apply_along_axis(search, -1, ranked)


def principal_pose(cloud, patches):
    """Each cloud on its principal axes, and then squared about each of them in turn, twice."""
    posed = []
    for xyz, indices in zip(np.asarray(cloud, float)[..., :3], patches, strict=True):
        centred = xyz - xyz.mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        skews = np.mean((centred @ axes) ** 3, axis=0)
        axes = axes * np.sign(skews)
        axes[:, np.abs(skews).argmin()] *= np.linalg.det(axes)
        for _ in range(6):
            squared, factor = standard_pose((xyz @ axes)[None], [indices], quarters=[1])
            axes = np.roll(np.linalg.lstsq(xyz, np.asarray(squared / factor)[0])[0], 1, axis=1)
        posed.append(axes)
    return cat(cloud[..., :3] @ np.array(posed), cloud[..., 3:])


def standard_pose(cloud, patches, normals=False, quarters=QUARTERS):
    def elongation(plan):
        plan = plan - plan.mean(-1, keepdims=True)
        return np.mean(plan**2, -1) / (np.mean(abs(plan) ** 2, -1) + 1e-6)

    matrices, factors = [], []
    for xyz, indices in zip(np.asarray(cloud)[..., :3], patches, strict=True):
        xyz = xyz - xyz.mean(0)
        factors.append(0.5 / np.linalg.norm(xyz, axis=1).mean())
        plan, z = xyz @ [1, 1j, 0] * factors[-1], xyz[:, 2] * factors[-1]
        local = elongation(plan[indices])
        square = np.angle(np.mean(abs(local) ** 2 * local**2) + 0.1 * elongation(plan) ** 2) / 4

        def front(turn, plan=plan, z=z):
            lean = np.mean((plan * turn).real * 4 * (z + 2 * z * z))
            return lean - 0.1 * elongation(plan * turn).real

        turn = max(np.exp(-1j * square) * np.array(quarters), key=front)
        rotation = np.array([[turn.real, turn.imag, 0], [-turn.imag, turn.real, 0], [0, 0, 1]])
        matrices.append(np.eye(cloud.shape[-1]))
        matrices[-1][:3, :3] = rotation * factors[-1]
        if normals:
            matrices[-1][3:6, 3:6] = rotation
    return cloud @ np.array(matrices), np.reshape(factors, (-1, 1, 1))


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
    return leaky(norm(layer.norm, products, training))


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


def centres_and_patches(points, cloud, o):
    cloud = take(cloud, np.argsort(-np.linalg.norm(points, axis=-1)))
    given = np.asarray(cloud[..., :3])
    candidates = given[:, :: math.ceil(given.shape[1] / (2 * o.centres))]
    spread = np.asarray(take(candidates, farthest_points(candidates, o.centres)))
    patches = approximate_knn(given, o.k, spread)
    return cloud, given, spread, patches


def fast(get, points, cloud, training, o):
    near, alike, search = round(0.5 * o.k), round(0.3 * o.k), approximate_knn

    def stage(features, centres, spread, shapes, blocks):
        graphs = [search(spread, near)] * o.local + [search(shapes, alike)] * o.non_local
        for i in blocks:
            features = pooled_block(get(f"block_{i + 1}"), features, centres, graphs, training)
        return features

    cloud, given, spread, patches = centres_and_patches(points, cloud, o)
    shapes, _ = patch_shape(given, patches)
    poses = {"given": (cloud, 1), "squared": standard_pose(cloud, patches, quarters=[1])}
    cloud, factors = poses.get(o.pose, standard_pose(cloud, patches))
    _, directions = patch_shape(cloud[..., :3], patches)
    sample = take(cloud, patches[..., 0])
    centres = sample[..., :3]
    features = cat(
        pooled_edges(get("patch_reach"), cloud, patches, sample, training),
        norm(
            get("patch_norm"), cat(centres, shapes * factors, directions, sample[..., 3:]), training
        ),
    )
    features = mlp(get("stem_2"), mlp(get("stem_1"), features, training), training)
    placed = cat(stage(features, centres, spread, shapes, range(o.num_blocks // 2)), centres)

    own, fewer, apart = (x[:, : o.centres // 4] for x in (placed, centres, spread))
    patches = search(spread, near, apart)
    pooled = pooled_edges(get("pool"), placed, patches, own, training)
    first = mlp(get("widen"), cat(pooled, own), training)
    shapes, _ = patch_shape(spread, patches)
    last = stage(first, fewer, apart, shapes, range(o.num_blocks // 2, o.num_blocks))
    if not o.fusion:
        return mlp(get("global"), cat(first, last), training)
    return fusion(get("fusion"), [first, last], training, o.per_point_fusion)


def accurate(get, points, cloud, training, o):
    near, alike, search = round(0.625 * o.k), round(0.375 * o.k), approximate_knn

    def linear(name, x):
        return norm(get(f"{name}_norm"), x @ w(get(name).kernel), training)

    def stage(features, centres, spread, shapes, blocks):
        graphs = {"local": search(spread, near), "non_local": search(shapes, alike)}
        for i in blocks:
            placed = cat(features, 3 * centres)
            for name in (name for name in graphs if getattr(o, name)):
                layer = get(f"block_{i}_{name}")
                features += pooled_edges(layer, placed, graphs[name], placed, training)
            features += linear(f"block_{i}_out", mlp(get(f"block_{i}_hidden"), features, training))
        return features

    cloud, given, spread, patches = centres_and_patches(points, cloud, o)
    cloud = principal_pose(cloud, patches) if o.pose == "principal" else cloud
    posed, factors = standard_pose(
        cloud, patches, quarters=[1] if o.pose == "squared" else QUARTERS
    )
    scaled = cat(cloud[..., :3] * factors, cloud[..., 3:])
    cloud = scaled if o.pose in ("given", "principal") else posed
    sample = take(cloud, patches[..., 0])
    centres, offsets = sample[..., :3], take(cloud, patches) - sample[:, :, None]
    edges = mlp(get("patch_2"), mlp(get("patch_1"), offsets, training), training)
    directions = patch_shape(cloud[..., :3], patches)[1]
    described = cat(centres, tf.reduce_mean(offsets[..., :3], 2), directions, sample[..., 3:])
    features = cat(tf.reduce_max(edges, 2), norm(get("patch_norm"), described, training))
    features = linear("stem_2", mlp(get("stem_1"), features, training))
    split = o.num_blocks // 3 + 1
    features = stage(features, centres, spread, patch_shape(given, patches)[0], range(1, split))

    placed = cat(features, 2 * centres)
    own, fewer, apart = (x[:, : o.centres // 4] for x in (placed, centres, spread))
    patches = search(spread, near, apart)
    first = pooled_edges(get("pool"), placed, patches, own, training) + linear("widen", own)
    last = stage(
        first, fewer, apart, patch_shape(spread, patches)[0], range(split, o.num_blocks + 1)
    )
    last = norm(get("last_norm"), last, training)
    if not o.fusion:
        return mlp(get("global"), last, training)
    return fusion(get("fusion"), [first, last], training, o.per_point_fusion)


def network(model, cloud, training, options):
    get = model.get_layer("backbone").get_layer
    points = cloud[..., :3]
    if cloud.shape[-1] > 3:
        cloud = cat(points, norm(get("attribute_norm"), cloud[..., 3:], training))
    backbone = {"dgcnn": dgcnn, "paper": paper, "fast": fast, "accurate": accurate}[options.model]
    features = backbone(get, points, cloud, training, options)
    x = cat(tf.reduce_max(features, axis=1), tf.reduce_mean(features, axis=1))
    for name in ["head_1"] if options.model in ("fast", "accurate") else ["head_1", "head_2"]:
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
