-- A member's standing rule: their new sessions in a repo are shared with a group or, with no group, the organisation.
CREATE TABLE sharing_rules (
    tenant_id bigint NOT NULL,
    id text NOT NULL,
    owner_id bigint NOT NULL,
    repo_host text NOT NULL,
    repo text NOT NULL,     -- in lower case
    group_id bigint,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, id),
    UNIQUE NULLS NOT DISTINCT (tenant_id, owner_id, repo_host, repo, group_id),
    FOREIGN KEY (tenant_id, owner_id) REFERENCES members ON DELETE CASCADE,
    -- Deleting the group must delete the rule. Setting this to null would open it to the organisation.
    FOREIGN KEY (tenant_id, group_id) REFERENCES groups ON DELETE CASCADE
);
CALL isolate_tenants('sharing_rules');

ALTER TABLE sessions
    -- Its owner made this very session private, so sharing many at once leaves it alone.
    ADD COLUMN kept_private boolean NOT NULL DEFAULT false,
    -- Its own predecessor was deleted, and `predecessor_id` is the session before that one.
    ADD COLUMN predecessor_inherited boolean NOT NULL DEFAULT false;
