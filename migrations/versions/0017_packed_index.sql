-- All of this is derived, and is left out of backups. Triggers fill the logs, so they also bind an earlier release.
-- A log's key ends in the writing transaction's id, so two writers never wait for each other.

-- Sessions that changed, or whose shares did. See search/changes.py.
CREATE TABLE session_changes (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    writer bigint NOT NULL,
    PRIMARY KEY (tenant_id, session_id, writer)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);

CREATE TABLE change_batches (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    number bigint NOT NULL,
    token uuid NOT NULL,    -- after a failover or a restore, another batch may get the same number
    session_ids bigint[] NOT NULL,
    PRIMARY KEY (tenant_id, number)
);

-- Passages that were written or deleted since they were packed. See search/keyword/packing.py.
CREATE TABLE passage_changes (
    tenant_id bigint NOT NULL,
    passage_id bigint NOT NULL,
    writer bigint NOT NULL,
    PRIMARY KEY (tenant_id, passage_id, writer)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);

CREATE TABLE packed_segments (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    number bigint NOT NULL,     -- of two segments that list a passage, the later one counts
    token uuid NOT NULL,
    is_full boolean NOT NULL,
    is_erased boolean NOT NULL DEFAULT false,   -- it has no blocks, and waits to be packed again
    session_ids bigint[] NOT NULL,
    directory bytea NOT NULL,
    frequent_terms bytea NOT NULL,
    PRIMARY KEY (tenant_id, number)
);
ALTER TABLE packed_segments ALTER directory SET STORAGE EXTERNAL, ALTER frequent_terms SET STORAGE EXTERNAL;

CREATE TABLE packed_blocks (
    tenant_id bigint NOT NULL,
    segment bigint NOT NULL,
    last_key bytea NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (tenant_id, segment, last_key),
    FOREIGN KEY (tenant_id, segment) REFERENCES packed_segments ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);
ALTER TABLE packed_blocks ALTER data SET STORAGE EXTERNAL;

-- Sessions that were deleted. A segment that was being packed at that moment is erased afterwards.
CREATE TABLE packed_erasures (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    writer bigint NOT NULL,
    PRIMARY KEY (tenant_id, session_id, writer)
);

CALL isolate_tenants('session_changes');
CALL isolate_tenants('change_batches');
CALL isolate_tenants('passage_changes');
CALL isolate_tenants('packed_segments');
CALL isolate_tenants('packed_blocks');
CALL isolate_tenants('packed_erasures');

-- For `sessions`, and for any table with a `session_id`.
CREATE FUNCTION log_session_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changed record := coalesce(NEW, OLD);
    tenant bigint := changed.tenant_id;
    this_writer bigint := pg_current_xact_id()::text;
    session bigint;
BEGIN
    IF TG_ARGV[0] = 'id' THEN
        session := changed.id;
    ELSE
        session := changed.session_id;
    END IF;
    INSERT INTO session_changes VALUES (tenant, session, this_writer) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON sessions
    FOR EACH ROW EXECUTE FUNCTION log_session_change('id');
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON shares
    FOR EACH ROW EXECUTE FUNCTION log_session_change('session_id');

CREATE FUNCTION log_passage_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    tenant bigint := coalesce(NEW.tenant_id, OLD.tenant_id);
    passage bigint := coalesce(NEW.id, OLD.id);
    this_writer bigint := pg_current_xact_id()::text;
BEGIN
    INSERT INTO passage_changes VALUES (tenant, passage, this_writer) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- An id's last two bits are its tier. Only the default tier and the notes are packed. A passage's text is never updated.
CREATE TRIGGER log_insert AFTER INSERT ON passages
    FOR EACH ROW WHEN (NEW.id & 3 IN (0, 3)) EXECUTE FUNCTION log_passage_change();
CREATE TRIGGER log_delete AFTER DELETE ON passages
    FOR EACH ROW WHEN (OLD.id & 3 IN (0, 3)) EXECUTE FUNCTION log_passage_change();

-- Removes the session's words from the packed index, with those of all other sessions in the same segments.
CREATE FUNCTION erase_packed_segments(tenant bigint, session bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    erased bigint[];
BEGIN
    WITH marked AS (
        UPDATE packed_segments SET is_erased = true, frequent_terms = ''
        WHERE tenant_id = tenant AND NOT is_erased AND session = ANY(session_ids) RETURNING number)
    SELECT array_agg(number) INTO erased FROM marked;
    DELETE FROM packed_blocks WHERE tenant_id = tenant AND segment = ANY(erased);
END $$;

CREATE FUNCTION erase_packed_session() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    tenant bigint := OLD.tenant_id;
    session bigint := OLD.id;
    this_writer bigint := pg_current_xact_id()::text;
BEGIN
    PERFORM erase_packed_segments(tenant, session);
    INSERT INTO packed_erasures VALUES (tenant, session, this_writer) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER erase_packed AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION erase_packed_session();
