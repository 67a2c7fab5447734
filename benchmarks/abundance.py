"""Errors of abundances, and the coverage of their intervals: `python -m benchmarks.abundance`.

Samples with the class shares of real IFCB samples are filled with images that the model has not seen, drawn
with replacement. Needs the real images, and for the part `peers` the extra `bench`.
"""

import argparse
import json
import logging
import resource
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax

import gpurqa
from benchmarks import common
from benchmarks.common import print_heading, print_row
from gpurqa.export.intervals import sum_interval
from gpurqa.sources import Sample

TRAINING = {"ndsb": (30, 120), "zooscan": (4, 50), "ifcb4": (4, 75), "pollen": (22, 20)}
"""For each set: how many of its commonest classes are used, and the training images of each."""
SIZES = (100, 1000, 10_000)
PIXEL_SIZE = 50.0
"""Any would do, since only the relative errors of biovolumes are scored."""
MIN_OBJECTS = 10
SEASON = 34
"""The number of samples in a row that are exported together, and have the same roles for the classes."""
ROLES = {
    "ranked": "the commonest class is always the commonest",
    "season": "shuffled for each cruise of 34 samples",
    "sample": "shuffled for each sample",
}
PEER_STEP = 12
"""KDEy is slow, so the peers see the first split, and one in this many of its samples."""
BANDWIDTHS = (0.05, 0.1, 0.2)
UNSEEN_SHARE = 0.2
BLURRED_PER_CLASS = 200
REVIEWED_SHARE = 0.05
CRUISE_ROWS, PART_ROWS = 10_000_000, 100_000


@dataclass
class Trial:
    """A model, and the images of its classes that it has not seen."""

    features: pd.DataFrame
    """Of the whole set."""
    classes: list[str]
    """The commonest first."""
    training: pd.DataFrame
    held_out: pd.DataFrame

    @classmethod
    def split(cls, features: pd.DataFrame, classes: int, each: int, seed: int) -> "Trial":
        names = list(features["label"].value_counts().index[:classes])
        rows = features[features["label"].isin(names)].sample(frac=1, random_state=seed)
        is_training = rows.groupby("label").cumcount() < each
        return cls(features, names, rows[is_training], rows[~is_training].reset_index(drop=True))

    @cached_property
    def model(self) -> gpurqa.Model:
        return gpurqa.train(self.training)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return gpurqa.predict(self.model, self.held_out)


@dataclass
class Cruise:
    """Samples of equal size, as rows of a pool of labelled objects."""

    classes: list[str]
    shares: np.ndarray
    """By sample and class."""
    rows: np.ndarray
    """By sample and object."""

    @classmethod
    def draw(cls, labels: pd.Series, classes: list[str], shares: np.ndarray, size: int, rng) -> "Cruise":
        members = [np.flatnonzero(labels == name) for name in classes]
        counts = rng.multinomial(size, shares)
        rows = [
            np.concatenate([rng.choice(*each) for each in zip(members, row, strict=True)]) for row in counts
        ]
        return cls(classes, shares, np.array(rows))

    def table(self, pool: pd.DataFrame) -> pd.DataFrame:
        """Give the objects as a table without labels, in which an image drawn twice is two objects."""
        known = ["label", "label_source", "source_label", "locator", "pixel_hash"]
        table = pool.drop(columns=known).iloc[self.rows.ravel()].reset_index(drop=True)
        names = [f"s{number:04}" for number in range(len(self.rows))]
        table = table.assign(sample=np.repeat(names, self.rows.shape[1]), id=table.index.astype(str))
        samples = [asdict(Sample(name, 1000.0, objects=self.rows.shape[1])) for name in names]
        table.attrs = {"gpurqa": pool.attrs["gpurqa"], "gpurqa_samples": json.dumps(samples)}
        return table

    def counts(self, labels: pd.Series) -> np.ndarray:
        numbers = pd.Index(self.classes).get_indexer(labels)[self.rows]
        return np.array([np.bincount(row, minlength=len(self.classes)) for row in numbers])


