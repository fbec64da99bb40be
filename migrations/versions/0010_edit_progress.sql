-- How many of a stream's first events `edit_lines` covers. A stream with no row has none indexed.
-- An older server appends events and leaves this as it is, which is how they are found later.
CREATE TABLE edit_progress (
    tenant_id bigint NOT NULL,
    stream_id bigint NOT NULL,
    indexed_events int NOT NULL,
    PRIMARY KEY (tenant_id, stream_id),
    FOREIGN KEY (tenant_id, stream_id) REFERENCES streams ON DELETE CASCADE
);
CALL isolate_tenants('edit_progress');
