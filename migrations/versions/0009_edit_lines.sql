-- What one tool call did to one file. All of it can be rebuilt from the events.
CREATE TABLE edit_lines (
    tenant_id bigint NOT NULL,
    stream_id bigint NOT NULL,
    at timestamptz,
    event_index int NOT NULL,
    by_shell boolean NOT NULL,  -- a command may write its file, and fail afterwards
    path text NOT NULL,
    file_name text GENERATED ALWAYS AS (split_part(path, '/', -1)) STORED,
    added bytea NOT NULL,       -- four bytes for each distinct line
    removed bytea NOT NULL,
    FOREIGN KEY (tenant_id, stream_id) REFERENCES streams ON DELETE CASCADE
);
CREATE INDEX ON edit_lines (tenant_id, stream_id, event_index);
CREATE INDEX ON edit_lines (tenant_id, file_name);
CALL isolate_tenants('edit_lines');

-- A commit that a member's checkout showed to hold a session's work.
CREATE TABLE commit_links (
    tenant_id bigint NOT NULL,
    session_id bigint NOT NULL,
    found_by bigint NOT NULL,
    stream_id bigint NOT NULL,  -- the session's main stream then; once that is replaced, the link is not shown
    committed_at timestamptz NOT NULL,
    matched_lines int NOT NULL,
    total_lines int NOT NULL,
    sha text NOT NULL,
    subject text NOT NULL,
    PRIMARY KEY (tenant_id, session_id, found_by, sha),
    FOREIGN KEY (tenant_id, session_id) REFERENCES sessions ON DELETE CASCADE,
    FOREIGN KEY (tenant_id, found_by) REFERENCES members ON DELETE CASCADE
);
CALL isolate_tenants('commit_links');