def cruises(
    labels: pd.Series, classes: list[str], shares: np.ndarray, roles: str, size: int, seed: int
) -> Iterator[Cruise]:
    """Fill samples that have the first columns of these shares."""
    rng = np.random.default_rng(seed)
    shares = shares[:, : len(classes)] / shares[:, : len(classes)].sum(axis=1, keepdims=True)
    for start in range(0, len(shares), SEASON):
        season = shares[start : start + SEASON]
        if roles == "season":
            season = season[:, rng.permutation(len(classes))]
        elif roles == "sample":
            season = rng.permuted(season, axis=1)
        yield Cruise.draw(labels, classes, season, size, rng)


def exported(cruise: Cruise, pool: pd.DataFrame, labels: dict[str, str] | None = None) -> pd.DataFrame:
    """Export a cruise, and give the truth and the intervals of plain counting beside the results."""
    table = cruise.table(pool)
    index = pd.MultiIndex.from_product([table["sample"].unique(), cruise.classes])
    corrected = gpurqa.export(table, labels=labels).set_index(["sample", "class"])
    assert np.allclose(corrected["total"].groupby("sample").sum(), cruise.rows.shape[1])
    count = corrected["count"].to_numpy(float)
    corrected["plain_total_low"], corrected["plain_total_high"] = sum_interval(count, count, np.ones(1))
    expected = cruise.shares * cruise.rows.shape[1]
    biovolumes = pool.groupby("label")["biovolume_um3"].mean()[cruise.classes].to_numpy() * 1e-9
    truth = {"drawn": cruise.counts(pool["label"]), "expected": expected, "biovolume": expected * biovolumes}
    truth = pd.DataFrame({name: values.ravel() for name, values in truth.items()}, index)
    rows = corrected.reindex(index).join(truth)
    return rows[rows["total"].notna()]


def error(rows: pd.DataFrame, column: str) -> float:
    """Give the summed absolute error in 1,000 objects."""
    return 1000 * (rows[column] - rows["drawn"]).abs().sum() / rows["objects"].groupby(level=0).first().sum()


def judged(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["drawn"] >= MIN_OBJECTS) | (rows["count"] >= MIN_OBJECTS)]


def coverage(rows: pd.DataFrame, column: str, truth: str) -> str:
    return f"{rows[truth].between(rows[f'{column}_low'], rows[f'{column}_high']).mean():.1%}"


def interval_score(rows: pd.DataFrame, column: str) -> float:
    """Give Gneiting and Raftery's score: the width, and 40 times the distance by which it misses."""
    low, high, truth = rows[f"{column}_low"], rows[f"{column}_high"], rows["expected"]
    return (high - low + 40 * ((low - truth).clip(lower=0) + (truth - high).clip(lower=0))).mean()


