import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest
from sklearn import metrics

import pc_lnl
from pc_lnl.cli.output import print_scores
from pc_lnl.evaluation.metrics import Scores
from tfrecords_tools.datasets.solids import sample_solid


def write_solids(root, names, seeds, turn=lambda points: points):
    for name in names:
        (root / name).mkdir(exist_ok=True)
        for seed in seeds:
            np.save(root / name / f"{seed}.npy", turn(sample_solid(name.lower(), seed).points))
    return root


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
def test_measures_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, guess = random.choice(4, 60, p=[0.6, 0.3, 0.1, 0]), random.integers(1, 5, 60)
    scores = Scores.of(list("abcde"), truth, np.eye(5)[guess])
    assert (scores.confusion == metrics.confusion_matrix(truth, guess, labels=range(5))).all()
    assert scores.oa == pytest.approx(metrics.accuracy_score(truth, guess))
    assert scores.macc == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    assert scores.weighted_f1 == pytest.approx(metrics.f1_score(truth, guess, average="weighted"))


def test_the_calibration_error_weighs_each_range_by_its_answers():
    confidence = np.array([0.9, 0.9, 0.9, 0.9, 0.55, 0.55])
    scores = Scores.of("ab", np.array([0, 0, 0, 1, 0, 0]), np.c_[confidence, 1 - confidence])
    assert scores.ece == pytest.approx(4 / 6 * (0.9 - 0.75) + 2 / 6 * (1 - 0.55))


def test_corruptions_and_votes_are_reported_apart(classifier, tmp_path):
    write_solids(tmp_path, ["torus", "sphere"], seeds=[100, 101])
    plain = pc_lnl.evaluate(classifier, tmp_path).summary()
    more = pc_lnl.evaluate(classifier, tmp_path, corruptions=True, votes=3).summary()
    assert more["oa"] == plain["oa"] == more["oa_at_random_headings"]
    assert (more["voted"]["count"], more["mce"]) == (4, None)
    assert [len(kind["levels"]) for kind in more["corruptions"].values()] == [5] * 7


def test_every_test_cloud_counts_once(classifier):
    scores = pc_lnl.evaluate(classifier, "shapes")
    assert scores.confusion.sum(axis=1).tolist() == [20] * 6
    assert scores.oa > 0.9


def test_an_unsplit_folder_is_scored_on_unseen_clouds_with_classes_matched_by_name(
    classifier, tmp_path
):
    write_solids(tmp_path, ["Torus", "sphere"], seeds=[0, 1])
    with pytest.raises(pc_lnl.InputError, match="trained on all these"):
        pc_lnl.evaluate(classifier, tmp_path)
    write_solids(tmp_path, ["Torus", "sphere"], seeds=[100, 101, 102])
    scores = pc_lnl.evaluate(classifier, tmp_path)
    assert (scores.count, scores.oa, list(scores.per_class)) == (6, 1, ["sphere", "torus"])
    assert pc_lnl.evaluate(classifier, tmp_path, split="all").count == 10
    (tmp_path / "sphere").rename(tmp_path / "ball")
    with pytest.raises(pc_lnl.InputError, match="no class ball"):
        pc_lnl.evaluate(classifier, tmp_path)


def test_files_are_read_as_the_training_files_were(classifier, tmp_path):
    def y_up_after_a_time(points):
        return np.c_[np.arange(len(points)), points[:, [0, 2, 1]] * [1, 1, -1]]

    write_solids(tmp_path, ["torus", "cone"], [100, 101], y_up_after_a_time)
    settings = pc_lnl.Preparation(up="y", columns="t,x,y,z", num_points=256)
    temperature = classifier.card.temperature
    model = pc_lnl.Classifier(classifier.model, classifier.class_names, settings, temperature)
    assert pc_lnl.evaluate(model, tmp_path, split="all").oa == 1
    upright = [sample_solid(name, seed).points for name in ("torus", "cone") for seed in (100, 101)]
    guesses = np.bincount(classifier.predict(upright).argmax(axis=1), minlength=6)
    confusion = pc_lnl.evaluate(model, tmp_path, split="all").confusion
    assert confusion.sum(axis=0).tolist() == guesses.tolist()
    assert pc_lnl.evaluate(model, tmp_path).count == 2, "what it trained on is unknown"
    expected = classifier.predict(sample_solid("cone", 100).points)
    np.testing.assert_allclose(model.predict(tmp_path / "cone" / "100.npy"), expected, atol=1e-5)


def test_copies_of_training_clouds_are_left_out_or_declared(classifier, tmp_path, capsys):
    data = tmp_path / "data"
    (data / "cone").mkdir(parents=True)
    for seed in range(6):
        points = Rotation.random(rng=seed).apply(sample_solid("cone", seed).points[::-1])
        np.savetxt(data / "cone" / f"copy{seed}.xyz", points * 1000 + 5e5, "%.1f")
    write_solids(data, ["cone"], seeds=[100, 101])
    unseen, everything = (pc_lnl.evaluate(classifier, data, x).summary() for x in (None, "all"))
    assert (unseen["count"], unseen["seen"], everything["seen"]) == (2, 0, 6)
    assert everything["unseen"]["count"] == 2 and everything["unseen"]["oa"] == unseen["oa"]
    print_scores(everything)
    assert "6 of these clouds were used in training" in capsys.readouterr().out
    page = pc_lnl.write_report(classifier, data, tmp_path / "report.html", "all")
    assert "6 of these 8 clouds were used in training" in page.read_text()


def test_scores_have_wilsons_intervals_and_each_classs_usual_mistake():
    labels, guesses = np.repeat([0, 1, 2], [8, 3, 2]), [0] * 5 + [2, 2, 1] + [1] * 3 + [0, 0]
    summary = Scores.of("abc", labels, np.eye(3)[guesses]).summary()
    counts = {"a": (5, 8), "b": (3, 3), "c": (0, 2)}
    for name, figures in summary["per_class"].items():
        assert figures["interval"] == pytest.approx(
            binomtest(*counts[name]).proportion_ci(method="wilson")
        )
    assert summary["oa_interval"] == pytest.approx(binomtest(8, 13).proportion_ci(method="wilson"))
    mistakes = [(x["taken_for"], x["taken_for_count"]) for x in summary["per_class"].values()]
    assert mistakes == [("c", 2), (None, 0), ("a", 2)]
