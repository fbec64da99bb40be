CREATE TABLE redaction_patterns (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    pattern text NOT NULL,
    PRIMARY KEY (tenant_id, pattern)
);
CALL isolate_tenants('redaction_patterns');

-- One row for each spelling of a value that `redact --value` removed. `text/leak_hashes.py` explains the columns.
CREATE TABLE leak_hashes (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    digest bytea NOT NULL,
    key bytea NOT NULL,
    length int NOT NULL,
    anchor int NOT NULL,
    PRIMARY KEY (tenant_id, digest)
);
CALL isolate_tenants('leak_hashes');
