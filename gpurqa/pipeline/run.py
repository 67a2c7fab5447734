"""A run: list the input, make the parts that an earlier run has not, and finish the table."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from traceback import clear_frames
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.backends import Backends
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa._core.outputs import Kind, PathLike, naming_faults, scratch_folder
from gpurqa.features import catalogue
from gpurqa.outline import bits_needed
from gpurqa.pipeline import resume
from gpurqa.pipeline.executor import Executor, Task
from gpurqa.pipeline.frames import frames_searched, vignette_settings, with_water
from gpurqa.pipeline.job import Classifier, Part, PartMaker, Result, Revision
from gpurqa.pipeline.kept import kept_fields
from gpurqa.pipeline.measure import DeeperImage, Recipe
from gpurqa.pipeline.summary import Progress, ProgressCallback, Summary
from gpurqa.pipeline.tables import SECONDS_PER_ROW, Slice, slices
from gpurqa.sources import (
    FrameShard,
    Listing,
    Masks,
    MaskSource,
    OwnOutput,
    Sample,
    Shard,
    Source,
    instruments,
)
from gpurqa.table import (
    IN_FRAME,
    PREDICTIONS,
    Annotations,
    Census,
    Provenance,
    Settings,
    Table,
    feature_schema,
    folder,
    open_table,
    with_attrs,
    write_table_csv,
)

log = logging.getLogger("gpurqa")

RETRIED = (Status.READ_ERROR, Status.CRASHED)
"""Failures that may pass. A part that has one is made again by the next run."""
DECODING_SHARE = 0.2
"""Decoding takes about this much of the time for measuring."""


@dataclass
class Run:
    """The making of one table."""

    record: Provenance
    """How images are measured, or were if the input is tables, and the model if there is one."""
    annotations: Annotations = field(default_factory=Annotations)
    masks: MaskSource | None = None
    backend: str = "auto"
    executor: Executor = field(default_factory=Executor)
    """It is left open."""
    progress: ProgressCallback | None = None
    classifier: Classifier | None = None
    only_labelled: bool = False
    """For learning: objects with no label get no features, and the caller checks the labels."""
    keeps_series: bool = False
    only_features: bool = False
    """Whether the caller has no use for volumes and pixel sizes, so that impossible ones do not matter."""

    def make(
        self,
        images: Source | None,
        output: PathLike | None = None,
        overwrite: bool = False,
        tables: Sequence[Table] = (),
    ) -> Summary:
        """Make the table in a folder, a CSV file or memory. With a classifier, tables may be input."""
        start = time.perf_counter()
        kind = Kind.PREDICTIONS if self.classifier else Kind.FEATURES
        path = None if output is None else resume.check_destination(output, kind, overwrite)
        backends = Backends(self.backend).check() if self.executor.is_local else Backends(self.backend)
        masks = None if self.masks is None else Masks(self.masks)
        tables = [self.annotations.join(table) for table in tables]
        inputs = _Inputs(images, tables, masks, self.annotations, bool(self.record.frames))
        shards = inputs.shards()  # The input is listed, up to its first shard, before the output is touched.
        record = replace(
            self.record, masks=self.record.masks or masks is not None, given=self.annotations.given
        )
        if images is not None and record.settings:
            record = replace(record, settings=record.settings.with_own_weights())
        manifest = folder.Manifest(record, inputs.sources)

        with ExitStack() as stack:
            with naming_faults(path or Path("scratch files")):
                stored = stack.enter_context(resume.claim(path, manifest, overwrite)) if path else None
                work = stored.work if stored else stack.enter_context(scratch_folder())
            try:
                with naming_faults(path or work):
                    plan = self._make_parts(inputs, shards, record, _Workplace(work, stored, backends, masks))
                    table = plan.table(inputs)
                    if self.classifier and (revision := self.classifier.revision(table, work)):
                        table = replace(table, parts=plan.revise(revision))
                        del revision  # It has a scratch file open, which Windows could not remove.
                    unmatched = [] if self.only_labelled else self.annotations.check_labels([table])
                    if stored and path:
                        stored.finish(table, plan.statuses)
                        if resume.is_csv(path):
                            write_table_csv(
                                path, table.schema, open_table(stored.folder).batches(), table.attrs
                            )
            except KeyboardInterrupt:
                log.warning("Stopped%s", _advice(path, overwrite))
                raise
            except GpurqaError as error:
                raise GpurqaError(str(error).rstrip(".") + _advice(path, overwrite)) from error
        seconds = time.perf_counter() - start
        return Summary(
            **vars(plan.progress),
            output=path or table,
            seconds=seconds,
            unmatched=unmatched,
            samples=table.samples,
            passed_over=inputs.listing.findings.passed_over if inputs.listing else Counter(),
        )

    def _make_parts(
        self, inputs: "_Inputs", shards: Iterator[Shard | Slice], record: Provenance, place: "_Workplace"
    ) -> "_ResumePlan":
        """Make the parts that are lacking. If an image needs more bits than was thought, start again."""
        work, stored, backends, masks = place
        given = record.settings or Settings()
        bit_depth = stored.earlier.bit_depth if stored and stored.earlier else None
        while True:
            recipe = Recipe(
                given.with_bit_depth(bit_depth), masks, not self.record.bit_depth, self.keeps_series
            )
            record = replace(record, settings=record.settings and recipe.settings)
            recipe = replace(recipe, settings=vignette_settings(recipe.settings)) if record.frames else recipe
            schema = PREDICTIONS if self.classifier else feature_schema(catalogue.columns(given.features))
            schema = (
                schema.append(pa.field("series", pa.list_(pa.float64()))) if self.keeps_series else schema
            )
            schema = with_attrs(pa.schema([*schema, *inputs.kept]), {"gpurqa": record.to_json()})
            job = PartMaker(
                recipe,
                record,
                schema,
                self.annotations,
                self.classifier,
                backends,
                work,
                bool(stored),
                self.only_labelled,
            )
            plan = _ResumePlan(job, stored, self.progress or (lambda _: None))
            try:
                with closing(self.executor.map(job, plan.tasks(map(self._checked, shards)))) as results:
                    for part, result in results:
                        plan.collect(part, result)
                return plan
            except DeeperImage as deeper:
                clear_frames(deeper.__traceback__)  # They hold the image, which may be a scan of gigabytes.
                assert inputs.listing
                bit_depth, shards = _find_bit_depth(inputs.listing, self.executor), inputs.shards()
                log.info("The images fill %d bits, which sets white for them all.", bit_depth)

    def _checked(self, shard: Shard | Slice) -> Shard | Slice:
        """Refuse a shard whose samples have values that cannot be true."""
        if isinstance(shard, Shard) and not (self.only_labelled or self.only_features):
            for sample in shard.samples:
                instruments.check_sample(self.annotations.describe(sample))
        return shard


class _Workplace(NamedTuple):
    work: Path
    stored: resume.OutputTable | None
    backends: Backends
    masks: Masks | None


def _advice(path: Path | None, overwrite: bool) -> str:
    if path is None or resume.is_csv(path):
        return ""
    without = " without `overwrite=True`" if overwrite else ""
    return f". The finished parts of {path} are kept; run again{without} to resume"


def _find_bit_depth(listing: Listing, executor: Executor) -> int | None:
    """Decode every image, and give the bits that the brightest needs. None if all have 8 bits or run to 1."""
    tasks = (Task(shard, DECODING_SHARE * shard.seconds) for shard in listing)
    return max((bits for _, bits in executor.map(_bits_of, tasks)), default=0) or None


def _bits_of(shard: Shard) -> int:
    most = 0
    for item in shard.items():
        with suppress(Unmeasurable, OwnOutput, OSError):
            most = max(most, bits_needed(item.load().pixels) or 0)
    return most


def _with_columns(rows: pa.Table, columns: pa.Table) -> pa.Table:
    for name in columns.column_names:
        rows = rows.set_column(rows.schema.get_field_index(name), name, columns[name])
    return rows


class _Inputs:
    """A run's tables, and then its images."""

    def __init__(
        self,
        images: Source | None,
        tables: Sequence[Table],
        masks: Masks | None,
        annotations: Annotations,
        are_frames: bool,
    ) -> None:
        self.tables = tables
        self.listing = (
            None
            if images is None
            else Listing(
                images,
                masks.path if masks else None,
                annotations.names_folder,
                list(annotations.keep),
                annotations.sample_of if are_frames else None,
            )
        )
        kept = kept_fields(annotations.keep, self.listing or (), tables)
        self.kept = list(dict.fromkeys([*(IN_FRAME if are_frames else ()), *kept]))
        self.sources: list[str] = []
        """What a rerun must name again."""

    def shards(self) -> Iterator[Shard | Slice]:
        """List the input in order. There is at least one shard, or this raises."""
        cut = (each for position, table in enumerate(self.tables) for each in slices(table, position))
        shards = chain[Shard | Slice](cut, iter(self.listing or ()))
        if (first := next(shards, None)) is None:
            raise GpurqaError("there are no objects in the input")
        paths = [Path(table.name) for table in self.tables if Path(table.name).exists()]
        self.sources = [
            str(path.resolve()) for path in (*paths, *(self.listing.paths if self.listing else ()))
        ]
        self.sources = self.sources or [f"arrays or rows in memory ({first.fingerprint[:12]})"]
        return chain([first], shards)