def together(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the results of several cruises, keeping their samples apart."""
    return pd.concat(
        rows.rename(index=lambda name, n=n: f"{n} {name}", level=0) for n, rows in enumerate(frames)
    )


SCORES = (
    *("Plain error", "Corrected", "Ratio", "Plain coverage", "Coverage", "Of the drawn count"),
    *("Of biovolume", "Interval score ratio", "Absent but counted", "Absent but above 0", "Unlike training"),
)


def scores(frames: list[pd.DataFrame]) -> list[str]:
    rows = together(frames)
    plain, corrected, some = error(rows, "count"), error(rows, "total"), judged(rows)
    absent = rows[rows["expected"] == 0]
    return [
        f"{plain:.0f}",
        f"{corrected:.0f}",
        f"{corrected / plain:.2f}",
        coverage(some, "plain_total", "expected"),
        coverage(some, "total", "expected"),
        coverage(some, "total", "drawn"),
        coverage(some, "biovolume_mm3_per_litre", "biovolume"),
        f"{interval_score(some, 'total') / interval_score(some, 'plain_total'):.2f}",
        *(f"{(absent[name] > 0).mean():.1%}" if len(absent) else "" for name in ("count", "total_low")),
        f"{rows['unlike_training'].mean():.1%}",
    ]


class Benchmark:
    """Each part prints a table."""

    def __init__(self, data: Path, cache: Path, splits: int) -> None:
        self.data, self.cache, self.splits = data, cache, splits
        self.shares = pd.read_csv(data.parent / "reference" / "ifcb_class_shares.csv", index_col=0).to_numpy()
        self._trials: dict[str, list[Trial]] = {}

    def trials(self, name: str) -> list[Trial]:
        if name not in self._trials:
            table = gpurqa.extract(
                self.data / f"{name}.zip", output=self.cache / f"{name}.parquet", pixel_size=PIXEL_SIZE
            )
            table = table[table["status"] == "ok"].drop_duplicates("pixel_hash")
            self._trials[name] = [Trial.split(table, *TRAINING[name], seed) for seed in range(self.splits)]
        return self._trials[name]

    def results(self, name: str, shares: np.ndarray, roles: str, size: int) -> list[pd.DataFrame]:
        return [
            exported(cruise, trial.predictions)
            for seed, trial in enumerate(self.trials(name))
            for cruise in cruises(trial.held_out["label"], trial.classes, shares, roles, size, seed)
        ]

    def errors(self) -> None:
        print_heading("Real shares", "Set", "Objects", "Roles", *SCORES)
        for roles in ROLES:
            print_row("ndsb", "1,000", roles, *scores(self.results("ndsb", self.shares, roles, 1000)))
        for name in TRAINING:
            # A sample is no larger than all the images that were held out, or 1,000.
            for size in (size for size in SIZES if size <= max(1000, len(self.trials(name)[0].held_out))):
                if (name, size) != ("ndsb", 1000):
                    print_row(
                        name, f"{size:,}", "season", *scores(self.results(name, self.shares, "season", size))
                    )

    def own_mix(self) -> None:
        print_heading("The training set's own mix", "Set", "Objects", *SCORES)
        even = np.ones_like(self.shares[: 2 * SEASON])
        for name in TRAINING:
            for size in SIZES[:2]:
                print_row(name, f"{size:,}", *scores(self.results(name, even, "ranked", size)))

    def confidence(self) -> None:
        print_heading("Predictions of minor classes", "Confidence", "Objects", "Mean confidence", "Right")
        found = []
        for seed, trial in enumerate(self.trials("ndsb")):
            plain = trial.model.classify(trial.held_out[list(trial.model.columns)].to_numpy()).confidence
            for cruise in cruises(trial.held_out["label"], trial.classes, self.shares, "sample", 1000, seed):
                rows = gpurqa.predict(trial.model, cruise.table(trial.held_out))
                rows["right"] = rows["predicted"] == trial.held_out["label"].to_numpy()[cruise.rows.ravel()]
                rows["plain"] = plain[cruise.rows.ravel()]
                commonest = np.repeat(np.array(cruise.classes)[cruise.shares.argmax(axis=1)], 1000)
                found.append(rows.loc[rows["predicted"] != commonest, ["confidence", "plain", "right"]])
        rows = pd.concat(found)
        for column, title in (("plain", "for the training mix"), ("confidence", "in the sample")):
            for low, high in ((0, 0.3), (0.3, 0.7), (0.7, 1)):
                some = rows[rows[column].between(low, high)]
                print_row(
                    f"{low} to {high}, {title}",
                    f"{len(some):,}",
                    *(f"{x:.2f}" for x in some[[column, "right"]].mean()),
                )

    def peers(self) -> None:
        print_heading("Beside QuaPy, on the same scores", "Roles", "Method", "Error in 1,000 objects")
        errors: dict[tuple[str, str], list[float]] = {}
        for seed, trial in enumerate(self.trials("ndsb")[:1]):
            labels, peers = trial.held_out["label"], quapy_methods(trial)
            for roles in ROLES:
                for cruise in cruises(labels, trial.classes, self.shares, roles, 1000, seed):
                    drawn = cruise.counts(labels)[::PEER_STEP]
                    ours = exported(cruise, trial.predictions)
                    found = {
                        name: ours[column].to_numpy().reshape(cruise.shares.shape)[::PEER_STEP]
                        for name, column in (("plain counting", "count"), ("gpurqa", "total"))
                    }
                    found |= {
                        name: [peer(rows) for rows in cruise.rows[::PEER_STEP]]
                        for name, peer in peers.items()
                    }
                    for name, estimates in found.items():
                        assert np.allclose(np.sum(estimates, axis=1), 1000, rtol=1e-3), name
                        errors.setdefault((roles, name), []).extend(np.abs(estimates - drawn).sum(axis=1))
        for key, each in errors.items():
            print_row(*key, f"{np.mean(each):.1f}")

    def strangers(self) -> None:
        print_heading("Samples unlike the training set", "Case", *SCORES)
        trial, rng = self.trials("ndsb")[0], np.random.default_rng(0)
        others = trial.features["label"].value_counts().index[len(trial.classes) :]
        frames = []
        seasons = cruises(trial.held_out["label"], trial.classes, self.shares, "season", 1, 0)
        for cruise, unseen in zip(seasons, others, strict=False):
            pool = pd.concat(
                [trial.held_out, trial.features[trial.features["label"] == unseen]], ignore_index=True
            )
            shares = np.column_stack(
                [cruise.shares * (1 - UNSEEN_SHARE), np.full(len(cruise.shares), UNSEEN_SHARE)]
            )
            mixed = Cruise.draw(pool["label"], [*trial.classes, unseen], shares, 1000, rng)
            frames.append(exported(mixed, gpurqa.predict(trial.model, pool)))
        print_row(f"{UNSEEN_SHARE:.0%} of an unseen class", *scores(frames))

        for sigma in (0.5, 1, 2):
            pool = blurred(trial, self.data / "ndsb.zip", sigma)
            drawn = list(cruises(pool["label"], trial.classes, self.shares, "season", 1000, 0))
            print_row(f"Blurred, σ = {sigma} pixels", *scores([exported(cruise, pool) for cruise in drawn]))
            if sigma == 1:
                frames = [exported(cruise, pool, review(cruise, pool, rng)) for cruise in drawn]
                print_row(f"The same, {REVIEWED_SHARE:.0%} validated", *scores(frames))

    def scale(self) -> None:
        print_heading(
            "Ten million predictions in 121 classes", "Samples", "Options", "Seconds", "CPU seconds", "MiB"
        )
        features = self.trials("ndsb")[0].features
        trial = Trial.split(features, features["label"].nunique(), 120, 0)
        for samples, options in ((5000, ()), (5000, ("--by", "depth")), (25_000, ())):
            path, output = self.cache / f"cruise-{samples}.parquet", self.cache / "counts.parquet"
            if not path.exists():
                write_large_cruise(path, trial.predictions, self.shares, samples)
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            done = common.command("export", path, "-o", output, "--overwrite", *options)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            counts = pd.read_parquet(output, columns=["count", "total", "corrected"])
            assert counts["corrected"].all() and counts["count"].sum() == CRUISE_ROWS
            assert np.isclose(counts["total"].sum(), CRUISE_ROWS)
            seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print_row(
                f"{samples:,}",
                " ".join(options),
                f"{done.seconds:.0f}",
                f"{seconds:.0f}",
                f"{done.peak_mib:,.0f}",
            )
        for path in self.cache.glob("cruise-*.parquet"):
            path.unlink()


def quapy_methods(trial: Trial) -> dict:
    """Fit QuaPy's methods to the model's cross-validated scores. Each takes rows of the held-out images."""
    from quapy.method.aggregative import EMQ, KDEyML
    from sklearn.dummy import DummyClassifier

    from gpurqa.classify import probabilities

    model = trial.model
    validation, y = gpurqa.evaluate(trial.training)._held_out
    x = trial.held_out[list(model.columns)].to_numpy()
    raw = [softmax(each.astype(float), axis=1) for each in (validation, model.scores(x))]
    calibrated = [probabilities.apply(model.calibration, validation).astype(float), model.predict_proba(x)]
    order = pd.Index(model.classes).get_indexer(trial.classes)

    def fitted(kind, scores, **options):
        method = kind(
            DummyClassifier().fit(scores[0], y), fit_classifier=False, val_split=(scores[0], y), **options
        )
        method.train_prevalence = np.bincount(y) / len(y)
        method.aggregation_fit(scores[0], y)

        def counts(rows: np.ndarray) -> np.ndarray:
            shares = method.aggregate(scores[1][rows])[order]
            return len(rows) * shares / shares.sum()  # KDEy's optimiser may stop off the simplex.

        return counts

    # KDEy gets the bandwidth that does best on a few samples with other shares.
    rng, labels = np.random.default_rng(0), trial.held_out["label"]
    tuning = Cruise.draw(labels, trial.classes, rng.dirichlet(np.full(len(order), 0.05), 6), 1000, rng)
    kdey = min(
        (fitted(KDEyML, raw, bandwidth=bandwidth) for bandwidth in BANDWIDTHS),
        key=lambda method: np.abs(list(map(method, tuning.rows)) - tuning.counts(labels)).sum(),
    )
    return {
        "EMQ": fitted(EMQ, raw, exact_train_prev=True),
        "EMQ, with its bias-corrected temperature": fitted(EMQ, raw, calib="bcts", exact_train_prev=False),
        "KDEy-ML": kdey,
        "EMQ, given gpurqa's calibration": fitted(EMQ, calibrated, exact_train_prev=True),
    }


def blurred(trial: Trial, archive: Path, sigma: float) -> pd.DataFrame:
    """Predict some of the held-out images, out of focus."""
    rows = trial.held_out.groupby("label").head(BLURRED_PER_CLASS)
    with zipfile.ZipFile(archive) as opened:
        files = [np.frombuffer(opened.read(name), np.uint8) for name in rows["id"]]
    images = [cv2.GaussianBlur(cv2.imdecode(file, cv2.IMREAD_GRAYSCALE), (0, 0), sigma) for file in files]
    pool = gpurqa.predict(trial.model, images, pixel_size=PIXEL_SIZE).assign(label=rows["label"].to_numpy())
    return pool[pool["status"] == "ok"].reset_index(drop=True)


def review(cruise: Cruise, pool: pd.DataFrame, rng: np.random.Generator) -> dict[str, str]:
    """Label some objects, chosen by their prediction: the rarer that is, the likelier."""
    objects = pool[["predicted", "label"]].iloc[cruise.rows.ravel()].reset_index(drop=True)
    weights = objects.groupby("predicted")["label"].transform("size").to_numpy() ** -0.5
    chosen = rng.choice(len(objects), int(REVIEWED_SHARE * len(objects)), False, weights / weights.sum())
    return {str(row): objects["label"][row] for row in chosen}


def write_large_cruise(path: Path, pool: pd.DataFrame, shares: np.ndarray, samples: int) -> None:
    """Write real predictions, drawn again and again under new names and hashes."""
    rng, size = np.random.default_rng(0), CRUISE_ROWS // samples
    classes = list(pool["label"].value_counts().index)
    shares = np.pad(shares, ((0, 0), (0, len(classes))))[:, : len(classes)]
    shares = shares / shares.sum(axis=1, keepdims=True)
    drawn = Cruise.draw(pool["label"], classes, shares, min(size, PART_ROWS // 50), rng).rows.ravel()
    described = [
        Sample(f"D{number:05}", 5.0, depth_m=number % 500, objects=size) for number in range(samples)
    ]
    attrs = {"gpurqa": pool.attrs["gpurqa"], "gpurqa_samples": json.dumps(list(map(asdict, described)))}
    objects = pa.Table.from_pandas(
        pool.assign(label=None, label_source=None, source_label=None), preserve_index=False
    )
    with pq.ParquetWriter(path, objects.schema.with_metadata({"PANDAS_ATTRS": json.dumps(attrs)})) as file:
        for start in range(0, CRUISE_ROWS, PART_ROWS):
            numbers = np.arange(start, start + PART_ROWS)
            names = pa.array([each.name for each in described]).take(numbers // size)
            hashes = pa.array([f"{value:016x}" for value in rng.integers(1 << 63, size=PART_ROWS)])
            columns = {"source": names, "sample": names, "id": pa.array(numbers), "pixel_hash": hashes}
            columns["depth_m"] = pa.array(numbers // size % 500)
            part = objects.take(drawn[numbers % len(drawn)])
            for name, values in columns.items():
                part = part.set_column(part.schema.get_field_index(name), name, values.cast(part[name].type))
            file.write_table(part)


def main() -> None:
    parts = ["errors", "own_mix", "confidence", "strangers", "peers", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--splits", type=int, default=3, help="how many times to choose the training images")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the features between runs")
    options = parser.parse_args()
    if (data := common.data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(data, options.cache or Path(scratch), options.splits)
        for part in options.parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
