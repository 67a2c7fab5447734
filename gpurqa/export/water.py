"""Which samples lie in each bin, and whose water may be used for its concentrations."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa

from gpurqa._core.errors import GpurqaError, counted, some
from gpurqa.export.bins import UNPLACED, Binning, check_size
from gpurqa.export.casts import Casts
from gpurqa.export.classified import Classified
from gpurqa.sources import Sample

log = logging.getLogger("gpurqa")

MAX_FAILED_SHARE = 0.5
"""Objects that failed are taken to be like the rest, as long as they are no more than this."""
MAX_SAMPLING_TIME = pd.Timedelta(days=1)
_VISIT = ["sample", "bin"]
_SPREAD = {
    "depth": "they span a range of depth, so `samples=` must give a volume for each range, metre or second",
    "time": "they span a range of time, so `samples=` must give a volume for each second",
}


def check_whole_samples(objects: Classified) -> None:
    """Refuse a sample whose water is known, unless its rows are just the objects that were in that water."""
    for sample in objects.samples:
        if sample.has_volume and sample.name in objects.partial:
            raise GpurqaError(
                f"rows have been taken out of the sample {sample.name!r}, or added to it, so "
                "its concentrations would be wrong; export the whole table, and filter the result"
            )
    _check_one_place(objects)
    if objects.conflicts:
        copy, original = objects.conflicts[0]
        raise GpurqaError(
            f"the samples {copy.name!r} and {original.name!r} hold the same images, but differ in "
            "their other images or in their volume, subsample, depth or time; remove the copy"
        )


def _check_one_place(objects: Classified) -> None:
    """Refuse a sample whose parts, in several sources, were clearly taken on different occasions."""
    if not objects.scattered:
        return
    columns = ["sample", "source", "time", "depth_m"]
    chunks = (pa.table(rows).to_pandas() for rows in objects.table.chunks(columns))
    rows = pd.concat(chunk[chunk["sample"].isin(objects.scattered)].drop_duplicates() for chunk in chunks)
    parts = rows.groupby(["sample", "source"]).agg(
        start=("time", "min"), top=("depth_m", "min"), bottom=("depth_m", "max")
    )
    for name, own in parts.groupby("sample"):
        has_two_depths = (own["top"] == own["bottom"]).all() and own["top"].nunique() > 1
        if has_two_depths or own["start"].max() - own["start"].min() > MAX_SAMPLING_TIME:
            raise GpurqaError(
                f"the sample {name!r} is in {own.index[0][1]} and in {own.index[-1][1]}, at other times or "
                "depths; give each its own name, or process them one at a time"
            )


def visits(
    sums: pd.DataFrame, objects: Classified, casts: Casts, binning: Binning, profiles: set[int]
) -> pd.DataFrame:
    """Give a row for each `sample` or size fraction and each `bin` that it reaches, even with no objects.

    `net` is the same for the size fractions of a sample. `weight` undoes subsampling, and allows for the
    objects that failed. `usable` says that the objects give a concentration in the bin. One row of each net
    and bin `is_first`, and has its `litres`. `profiles` numbers the samples whose objects differ in depth.
    """
    about = pd.DataFrame(
        [(each.name, each.volume_ml, each.subsample_fraction, each.objects) for each in objects.samples],
        columns=["name", "volume", "fraction", "recorded"],
    ).astype({"volume": float, "fraction": float, "recorded": float})
    about.loc[list(casts.known), "volume"] = [cast.volume_ml for cast in casts.known.values()]
    about["net"] = pd.factorize(about["name"])[0]
    about["count"] = sums.groupby("sample")["count"].sum().reindex(about.index, fill_value=0)
    about = _without_filtered_out(about, objects, binning, sums)
    water = casts.water(binning)
    water = water[water["sample"].isin(about.index)]
    reach = _reach(sums, about, water, objects.samples, binning)
    reach = reach.join(about.drop(columns="count"), on="sample").merge(water, how="left", on=_VISIT)
    reach = reach.join(sums.groupby(_VISIT)[["count", "failed"]].sum(), on=_VISIT)

    is_shared = reach["sample"].isin(water["sample"])
    spread = reach.duplicated("sample", keep=False)
    if binning.by == "depth":  # even if its objects share a bin, a profile may have seen water beyond it
        spread |= reach["sample"].isin(profiles)
    failed_share = (reach["failed"] / reach["count"]).fillna(0)
    cast_faults = reach["sample"].map(casts.faults)
    is_dry, no_volume = ~(reach["volume"] > 0), reach["sample"].map(lambda at: _why_dry(objects.samples[at]))
    faults = {
        **{reason: cast_faults == reason for reason in casts.faults.values()},
        **{reason: is_dry & (no_volume == reason) for reason in no_volume[is_dry].unique()},
        _SPREAD.get(binning.by, ""): spread & ~is_shared,
        "their size fractions differ in volume": reach.groupby("net")["volume"].transform("nunique") > 1,
        "no volume is known at some of their objects' depths": is_shared & reach["litres"].isna(),
        "most of their objects failed": failed_share > MAX_FAILED_SHARE,
    }
    reach["usable"] = True
    for reason, struck in faults.items():
        # A net without one of its size fractions would give too few animals.
        struck = struck.groupby([reach["net"], reach["bin"]]).transform("any")
        if len(names := reach["name"][struck & reach["usable"]].unique()):
            message = "%d of %d samples, such as %r, give counts and no concentration%s: %s."
            where = " in some bins" if is_shared[struck & reach["usable"]].all() else ""
            log.warning(message, len(names), about["net"].nunique(), names[0], where, reason)
        reach["usable"] &= ~struck
    classified_share = (1 - failed_share).where(failed_share <= MAX_FAILED_SHARE, 1)
    reach["weight"] = 1 / reach["fraction"].fillna(1) / classified_share
    reach["is_first"] = ~reach.duplicated(["net", "bin"])
    litres = reach["litres"].where(is_shared, reach["volume"] / 1e3)
    reach["litres"] = litres.where(reach["usable"] & reach["is_first"], 0)
    return reach[["sample", "bin", "net", "weight", "usable", "is_first", "litres"]]


def _why_dry(sample: Sample) -> str:
    reason = f"{sample.volume_note}; " if sample.volume_note and "samples=" not in sample.volume_note else ""
    advice = sample.volume_note if sample.volume_note and not reason else "give one with `samples=`"
    return f"no volume is known for them ({reason}{advice})"


def _without_filtered_out(
    about: pd.DataFrame, objects: Classified, binning: Binning, sums: pd.DataFrame
) -> pd.DataFrame:
    """Leave out the samples that have no rows, unless they are known to be empty in a whole table."""
    nets = about.groupby("net")
    is_rowless, had_rows = nets["count"].transform("sum") == 0, nets["recorded"].transform("sum") > 0
    is_rowless &= ~about["name"].isin(list(objects.rows_of))  # All of a cast's may be from the other way.
    is_doubtful = is_rowless & ~had_rows & (about["recorded"].isna() | objects.is_filtered)
    shares_bin = np.isin(binning.of_samples(objects.samples), sums["bin"][sums["bin"] != UNPLACED])
    if binning.by != "sample" and len(
        names := about["name"][is_doubtful & shares_bin & (about["volume"] > 0)]
    ):
        raise GpurqaError(
            f"the sample {names.iloc[0]!r} has no rows, and this may not be the whole table, so nothing says "
            "whether its water counts; export the whole table from its file, and filter the result"
        )
    is_left_out = is_doubtful | (is_rowless & had_rows)
    if len(names := about["name"][is_left_out].unique()):
        message = "This may not be the whole table, so %s left out for having no rows: %s."
        log.warning(message, counted(len(names), "sample is", "samples are"), some(list(names)))
    return about.drop(about.index[is_left_out])


def _reach(
    sums: pd.DataFrame, about: pd.DataFrame, water: pd.DataFrame, samples: list[Sample], binning: Binning
) -> pd.DataFrame:
    seen = sums[["sample", "bin"]].drop_duplicates()
    own = pd.DataFrame({"sample": about.index, "bin": binning.of_samples(samples)[about.index]})
    reach = [
        seen,
        water[_VISIT],
        own[~own["sample"].isin(seen["sample"]) & ~own["sample"].isin(water["sample"])],
    ]
    # A profile has passed through the bins between its objects.
    ends = seen[seen["bin"] != UNPLACED].groupby("sample")["bin"].agg(["min", "max"])
    check_size((ends["max"] - ends["min"]).sum())
    for sample, first, last in ends[ends["max"] > ends["min"]].itertuples():
        reach.append(pd.DataFrame({"sample": sample, "bin": np.arange(first, last)}))
    every = pd.concat(reach).drop_duplicates(ignore_index=True)
    unplaced = every["sample"][every["bin"] == UNPLACED]
    if len(unplaced) == len(every):
        raise GpurqaError(
            f"no object has a {binning.by}; give each sample's with `samples=`, or count by sample"
        )
    if len(unplaced):
        message = "%d samples, such as %r, lack a %s in whole or part. That is counted in rows with no bin."
        log.warning(message, len(unplaced), samples[unplaced.iloc[0]].name, binning.by)
    return every