class _ResumePlan:
    """Which parts the table needs, in which order, and which of them there are."""

    def __init__(self, job: PartMaker, stored: resume.OutputTable | None, report: ProgressCallback) -> None:
        self._job, self._stored, self._report = job, stored, report
        self._in_memory: dict[str, pa.Table] = {}
        self._samples: dict[tuple[str, str | None], Sample] = {}
        self._census: dict[str, Census] = {}
        self._frames: Counter[tuple[str, str | None]] = Counter()
        self.statuses: dict[str, dict[str, int]] = {}
        self.progress = Progress()
        if stored:
            stored.change_record(job.record)

    def tasks(self, shards: Iterator[Shard | Slice]) -> Iterator[Task[Part]]:
        """Yield a task for each shard whose part is not there yet."""
        for index, shard in enumerate(shards):
            for sample in shard.samples if isinstance(shard, Shard) else ():
                self._samples[sample.key] = sample.updated(self._samples.get(sample.key, sample))
            part = Part(index, self._key(shard), shard)
            self.statuses[part.key] = {}
            self.progress.listed += shard.count
            if task := self._task(part):
                if self._stored:
                    self._stored.mark_unfinished()
                yield task
        self.progress.listing_ended = True

    def collect(self, part: Part, result: Result) -> None:
        """Take a new part."""
        if self._stored:
            self._stored.commit(part.index, part.key, result.rows)
        else:
            self._in_memory[part.key] = result.rows
        self._job.backends.note(result.choices)
        self.progress.backends |= {choice.backend for choice in result.choices.values()}
        self.progress.examples = result.examples | self.progress.examples
        self._count(part, result.counts)

    def table(self, inputs: _Inputs) -> Table:
        """Put the parts together, with the samples and folders of all the input."""
        job, census = self._job, Counter[tuple[str | None, str | None, str | None]]()
        parts = [self._stored.paths[key] if self._stored else self._in_memory[key] for key in self.statuses]
        for key in self.statuses:
            census.update(self._census[key])
        empty = dict.fromkeys(inputs.listing.findings.empty_folders if inputs.listing else (), 0)
        table = Table(
            "the source",
            job.schema,
            self.progress.rows,
            parts,
            job.record,
            tuple(
                with_water(each, self._frames[key], job.record.frames) for key, each in self._samples.items()
            ),
            empty,
        )
        table = job.annotations.join_samples(table.with_census(census))
        for other in inputs.tables:
            if shared := {sample.name for sample in table.samples} & {
                sample.name for sample in other.samples
            }:
                raise GpurqaError(
                    f"the sample {min(shared)!r} is in {other.name} and in another input; give one at a time"
                )
            table = replace(
                table, samples=table.samples + other.samples, folders={**table.folders, **other.folders}
            )
        job.annotations.report_unused_samples(table.samples)
        return replace(table, sources=inputs.sources)

    def revise(self, revision: Revision) -> list[Path | pa.Table]:
        """Give the parts with their new values. A stored part is written again only if it changes."""
        parts: list[Path | pa.Table] = []
        end = 0
        for index, (key, statuses) in enumerate(self.statuses.items()):
            start, end = end, end + sum(statuses.values())
            columns = pa.table(revision(slice(start, end)))
            if not self._stored:
                parts.append(_with_columns(self._in_memory[key], columns))
                continue
            with pq.ParquetFile(self._stored.paths[key], page_checksum_verification=True) as file:
                is_changed = not file.read(columns.column_names).equals(columns)
                rows = _with_columns(file.read(), columns) if is_changed else None
            if rows is not None:
                written = self._job.work / key
                folder.write_part(written, rows, folder.PartCounts(statuses, self._census[key]))
                self._stored.commit(index, key, written)
            parts.append(self._stored.paths[key])
        return parts

    def _key(self, shard: Shard | Slice) -> str:
        """Join a digest of all that decides a part's measurements, and one of its annotations."""
        job, masks = self._job, self._job.recipe.masks
        measured: list[object] = [
            shard.fingerprint,
            job.schema.names,
            job.schema.types,
            job.record.to_text(),
            job.record.model,
        ]
        if isinstance(shard, Shard):
            measured += [shard.source, masks and masks.fingerprint(shard), job.pixel_sizes(shard)]
        return (
            f"{hashlib.sha256(ascii(measured).encode()).hexdigest()[:24]}-{job.annotations.fingerprint[:12]}"
        )

    def _task(self, part: Part) -> Task[Part] | None:
        """Say what is to be done for a part, or count it if it can be kept."""
        stored, is_images = self._stored, isinstance(part.shard, Shard)
        is_suspect = stored is not None and part.key in stored.suspects
        earlier = stored.find(part.key) if stored else None
        per_object = catalogue.extra_seconds(self._job.recipe.settings.features) if is_images else 0
        seconds = part.shard.seconds + per_object * part.shard.count
        if not stored or not earlier or (counts := folder.read_counts(earlier)) is None:
            return Task(part, seconds, is_suspect)
        if is_images and any(status in counts.statuses for status in RETRIED):
            return Task(part, seconds, is_suspect or Status.CRASHED in counts.statuses)
        if part.key not in stored.paths:
            return Task(
                replace(part, relabel=earlier if is_images else None), SECONDS_PER_ROW * part.shard.count
            )
        self.progress.reused += sum(counts.statuses.values())
        self._count(part, counts)
        return None

    def _count(self, part: Part, counts: folder.PartCounts) -> None:
        self.statuses[part.key], self._census[part.key] = counts
        if isinstance(part.shard, FrameShard):
            self._frames[part.shard.sample.key] += frames_searched(part.shard, counts.census)
        self.progress.statuses.update(counts.statuses)
        self.progress.listed += sum(counts.statuses.values()) - part.shard.count
        self._report(self.progress)
