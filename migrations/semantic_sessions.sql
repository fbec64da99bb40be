-- Applied only where search by meaning is on, as it needs pgvector. All of it can be rebuilt from the sessions.

-- The vectors of a session as a whole: its digest, its written note and each of that note's topics.
CREATE TABLE session_vectors (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    stream_id bigint NOT NULL,  -- the main stream that it describes; once that is replaced, the vector is not used
    kind smallint NOT NULL,
    text_hash bytea NOT NULL,   -- of the model's name and the text, so that an unchanged text is not embedded again
    vector halfvec NOT NULL,
    PRIMARY KEY (tenant_id, session_id, kind, text_hash),
    FOREIGN KEY (tenant_id, session_id) REFERENCES sessions ON DELETE CASCADE
);
ALTER TABLE session_vectors ALTER vector SET STORAGE MAIN;

CREATE TABLE session_vector_progress (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    model text NOT NULL,
    revision bigint NOT NULL,   -- of session_texts
    PRIMARY KEY (tenant_id, session_id),
    FOREIGN KEY (tenant_id, session_id) REFERENCES sessions ON DELETE CASCADE
);

CALL isolate_tenants('session_vectors');
CALL isolate_tenants('session_vector_progress');
