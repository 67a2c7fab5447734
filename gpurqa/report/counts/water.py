"""Which samples lie in each bin, and whose water may be used for its concentrations."""

import logging

import numpy as np
import pandas as pd

from gpurqa._core.errors import GpurqaError
from gpurqa.report.counts.bins import UNPLACED, Bins
from gpurqa.report.counts.tally import check_size
from gpurqa.sources.units import Sample

log = logging.getLogger("gpurqa")


def visits(sums: pd.DataFrame, samples: list[Sample], bins: Bins, profiles: set[str]) -> pd.DataFrame:
    """Give a row for each `sample` and each `bin` that it reaches, even with no objects.

    `weight` undoes subsampling. `usable` says that the sample's objects give a concentration in the bin, and
    `litres` is the water that it adds to the bin. `profiles` names the samples whose objects differ in depth.
    """
    about = pd.DataFrame(
        [(each.name, each.volume_ml, each.subsample_fraction) for each in samples],
        columns=["name", "volume", "fraction"],
    ).astype({"volume": float, "fraction": float})
    reach = _reach(sums, samples, bins)
    totals = sums.groupby("sample")[["count", "failed"]].sum().reindex(about.index, fill_value=0)
    spread = reach.groupby("sample").size() > 1
    if bins.by == "depth":  # even if its objects share a bin, a profile may have seen water beyond it
        spread |= about["name"].isin(profiles)
    faults = {
        "no volume is known for them (give one with --samples)": ~(about["volume"] > 0),
        f"they span a range of {bins.by}, and their volume cannot be shared among bins": spread,
        "most of their objects failed": 2 * totals["failed"] > totals["count"],
    }
    about["usable"] = True
    for reason, struck in faults.items():
        if len(names := about["name"][struck & about["usable"]]):
            message = "%d of %d samples, such as %r, give counts and no concentration: %s."
            log.warning(message, len(names), len(about), names.iloc[0], reason)
        about["usable"] &= ~struck
    about["weight"] = 1 / about["fraction"].fillna(1)
    about["net"] = about.index if bins.by == "sample" else _nets(about)
    # A net without one of its size fractions would give too few animals.
    about["usable"] = about.groupby("net")["usable"].transform("all")
    reach = reach.join(about, on="sample")
    counted = reach["usable"] & ~reach.duplicated(["net", "bin"])
    reach["litres"] = (reach["volume"] / 1e3).where(counted, 0)
    return reach[["sample", "bin", "weight", "usable", "litres"]]


def _reach(sums: pd.DataFrame, samples: list[Sample], bins: Bins) -> pd.DataFrame:
    seen = sums[["sample", "bin"]].drop_duplicates()
    own = pd.DataFrame({"sample": range(len(samples)), "bin": bins.of_samples(samples)})
    reach = [seen, own[~own["sample"].isin(seen["sample"])]]
    # A profile has passed through the bins between its objects.
    ends = seen[seen["bin"] != UNPLACED].groupby("sample")["bin"].agg(["min", "max"])
    check_size((ends["max"] - ends["min"]).sum())
    for sample, first, last in ends[ends["max"] > ends["min"]].itertuples():
        reach.append(pd.DataFrame({"sample": sample, "bin": np.arange(first, last)}))
    every = pd.concat(reach).drop_duplicates(ignore_index=True)
    unplaced = every["sample"][every["bin"] == UNPLACED]
    if len(unplaced) == len(every):
        raise GpurqaError(f"no object has a {bins.by}; give each sample's with --samples, or count by sample")
    if len(unplaced):
        message = "%d samples, such as %r, lack a %s in whole or part. That is counted in rows with no bin."
        log.warning(message, len(unplaced), samples[unplaced.iloc[0]].name, bins.by)
    return every


def _nets(about: pd.DataFrame) -> "pd.Series[int]":
    """Number the bodies of water. The subsampled acquisitions of one EcoTaxa sample share theirs."""
    first = {name: number for number, name in enumerate(about["name"]) if about["fraction"].iat[number] > 0}
    nets = pd.Series(about.index)
    for name, number in first.items():
        heads = (name[:at] for at in range(len(name)) if name.startswith(" (", at) and name.endswith(")"))
        for head in (first[head] for head in heads if head in first):
            if about["volume"].iat[head] == about["volume"].iat[number]:
                nets.iat[number] = head
                break
    return nets
