-- A tenant with no row has the model off.
CREATE TABLE model_policies (
    tenant_id bigint PRIMARY KEY REFERENCES tenants ON DELETE CASCADE,
    enabled boolean NOT NULL,
    daily_notes int NOT NULL CHECK (daily_notes >= 0),
    daily_rewordings int NOT NULL CHECK (daily_rewordings >= 0)
);
CALL isolate_tenants('model_policies');

CREATE TABLE model_opt_outs (
    tenant_id bigint NOT NULL,
    member_id bigint NOT NULL,
    PRIMARY KEY (tenant_id, member_id),
    FOREIGN KEY (tenant_id, member_id) REFERENCES members ON DELETE CASCADE
);
CALL isolate_tenants('model_opt_outs');

CREATE TABLE model_usage (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    purpose text NOT NULL CHECK (purpose IN ('notes', 'rewordings')),
    day date NOT NULL,                  -- in UTC
    calls int NOT NULL,                 -- on that day, whatever came of them
    failures int NOT NULL DEFAULT 0,    -- in a row
    last_failure text,                  -- in our own words, never the model's
    paused_until timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, purpose)
);
CALL isolate_tenants('model_usage');

CREATE TABLE model_notes (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    claim uuid NOT NULL,                -- of the latest attempt
    attempts int NOT NULL,              -- since the last one that succeeded
    retry_at timestamptz NOT NULL,
    -- How far the notes go.
    stream_id bigint,
    event_count int,
    -- A copy of what the server wrote. Where session_texts differs from it, the owner has written their own.
    title text,
    summary text,
    topics text[],
    PRIMARY KEY (tenant_id, session_id),
    FOREIGN KEY (tenant_id, session_id) REFERENCES sessions ON DELETE CASCADE
);
CALL isolate_tenants('model_notes');
