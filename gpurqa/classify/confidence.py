"""The chance that each prediction is right in its own sample, whose mix is seldom the training set's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpurqa.classify.mixes import learn_prior, posteriors
from gpurqa.classify.pooling import Spool
from gpurqa.classify.probabilities import Reliability
from gpurqa.table import Chunk, Table, folder_of, mapped, parent_folder


def confidence_in_samples(
    table: Table, classes: Sequence[str], reliability: Reliability, scratch: Path
) -> NDArray[np.float32]:
    """Give each row's confidence, or NaN if it has no prediction. Labels have no part in it.

    Classes of the model that have one name in `classes` add their chances.
    """
    confidence = np.memmap(scratch / "confidence", np.float32, "w+", shape=max(table.num_rows, 1))
    confidence[:] = np.nan
    spool, start = Spool(scratch, reliability), 0
    numbers: dict[str, int] = {}
    for rows in table.chunks(["source", "id", "sample", "size_fraction", "probabilities"]):
        pool = mapped(_place(rows, classes), lambda name: numbers.setdefault(name, len(numbers)), pa.int64())
        texts = rows["probabilities"]
        columns = {"row": start + np.arange(len(texts)), "place": pool, "probabilities": texts}
        spool.add(pa.record_batch(columns).filter(texts.is_valid()))
        start += len(texts)
    if not spool:
        return confidence

    spool.arrange(lambda rows: rows["place"].to_numpy(), len(numbers))
    prior = learn_prior(spool.for_learning()[1], reliability)
    merged = np.unique(classes, return_inverse=True)[1].astype(np.int16)
    for rows, pools in spool.blocks():
        chances, _ = posteriors(pools, prior)
        firsts, names = chances.starts[:-1], merged[chances.classes]
        is_predicted = names == np.repeat(names[firsts], np.diff(chances.starts))
        confidence[rows["row"].to_numpy()] = np.add.reduceat(chances.values * is_predicted, firsts)
    return confidence


def _place(rows: Chunk, classes: Sequence[str]) -> pa.Array:
    """Name each object's sample and size fraction, or else its folder, class folders aside."""
    place = pc.binary_join_element_wise(rows["sample"], rows["size_fraction"].fill_null(""), "\0")
    if not place.null_count:
        return place
    folder = folder_of(rows)
    in_class_folder = mapped(folder, lambda path: path.rpartition("/")[2] in classes, pa.bool_())
    return pc.coalesce(place, pc.if_else(in_class_folder, parent_folder(folder), folder))
