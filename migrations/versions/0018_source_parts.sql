-- The earlier part of a long file's `line_hashes`, and of the `seen` in its `reader_state`. It is never rewritten.
CREATE TABLE source_parts (
    tenant_id bigint NOT NULL,
    source_id bigint NOT NULL,
    first_line int NOT NULL,
    line_hashes bytea NOT NULL,
    seen bytea NOT NULL,
    PRIMARY KEY (tenant_id, source_id, first_line),
    FOREIGN KEY (tenant_id, source_id) REFERENCES sources ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);
ALTER TABLE source_parts ALTER line_hashes SET STORAGE EXTERNAL, ALTER seen SET STORAGE EXTERNAL;
CALL isolate_tenants('source_parts');

ALTER TABLE sources
    ADD COLUMN sealed_lines int NOT NULL DEFAULT 0,     -- those whose hashes are in source_parts
    ADD COLUMN open_lines int NOT NULL DEFAULT 0;       -- those whose hashes are here; 0.1.0 does not keep it current

-- Release 0.1.0 sees only the last hashes of a file that has parts. It takes the client's file for a rewrite, and has it
-- sent again as a new generation. This forbids it to append instead, for a client that trusts its cursor unchecked.
ALTER TABLE sources ADD CONSTRAINT grows_only_with_its_parts
    CHECK (sealed_lines = 0 OR length(line_hashes) = 8 * open_lines) NOT VALID;

-- A tenant with a quota has one row that is a count of all its text, and one for each upload since that count.
CREATE TABLE quota_entries (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    text_bytes bigint NOT NULL,
    is_count boolean NOT NULL,
    PRIMARY KEY (tenant_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CALL isolate_tenants('quota_entries');

-- The counts of a long session's edits, commits and failures so far, with none of their text. See sessions/tally.py.
ALTER TABLE session_texts ADD COLUMN tally bytea;
