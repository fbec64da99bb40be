-- Applied only where search by meaning is on. All of it can be rebuilt from the vectors.

-- One bit for each number of each of a session's vectors. See search/meaning/stored_signs.py.
CREATE TABLE session_signs (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    recipe text NOT NULL,
    uploaded_at timestamptz NOT NULL,   -- the session's; a later upload may have replaced a stream, so it voids the row
    signs bytea NOT NULL,
    PRIMARY KEY (tenant_id, session_id),
    FOREIGN KEY (tenant_id, session_id) REFERENCES sessions ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);
ALTER TABLE session_signs ALTER signs SET STORAGE EXTERNAL;

CALL isolate_tenants('session_signs');

-- Whoever writes vectors also writes their progress. As a trigger, this binds an earlier release too.
CREATE OR REPLACE FUNCTION log_vector_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changed record := coalesce(NEW, OLD);
    tenant bigint := changed.tenant_id;
    this_writer bigint := pg_current_xact_id()::text;
    parent bigint;
    session bigint;
BEGIN
    IF TG_ARGV[0] = 'stream_id' THEN
        parent := changed.stream_id;
        SELECT session_id INTO session FROM streams WHERE tenant_id = tenant AND id = parent;
    ELSE
        parent := changed.session_id;
        SELECT id INTO session FROM sessions WHERE tenant_id = tenant AND id = parent;
    END IF;
    -- No session is found while it is being deleted, which is logged already, or during a restore.
    IF session IS NOT NULL THEN
        DELETE FROM session_signs WHERE tenant_id = tenant AND session_id = session;
        INSERT INTO session_changes VALUES (tenant, session, this_writer) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON embedding_progress
    FOR EACH ROW EXECUTE FUNCTION log_vector_change('stream_id');
CREATE OR REPLACE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON session_vector_progress
    FOR EACH ROW EXECUTE FUNCTION log_vector_change('session_id');
