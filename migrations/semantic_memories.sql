-- Applied only where search by meaning is on, as it needs pgvector. All of it can be rebuilt from the memories.

CREATE TABLE memory_vectors (
    tenant_id bigint NOT NULL,
    memory_id bigint NOT NULL,
    piece smallint NOT NULL,
    model text NOT NULL,
    vector halfvec NOT NULL,
    PRIMARY KEY (tenant_id, memory_id, piece),
    FOREIGN KEY (tenant_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
ALTER TABLE memory_vectors ALTER vector SET STORAGE MAIN;

CALL isolate_tenants('memory_vectors');

-- A vector never outlives the text that it was made from. As a trigger, this also binds a server or a command that has
-- search by meaning off, and an earlier release.
CREATE OR REPLACE FUNCTION forget_memory_vectors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM memory_vectors WHERE tenant_id = OLD.tenant_id AND memory_id = OLD.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER forget_vectors AFTER UPDATE OF content ON memories
    FOR EACH ROW WHEN (OLD.content <> NEW.content) EXECUTE FUNCTION forget_memory_vectors();
