ALTER TABLE memories
    -- The teammate that a handoff is for. It counts only while `audience` is 'group' and `group_id` is null.
    -- Release 0.1.0 shows such a row to its author alone, and any audience that it sets ends the teammate's access.
    ADD recipient_id bigint,
    -- The admin who archived it. It counts only while `archived` is true.
    ADD archived_by_id bigint,
    -- The `updated_at` of the text that its fingerprints were made from.
    -- An older server leaves this as it is, which is how the memories that it wrote are found later.
    ADD fingerprinted_at timestamptz;

CREATE INDEX ON memories (tenant_id, recipient_id) WHERE recipient_id IS NOT NULL;
CREATE INDEX ON memories (tenant_id, archived_by_id) WHERE archived_by_id IS NOT NULL;
CREATE INDEX memories_without_fingerprints ON memories (tenant_id) WHERE fingerprinted_at IS DISTINCT FROM updated_at;

-- Memories with mostly the same words share a fingerprint. A GIN index on `memories.terms` would not serve, because
-- under row-level security PostgreSQL uses no index for an array operator.
CREATE TABLE memory_fingerprints (
    tenant_id bigint NOT NULL,
    fingerprint bigint NOT NULL,
    memory_id bigint NOT NULL,
    PRIMARY KEY (tenant_id, fingerprint, memory_id),
    FOREIGN KEY (tenant_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX ON memory_fingerprints (tenant_id, memory_id);
CALL isolate_tenants('memory_fingerprints');
