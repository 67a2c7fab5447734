"""Tables of objects: their columns and provenance, reading, writing, and joining labels and samples."""

from gpurqa.table import folder
from gpurqa.table.annotations import AS_TEXT, Annotations, match_id
from gpurqa.table.copies import MAX_COPIES, Copies, find_copies, hash_texts
from gpurqa.table.labels import LABELLING, Labelling
from gpurqa.table.provenance import MEASUREMENT_VERSION, Provenance, Settings, common_provenance
from gpurqa.table.reading import RowGroups, Table, TableLike, footer_of, is_table, open_table
from gpurqa.table.schema import (
    IN_FRAME,
    KEPT,
    LEADING,
    NO_TEXT,
    PREDICTIONS,
    SIZES,
    Census,
    Chunk,
    carried_fields,
    feature_schema,
    folder_of,
    mapped,
    parent_folder,
    reader_of,
    samples_of,
    take_census,
    whole_paths,
    with_attrs,
)
from gpurqa.table.spreadsheet import write_csv, write_files, write_frame, write_table_csv
from gpurqa.table.user_tables import NameMap, UserTables, listed, one_spelling, read_classes, read_label_rows
