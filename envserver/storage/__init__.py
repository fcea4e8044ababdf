"""Internal. Reaches folders and S3 buckets, for the journal, the lake and replication.

`objects.ObjectStore` reads and writes either kind, and `filesystem.ReadOnlyFiles` shows one to
DuckDB and Arrow. `locations` checks their addresses, and `buckets` finds a bucket's settings.
`files` has `write_atomically`, `flush` and `make_private`, for local files.
"""
