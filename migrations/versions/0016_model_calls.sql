-- One request to a model. A copy of it in another session has the same `call_key` and `at`.
CREATE TABLE model_calls (
    tenant_id bigint NOT NULL,
    stream_id bigint NOT NULL,
    call_key bigint NOT NULL,
    at timestamptz,
    input_tokens bigint NOT NULL,           -- neither read from the cache nor written to it
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    hour_write_tokens bigint NOT NULL,      -- those of the cache writes that are kept for an hour
    requests int NOT NULL,                  -- more than 1 where an agent gives only the sum of several
    model text,
    PRIMARY KEY (tenant_id, stream_id, call_key),
    FOREIGN KEY (tenant_id, stream_id) REFERENCES streams ON DELETE CASCADE
);
CALL isolate_tenants('model_calls');

-- How much of the stream's three token counts was added by a server that also writes `model_calls`.
-- An older server adds to the counts and leaves this as it is, which shows that the stream's calls are incomplete.
ALTER TABLE streams ADD COLUMN metered_tokens bigint NOT NULL DEFAULT 0;
