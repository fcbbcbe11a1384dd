"""The schemas of a result's tables. docs/reference/tables.md defines each column."""

import pyarrow as pa

FORMAT = 3
# The keys of each entry of `runs` in run.json.
RUN_ENTRY_KEYS = ("textloc", "code", "method", "settings", "models", "started")

_PAGE = [("image", pa.string()), ("page", pa.int32())]
_BOX = [(edge, pa.int32()) for edge in ("x0", "y0", "x1", "y1")]
_TEXT = [("text", pa.string()), ("text_score", pa.float32())]

WORDS_SCHEMA = pa.schema(
    [
        *_PAGE,
        ("word", pa.int32()),
        ("line", pa.int32()),
        *_BOX,
        ("quad", pa.list_(pa.float32())),  # x and y of each of four corners: eight numbers
        ("angle", pa.float32()),
        ("score", pa.float32()),
        *_TEXT,
        ("block", pa.int32()),
        ("script", pa.string()),
        ("text_source", pa.string()),
    ]
)
LINES_SCHEMA = pa.schema([*_PAGE, ("block", pa.int32()), ("line", pa.int32()), *_BOX, *_TEXT, ("script", pa.string())])
# Passthrough columns from the source follow these.
IMAGES_SCHEMA = pa.schema(
    [
        *_PAGE,
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("status", pa.string()),
        ("error", pa.string()),
        ("n_words", pa.int32()),
        ("bytes", pa.int64()),
        ("modified", pa.timestamp("us", tz="UTC")),
        ("seconds", pa.float32()),
        ("text", pa.string()),
        ("text_area", pa.float32()),
        ("sha256", pa.string()),
        ("gone", pa.bool_()),
        ("run", pa.int32()),
        ("taken", pa.timestamp("us")),
        ("latitude", pa.float64()),
        ("longitude", pa.float64()),
        ("video_start", pa.float64()),
        ("video_end", pa.float64()),
        ("file_version", pa.string()),
    ]
)
SKIPPED_SCHEMA = pa.schema([("path", pa.string()), ("reason", pa.string()), ("bytes", pa.int64())])
# The partitioned tables, in the commit order of a partition's files.
SCHEMAS = {"words": WORDS_SCHEMA, "lines": LINES_SCHEMA, "images": IMAGES_SCHEMA}
RESULT_TABLES = (*SCHEMAS, "skipped")


def build_images_schema(passthrough_schema: pa.Schema) -> pa.Schema:
    """Append the passthrough columns to `IMAGES_SCHEMA`. A name that is taken, in any case, becomes `source_NAME`."""
    schema = IMAGES_SCHEMA
    for field in passthrough_schema:
        name = field.name
        while name.lower() in map(str.lower, schema.names):
            name = f"source_{name}"
        schema = schema.append(pa.field(name, field.type))
    return schema


def conform_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Select and cast the columns of `schema`. A missing column is null."""
    columns = [
        table[field.name] if field.name in table.schema.names else pa.nulls(len(table), field.type) for field in schema
    ]
    return pa.table(columns, names=schema.names).cast(schema)
